"""Opening a model's members, each at the fastest precision that is right on this processor."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hearabouts.audio.check_signal import check_signal
from hearabouts.errors import UsageError
from hearabouts.inference.engine import CPU_BATCH, GPU_BATCH, MemberSession, batch_size, workers
from hearabouts.inference.runtimes import Runner, fast_precisions, open_runner
from hearabouts.model.card import Card, Member
from hearabouts.model.folder import checked_path, damaged
from hearabouts.progress import log

PRECISIONS = ("auto", "float32", "bfloat16", "int8")


class OpenMember(NamedTuple):
    session: MemberSession
    precision: str


def open_members(card: Card, folder: Path, engine: str, precision: str) -> list[OpenMember]:
    if precision not in PRECISIONS:
        raise UsageError(f"There is no precision '{precision}'. Choose from: {', '.join(PRECISIONS)}.")
    rate = card.sample_rate
    wanted = [name for name in fast_precisions(engine) if precision in ("auto", name)]
    front_users = Counter((member.front, member.window(rate)) for member in card.members if member.front)
    shared_fronts: dict[str, Runner] = {}

    def open_at(member: Member, name: str) -> MemberSession:
        file = member.precisions[name].file
        graph = checked_path(card, folder, file)
        fronts = shared_fronts if front_users[member.front, member.window(rate)] > 1 else None
        try:
            return open_session(member, rate, graph, engine, name, str(card.files[file]), fronts)
        except Exception as error:  # each runtime has its own classes of errors
            raise damaged(folder, f"{engine} cannot open {file} ({str(error).strip().splitlines()[-1]}).") from error

    def open_fastest(member: Member) -> OpenMember:
        for name in wanted:
            if name in member.precisions:
                session = open_at(member, name)
                if check_signal_error(session, member) <= member.precisions[name].probe_tolerance:
                    return OpenMember(session, name)
                log.warning(
                    "In %s, %s is not accurate enough on this processor, so that precision is not used.",
                    name,
                    member.name,
                )
        return OpenMember(open_at(member, "float32"), "float32")

    opened = list(workers().map(open_fastest, card.members))
    others = [member.name for member, each in zip(card.members, opened, strict=True) if each.precision != precision]
    if precision != "auto" and others:
        log.warning(
            "The precision %s has no effect on %s: not saved in it, or no faster with %s here. float32 is used.",
            *(precision, ", ".join(others), engine),
        )
    return opened


def open_session(
    member: Member,
    sample_rate: int,
    graph: bytes | Path,
    engine: str,
    precision: str,
    cache_key: str = "",
    shared_fronts: dict[str, Runner] | None = None,
) -> MemberSession:
    """The graph is cut at `features` when its front end is shared with others, or must stay in float32."""
    window = member.window(sample_rate)
    batch_samples = GPU_BATCH if engine == "cuda" else CPU_BATCH
    if not member.batches:
        batch_samples = 1
    if not member.front or (shared_fronts is None and precision != "bfloat16"):
        has_one_shape = window.shortest == window.longest and batch_size(window.longest, batch_samples) == 1
        runner = open_runner(engine, lambda: graph, precision, cache_key, window.longest if has_one_shape else None)
        return MemberSession(window, runner, None, batch_samples)
    front = open_runner(engine, lambda: _part_of(graph, "waveform", "features"), key=cache_key and member.front)
    body = open_runner(engine, lambda: _part_of(graph, "features"), precision, cache_key and f"{cache_key} body")
    if shared_fronts is not None:
        front = shared_fronts.setdefault(member.front, front)
    return MemberSession(window, body, front, batch_samples)


def _part_of(graph: bytes | Path, source: str, target: str | None = None) -> bytes:
    """The part of a graph from `source` to `target`, or else to its outputs."""
    import onnx

    from hearabouts.model.graphs import keep_part

    model = onnx.load_from_string(graph.read_bytes() if isinstance(graph, Path) else graph)
    targets = [target] if target else [output.name for output in model.graph.output]
    return keep_part(model, source, targets).SerializeToString()


def logit_error(found: np.ndarray, expected: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(found - expected))))


def check_signal_error(session: MemberSession, member: Member) -> float:
    """How far the session's logits are from those that torch gave when the member was saved."""
    _, logits = session(check_signal(session.window.shortest))
    return logit_error(logits[0], np.array(member.probe_logits))
