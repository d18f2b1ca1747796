"""Writing a fitted team's files into a model folder."""

import csv
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from hearabouts.data.cache import Sound
from hearabouts.data.splits import shuffled
from hearabouts.inference.signal import probe
from hearabouts.model.card import Form
from hearabouts.model.folder import EPOCHS
from hearabouts.model.graphs import front_digest
from hearabouts.progress import log
from hearabouts.training.checkpoints import save_tensors
from hearabouts.training.fit import Fit
from hearabouts.training.forms import add_faster_forms
from hearabouts.training.to_onnx import check_export


def write_members(fit: Fit, train: Sequence[Sound], folder: Path) -> float:
    """Export, check and save each member, and fill in its part of the card. Gives the largest gap to torch."""
    gaps = []
    check = fit.held_out_sounds or shuffled(train)[::-1]  # from the other end than the clips that set int8's scales
    for fitted, held_out in zip(fit.members, fit.held_out, strict=True):
        member = fitted.member
        log.info("Saving %s and checking it against torch.", member.name)
        model = fitted.graph()
        path = folder / f"{member.name}.onnx"
        path.write_bytes(model.SerializeToString())
        gaps.append(check_export(member, path, fitted.logits, train[0].read(0, member.window[1])))
        with torch.no_grad():
            member.probe_logits = np.round(
                fitted.logits(torch.from_numpy(probe(member.window[0])))[0].tolist(), 5
            ).tolist()
        member.precisions = {"float32": Form(path.name)}
        member.front = front_digest(model)
        member.embedding_size = model.graph.output[0].type.tensor_type.shape.dim[1].dim_value
        member.weights = f"{member.name}.safetensors"
        save_tensors(fitted.tensors(), folder / member.weights)
        if reference := fit.references.get(member.name):
            member.reference = f"{member.name}.reference.safetensors"
            save_tensors(
                {name: torch.from_numpy(part) for name, part in vars(reference).items()}, folder / member.reference
            )
        if fit.task.recipe.faster_forms or fit.task.recipe.members[member.name].precision == "int8":
            add_faster_forms(fitted, model, folder, train, held_out, check)
    if fit.epochs:
        with (folder / EPOCHS).open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(dict.fromkeys(key for row in fit.epochs for key in row)))
            writer.writeheader()
            writer.writerows(fit.epochs)
    return max(gaps)
