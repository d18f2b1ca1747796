"""Opening a model's members, each at the fastest precision that is right on this processor."""

from collections import Counter
from pathlib import Path

import numpy as np

from hearabouts.errors import UsageError
from hearabouts.inference.engine import CPU_BATCH, GPU_BATCH, Listener, workers
from hearabouts.inference.runtimes import Runner, open_runner, precisions_of
from hearabouts.inference.signal import probe
from hearabouts.model.card import Card, Member, damaged, verified
from hearabouts.progress import log

PRECISIONS = ("auto", "float32", "bfloat16", "int8")


def open_members(card: Card, folder: Path, engine: str, precision: str) -> list[tuple[Listener, str]]:
    """Each member's listener, and the precision that it runs at."""
    if precision not in PRECISIONS:
        raise UsageError(f"There is no precision '{precision}'. Choose from: {', '.join(PRECISIONS)}.")
    wanted = [name for name in precisions_of(engine) if precision in ("auto", name)]
    users = Counter((member.front, member.window) for member in card.members if member.front)
    fronts: dict[str, Runner] = {}

    def open_as(member: Member, name: str) -> Listener:
        file = member.precisions[name].file
        path = verified(card, folder, file)
        shared = users[member.front, member.window] > 1
        try:
            return open_listener(member, path, engine, name, str(card.files[file]), fronts if shared else None)
        except Exception as error:  # each runtime has its own classes of errors
            raise damaged(folder, f"{engine} cannot open {file} ({str(error).strip().splitlines()[-1]}).") from error

    def fastest(member: Member) -> tuple[Listener, str]:
        for name in (name for name in wanted if name in member.precisions):
            listener = open_as(member, name)
            if probe_error(listener, member) <= member.precisions[name].probe_tolerance:
                return listener, name
            log.warning("The %s form of %s is not exact enough on this processor, and is not used.", name, member.name)
        return open_as(member, "float32"), "float32"

    return list(workers().map(fastest, card.members))


def open_listener(
    member: Member, path: Path, engine: str, precision: str, key: str = "", fronts: dict[str, Runner] | None = None
) -> Listener:
    """The graph is cut at `features` when its front end is shared through `fronts`, or must stay in float32."""
    batch_samples = 1 if not member.batches else GPU_BATCH if engine == "cuda" else CPU_BATCH
    if not member.front or (fronts is None and precision != "bfloat16"):
        return Listener(member.window, open_runner(engine, lambda: path, precision, key), None, batch_samples)
    front = open_runner(engine, lambda: _cut(path, "waveform", "features"), key=key and member.front)
    body = open_runner(engine, lambda: _cut(path, "features", ""), precision, key and f"{key} body")
    return Listener(
        member.window, body, front if fronts is None else fronts.setdefault(member.front, front), batch_samples
    )


def _cut(path: Path, source: str, target: str) -> bytes:
    """The part of a graph from `source` to `target`, or else to its outputs."""
    import onnx

    from hearabouts.model.graphs import keep_part

    model = onnx.load(path, load_external_data=False)
    return keep_part(
        model, source, [target] if target else [out.name for out in model.graph.output]
    ).SerializeToString()


def logit_error(found: np.ndarray, expected: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(found - expected))))


def probe_error(listener: Listener, member: Member) -> float:
    return logit_error(listener(probe(member.window[0]))[1][0], np.array(member.probe_logits))
