"""The graph of a whole model: its members' graphs, with what `inference.scores` does around them."""

import json
from collections.abc import Callable, Mapping
from functools import reduce

import numpy as np
import onnx
from onnx import helper, version_converter

from hearabouts.audio import SILENCE
from hearabouts.audio.windows import WindowRange
from hearabouts.model.card import Card, Ensemble, Member, Rule
from hearabouts.model.graphs import OPSET, float_tensor, keep_part
from hearabouts.onnx_export.builder import Builder
from hearabouts.onnx_export.windows import Windows, dynamic_windows, static_windows, trimmed
from hearabouts.schema import to_plain
from hearabouts.version import __version__

_LOWEST_LOGIT = -1e4


def assemble(card: Card, read_graph: Callable[[Member], bytes], size: int | None) -> onnx.ModelProto:
    """With a `size`, the input is one clip of so many samples, and all shapes are static."""
    graphs = {m.name: keep_part(onnx.load_from_string(read_graph(m)), "waveform", ["logits"]) for m in card.members}
    opset = max(OPSET, *map(_opset, graphs.values()))
    for name, model in graphs.items():
        if _opset(model) < opset:
            graphs[name] = version_converter.convert_version(model, opset)
    top = Builder(opset)

    def score_clip(builder: Builder, clip: str) -> str:
        return _ClipScorer(builder, card, graphs).scores(clip, size)

    scores = score_clip(top, "waveform") if size else top.by_row("waveform", score_clip)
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
    facts = {"labels": card.labels, "multi_label": card.multi_label, "sample_rate": card.sample_rate}
    if card.is_detector:
        facts["detection"] = to_plain(card.search)
    helper.set_model_props(whole, {key: json.dumps(value) for key, value in facts.items()})
    return whole


def _opset(model: onnx.ModelProto) -> int:
    return max(each.version for each in model.opset_import if each.domain in ("", "ai.onnx"))


class _ClipScorer:
    """Adds the nodes that lead from one (1, samples) clip to its (1, classes) scores."""

    def __init__(self, builder: Builder, card: Card, graphs: Mapping[str, onnx.ModelProto]) -> None:
        self._builder, self._card, self._graphs = builder, card, graphs
        self._labelling, self._classes = card.labelling, len(card.labels)

    def scores(self, clip: str, size: int | None) -> str:
        g, card = self._builder, self._card
        ranges = dict.fromkeys(member.window(card.sample_rate) for member in card.members)
        if size:
            windows = {lengths: static_windows(g, clip, size, lengths) for lengths in ranges}
        else:
            sound = trimmed(g, clip)
            windows = {lengths: dynamic_windows(g, sound, lengths) for lengths in ranges}
        scores = [self._ensemble_scores(ensemble, windows) for ensemble in card.ensemble]
        silent = np.full((1, self._classes), self._labelling.silent_score(self._classes))
        return g.Where(g.Less(g.row_peak(clip), SILENCE), silent, self._mean(scores, [1.0] * len(scores)))

    def _ensemble_scores(self, ensemble: Ensemble, windows: Mapping[WindowRange, Windows]) -> str:
        outputs = []
        for member in ensemble.members:
            logits = self._pooled_logits(member, ensemble.rule, windows[member.window(self._card.sample_rate)])
            outputs.append(self._to_average(self._calibrated(logits, member), ensemble.rule))
        mean = self._mean(outputs, [member.weight for member in ensemble.members])
        logits = self._calibrated(self._from_average(mean, ensemble.rule), ensemble)
        return self._labelling.onnx_scores(self._builder, logits)

    def _pooled_logits(self, member: Member, rule: Rule, windows: Windows) -> str:
        """A member's logits, pooled over its windows. Silent windows do not count."""
        g, graph = self._builder, self._graphs[member.name].graph
        if windows.is_single:
            return g.insert(graph, windows.samples, "logits")
        if member.batches:
            logits = g.insert(graph, windows.samples, "logits")
        else:
            logits = g.by_row(windows.samples, lambda inner, window: inner.insert(graph, window, "logits"))
        is_audible = g.GreaterOrEqual(g.row_peak(windows.samples), SILENCE)
        if rule == "max":
            by_class = g.Transpose(g.Where(is_audible, logits, _LOWEST_LOGIT), perm=[1, 0])
            return g.Transpose(g.row_max(by_class), perm=[1, 0])
        weights = g.Where(is_audible, windows.weights, 0.0)
        outputs = g.Where(is_audible, self._to_average(logits, rule), 0.0)
        mean = g.Div(g.ReduceSum(g.Mul(outputs, weights), [0]), g.Max(g.ReduceSum(weights, [0]), 1.0))
        return self._from_average(mean, rule)

    def _mean(self, parts: list[str], weights: list[float]) -> str:
        if len(parts) == 1:
            return parts[0]
        g = self._builder
        return reduce(g.Add, (g.Mul(part, weight / sum(weights)) for part, weight in zip(parts, weights, strict=True)))

    def _calibrated(self, logits: str, by: Member | Ensemble) -> str:
        scaled = logits if by.temperature == 1 else self._builder.Div(logits, by.temperature)
        return self._builder.Add(scaled, by.offset) if by.offset else scaled

    def _to_average(self, logits: str, rule: Rule) -> str:
        return self._labelling.onnx_to_average(self._builder, logits) if rule == "mean" else logits

    def _from_average(self, mean: str, rule: Rule) -> str:
        return self._labelling.onnx_from_average(self._builder, mean, self._classes) if rule == "mean" else mean
