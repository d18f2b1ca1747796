"""Writing each member's graphs and tensors into a model folder."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import onnx
import torch
from msgspec.structs import replace

from hearabouts.audio import Samples
from hearabouts.audio.check_signal import check_signal
from hearabouts.audio.windows import WindowRange
from hearabouts.data.sounds import Sound, shuffled
from hearabouts.labelling import Labelling
from hearabouts.model.card import Graph, Member
from hearabouts.model.graphs import front_digest
from hearabouts.progress import log
from hearabouts.storage import write_bytes
from hearabouts.training.fitted import FittedEnsemble
from hearabouts.training.loop.checkpoints import save_tensors
from hearabouts.training.save.precisions import PrecisionTrial
from hearabouts.training.save.to_onnx import check_export


def write_members(fitted: FittedEnsemble, train: Sequence[Sound], folder: Path) -> tuple[list[Member], float]:
    """Export, check and save the members. Gives their entries in the card, and the largest gap to torch's scores."""
    experiment = fitted.experiment
    # Without held-out clips, the check takes its clips from the other end than those that set int8's scales.
    check_clips = fitted.held_out.sounds or shuffled(train)[::-1]
    entries, gaps = [], []
    for member, entry, held_out_logits in zip(
        fitted.members, fitted.ensemble.members, fitted.held_out_logits, strict=True
    ):
        log.info("Saving %s and checking it against torch.", entry.name)
        model = member.export()
        real_sound = train[0].read(0, member.window.longest)
        entry, gap = write_graph(
            entry, member.window, model, member.exact_logits, real_sound, experiment.labelling, folder
        )
        gaps.append(gap)
        entry = replace(
            entry,
            weights=f"{entry.name}.safetensors",
            reference=f"{entry.name}.reference.safetensors" if fitted.references else "",
            parameters=member.count_parameters(model),
        )
        save_tensors(dict(member.tensors()), folder / entry.weights)
        if entry.reference:
            parts = asdict(fitted.references[entry.name])
            save_tensors({name: torch.from_numpy(part) for name, part in parts.items()}, folder / entry.reference)
        if fitted.presence and fitted.presence.member == entry.name:
            entry = replace(entry, presence=f"{entry.name}.presence.safetensors")
            parts = fitted.presence.head._asdict()
            save_tensors({name: torch.tensor(part).float() for name, part in parts.items()}, folder / entry.presence)
        # Without a named front end, nothing could keep the spectrum in float32.
        if entry.front and (experiment.recipe.faster_forms or member.plan.recipe.precision == "int8"):
            trial = PrecisionTrial(experiment, member, entry, model.SerializeToString(), check_clips, held_out_logits)
            entry = replace(entry, precisions=entry.precisions | trial.faster_graphs(model, train, folder))
        entries.append(entry)
    return entries, max(gaps)


def write_graph(
    entry: Member,
    window: WindowRange,
    model: onnx.ModelProto,
    exact_logits: Callable[[np.ndarray], np.ndarray],
    sound: Samples,
    labelling: Labelling,
    folder: Path,
) -> tuple[Member, float]:
    """Check and write a member's float32 graph. Gives its entry with all about that graph, and the gap to torch."""
    graph, file = model.SerializeToString(), f"{entry.name}.onnx"
    gap = check_export(entry, window, graph, exact_logits, sound, labelling)
    write_bytes(folder / file, graph)
    entry = replace(
        entry,
        precisions={"float32": Graph(file)},
        probe_logits=np.round(exact_logits(check_signal(window.shortest))[0].tolist(), 5).tolist(),
        front=front_digest(model),
        embedding_size=model.graph.output[0].type.tensor_type.shape.dim[1].dim_value,
    )
    return entry, gap
