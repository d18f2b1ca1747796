"""The graph of a whole model: what `audio.windows` and `model.scores` do, in ONNX's operators, around its members."""

import json
from collections.abc import Mapping
from functools import reduce
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, version_converter

from hearabouts.audio import SAMPLE_RATE, SILENCE
from hearabouts.audio.windows import SLIVER, split_windows
from hearabouts.inference.scores import TINY
from hearabouts.model.card import Card, Member, Team
from hearabouts.model.graphs import OPSET, float_tensor, keep_part
from hearabouts.onnx_export.builder import Builder, Value
from hearabouts.version import __version__

Windows = tuple[str, Value]  # (windows, samples), and their votes as a column


def assemble(card: Card, files: Mapping[str, Path], size: int | None) -> onnx.ModelProto:
    """`files` are the members' graphs. With a `size`, the input is one clip of so many samples: shapes are static."""
    graphs = {name: keep_part(onnx.load(path), "waveform", ["logits"]) for name, path in files.items()}
    opset = max(OPSET, *map(_opset, graphs.values()))
    for name, model in graphs.items():
        if _opset(model) < opset:
            graphs[name] = version_converter.convert_version(model, opset)
    top = Builder(opset)

    def clip(g: Builder, row: str) -> str:
        return _Clip(g, card, graphs).scores(row, size)

    scores = clip(top, "waveform") if size else top.by_row("waveform", clip)
    batch: str | int = 1 if size else "batch"
    graph = top.graph(
        [float_tensor("waveform", [batch, size or "samples"])], [float_tensor("scores", [batch, len(card.labels)])]
    )
    graph.node.append(helper.make_node("Identity", [scores], ["scores"]))
    domains = {each.domain: each for model in graphs.values() for each in model.opset_import if each.domain}
    used = {node.domain for model in graphs.values() for node in model.graph.node}
    whole = helper.make_model(
        graph,
        opset_imports=[helper.make_opsetid("", opset), *(each for name, each in domains.items() if name in used)],
        ir_version=max(8, *(model.ir_version for model in graphs.values())),
        functions=list({(f.domain, f.name): f for model in graphs.values() for f in model.functions}.values()),
        producer_name="hearabouts",
        producer_version=__version__,
    )
    facts = {"labels": card.labels, "multi_label": card.multi_label, "sample_rate": SAMPLE_RATE}
    helper.set_model_props(whole, {key: json.dumps(value) for key, value in facts.items()})
    return whole


def _opset(model: onnx.ModelProto) -> int:
    return max(each.version for each in model.opset_import if each.domain in ("", "ai.onnx"))


class _Clip:
    """From one (1, samples) clip to its (1, classes) scores."""

    def __init__(self, builder: Builder, card: Card, graphs: Mapping[str, onnx.ModelProto]) -> None:
        self.g, self.card, self.graphs = builder, card, graphs

    def scores(self, row: str, size: int | None) -> str:
        g, card = self.g, self.card
        kinds = dict.fromkeys(member.window for member in card.members)
        if size:
            windows = {kind: self._fixed_windows(row, size, *kind) for kind in kinds}
        else:
            sound = self._trim(row)
            windows = {kind: self._windows(sound, *kind) for kind in kinds}
        teams = [self._team(team, windows) for team in card.ensemble]
        silent = np.full((1, len(card.labels)), 0.0 if card.multi_label else 1 / len(card.labels))
        return g.Where(g.Less(g.peak(row), SILENCE), silent, self._mean(teams, [1.0] * len(teams)))

    def _trim(self, row: str) -> str:
        """(samples,) without the digital silence at its ends. Of silence throughout, one sample stays.

        The ends are found as maxima of places, since runtimes are slow at ArgMax.
        """
        g = self.g
        size = g.Shape(row, start=1)
        loud, zero, one, end = (
            g.Cast(value, to=onnx.TensorProto.INT32)
            for value in (g.GreaterOrEqual(g.Abs(row), SILENCE), 0, 1, g.Squeeze(size))
        )
        places = g.Range(zero, end, one)
        last, from_first = (
            g.whole(g.Reshape(g.largest(g.Mul(loud, each)), [1])) for each in (places, g.Sub(end, places))
        )
        return g.Slice(g.Reshape(row, [-1]), g.Min(g.Sub(size, from_first), last), g.Add(last, 1))

    def _windows(self, sound: str, shortest: int, longest: int) -> Windows:
        g = self.g
        size = g.Shape(sound)
        long = g.Greater(size, longest)
        units = g.Max(g.Div(g.Add(size, shortest - 1 - int(SLIVER * shortest)), shortest), 1)
        length = g.Where(long, [longest], g.Min(g.Mul(units, shortest), longest))
        count, rest = g.Max(g.Div(size, length), 1), g.Mod(size, length)
        tails = g.whole(g.And(long, g.Greater(rest, int(SLIVER * longest))))
        repeated = g.Tile(sound, g.Div(g.Sub(g.Add(length, size), 1), size))
        body, tail = (
            g.Slice(repeated, [0], g.Mul(count, length)),
            g.Slice(sound, g.Sub(size, g.Mul(tails, length)), size),
        )
        windows = g.Reshape(g.Concat(body, tail, axis=0), g.Concat([-1], length, axis=0))
        votes = g.Slice(g.Concat(g.Tile(length, count), rest, axis=0), [0], g.Add(count, tails))
        return windows, g.real(g.Reshape(votes, [-1, 1]))

    def _fixed_windows(self, row: str, size: int, shortest: int, longest: int) -> Windows:
        g = self.g
        found = split_windows(np.arange(1, size + 1, dtype=np.float32), shortest, longest)  # each sample is its place
        length = len(found[0][0])
        repeated = row if length <= size else g.Tile(row, [1, -(-length // size)])
        starts = [int(window[0]) - 1 for window, _ in found]
        parts = [row if length == size else g.Slice(repeated, [start], [start + length], [1]) for start in starts]
        return g.Concat(*parts, axis=0) if parts[1:] else parts[0], np.array([[float(vote)] for _, vote in found])

    def _team(self, team: Team, windows: Mapping[tuple[int, int], Windows]) -> str:
        logits = [self._calibrated(self._member(m, team, *windows[m.window]), m) for m in team.members]
        weights = [member.weight for member in team.members]
        if team.rule == "log":
            mean = self._mean(logits, weights)
        else:
            mean = self._to_logits(self._mean(list(map(self._to_chances, logits)), weights))
        mean = self._calibrated(mean, team)
        return self.g.Sigmoid(mean) if self.card.multi_label else self.g.Softmax(mean, axis=1)

    def _member(self, member: Member, team: Team, windows: str, votes: Value) -> str:
        """Its pooled logits. Silent windows do not vote."""
        g, graph = self.g, self.graphs[member.name].graph
        single = isinstance(votes, np.ndarray) and len(votes) == 1
        if member.batches or single:
            logits = g.insert(graph, windows, "logits")
        else:
            logits = g.by_row(windows, lambda inner, window: inner.insert(graph, window, "logits"))
        if single:
            return logits
        heard = g.GreaterOrEqual(g.peak(windows), SILENCE)
        votes = g.Where(heard, votes, 0.0)
        outputs = g.Where(heard, self._to_chances(logits) if team.rule == "mean" else logits, 0.0)
        mean = g.Div(g.ReduceSum(g.Mul(outputs, votes), [0]), g.Max(g.ReduceSum(votes, [0]), 1.0))
        return self._to_logits(mean) if team.rule == "mean" else mean

    def _mean(self, parts: list[str], weights: list[float]) -> str:
        shares = (self.g.Mul(part, weight / sum(weights)) for part, weight in zip(parts, weights, strict=True))
        return reduce(self.g.Add, shares) if parts[1:] else parts[0]

    def _calibrated(self, logits: str, by: Member | Team) -> str:
        scaled = logits if by.temperature == 1 else self.g.Div(logits, by.temperature)
        return self.g.Add(scaled, by.offset) if by.offset else scaled

    def _to_chances(self, logits: str) -> str:
        """Scores to average. Multi-label ones are followed by their complements, which float32 would lose near 1."""
        g = self.g
        if not self.card.multi_label:
            return g.Softmax(logits, axis=1)
        return g.Reciprocal(g.Add(g.Exp(g.Concat(g.Neg(logits), logits, axis=1)), 1.0))  # Sigmoid is coarse near 0

    def _to_logits(self, chances: str) -> str:
        g, classes = self.g, len(self.card.labels)
        logs = g.Log(g.Max(chances, TINY))
        if not self.card.multi_label:
            return logs
        return g.Sub(g.Slice(logs, [0], [classes], [1]), g.Slice(logs, [classes], [2 * classes], [1]))
