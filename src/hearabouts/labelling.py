"""All that differs between single-label and multi-label data: softmax or sigmoid, and what follows from that.

Arrays have the classes on their last axis. The methods for torch and ONNX are handed a tensor or a graph builder, so
this module imports neither.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Literal

import numpy as np

SMALLEST_SCORE = 1e-15  # scores are raised to this before their logarithm is taken


class Labelling(ABC):
    multi_label: ClassVar[bool]
    description: ClassVar[str]  # completes "a clip has ..."
    main_metric: ClassVar[Literal["accuracy", "mean_average_precision"]]
    always_balanced: ClassVar[bool]  # whether training samples all classes equally, whatever the recipe says
    classes_compete: ClassVar[bool]  # whether one class's score can rise only at the cost of the others'
    needs_offset: ClassVar[bool]  # whether a constant that is added to all logits changes the scores
    default_min_score: ClassVar[float]

    @abstractmethod
    def to_scores(self, logits: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def to_logits(self, scores: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def renormalise(self, scores: np.ndarray) -> np.ndarray:
        """Proper scores, from those of only some of a model's classes."""

    @abstractmethod
    def decide(self, scores: np.ndarray) -> np.ndarray:
        """True for the classes that these scores assign."""

    @abstractmethod
    def detected(self, scores: Mapping[str, float], min_score: float) -> list[str] | None:
        """A prediction's `labels`: all that reach `min_score`, best first, or None where only the best counts."""

    @abstractmethod
    def silent_score(self, classes: int) -> float:
        """Every class's score where there is no sound and a number is needed all the same."""

    @abstractmethod
    def score_distance(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """For each clip, the probability that moves between two sets of scores."""

    @abstractmethod
    def log_loss(self, truth: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Each clip's log loss, as it is reported."""

    @abstractmethod
    def confidences(self, truth: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The scores that a reliability diagram shows, and whether each is that of a true label."""

    @abstractmethod
    def cross_entropy(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Each clip's loss against soft targets, as calibration minimises it."""

    @abstractmethod
    def loss_weights(self, truth: np.ndarray) -> np.ndarray:
        """Weights of clips, summing to 1, under which a fit does not favour the common classes."""

    @abstractmethod
    def initial_bias(self, classes: int) -> float:
        """What is added to the bias of a new classifier."""

    @abstractmethod
    def training_loss(self, logits: Any, targets: Any, smoothing: float = 0.0) -> Any:
        """The cross-entropy of torch tensors, summed over the batch, with label smoothing."""

    @abstractmethod
    def onnx_scores(self, graph: Any, logits: str) -> str:
        """`to_scores` as ONNX nodes."""

    @abstractmethod
    def onnx_to_average(self, graph: Any, logits: str) -> str:
        """ONNX nodes that give scores in a form that can be averaged in float32 and turned back into logits."""

    @abstractmethod
    def onnx_from_average(self, graph: Any, average: str, classes: int) -> str:
        """ONNX nodes that give the logits of such an average."""

    def soften(self, scores: np.ndarray, temperature: float) -> np.ndarray:
        return self.to_scores(self.to_logits(scores) / temperature)


class SingleLabel(Labelling):
    """A clip has exactly one class, and its scores are a softmax."""

    multi_label = False
    description = "one label"
    main_metric = "accuracy"
    always_balanced = False
    classes_compete = True
    needs_offset = False
    default_min_score = 0.0

    def to_scores(self, logits: np.ndarray) -> np.ndarray:
        logits = np.asarray(logits, np.float64)
        return self.renormalise(np.exp(logits - logits.max(-1, keepdims=True)))

    def to_logits(self, scores: np.ndarray) -> np.ndarray:
        return _log(scores)

    def renormalise(self, scores: np.ndarray) -> np.ndarray:
        return scores / scores.sum(-1, keepdims=True)

    def decide(self, scores: np.ndarray) -> np.ndarray:
        return scores == scores.max(-1, keepdims=True)

    def detected(self, scores: Mapping[str, float], min_score: float) -> None:
        return None

    def silent_score(self, classes: int) -> float:
        return 1 / classes

    def score_distance(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.abs(first - second).sum(-1) / 2

    def log_loss(self, truth: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return -_log(scores[truth])

    def confidences(self, truth: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return scores.max(1), truth[np.arange(len(truth)), scores.argmax(1)]

    def cross_entropy(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
        shifted = logits - logits.max(-1, keepdims=True)
        return np.log(np.exp(shifted).sum(-1)) - (targets * shifted).sum(-1)

    def loss_weights(self, truth: np.ndarray) -> np.ndarray:
        return balanced_weights(truth)

    def initial_bias(self, classes: int) -> float:
        return 0.0

    def training_loss(self, logits: Any, targets: Any, smoothing: float = 0.0) -> Any:
        smoothed = targets * (1 - smoothing) + smoothing / logits.shape[1]
        return -(smoothed * logits.log_softmax(1)).sum()

    def onnx_scores(self, graph: Any, logits: str) -> str:
        return graph.Softmax(logits, axis=1)

    def onnx_to_average(self, graph: Any, logits: str) -> str:
        return self.onnx_scores(graph, logits)

    def onnx_from_average(self, graph: Any, average: str, classes: int) -> str:
        return graph.Log(graph.Max(average, SMALLEST_SCORE))


class MultiLabel(Labelling):
    """A clip has any number of classes, and each score is a sigmoid of its own."""

    multi_label = True
    description = "several labels"
    main_metric = "mean_average_precision"
    always_balanced = True
    classes_compete = False
    needs_offset = True
    default_min_score = 0.5

    def to_scores(self, logits: np.ndarray) -> np.ndarray:
        return np.exp(-np.logaddexp(0, -np.asarray(logits, np.float64)))

    def to_logits(self, scores: np.ndarray) -> np.ndarray:
        return _log(scores) - _log(1 - scores)

    def renormalise(self, scores: np.ndarray) -> np.ndarray:
        return scores

    def decide(self, scores: np.ndarray) -> np.ndarray:
        return scores >= self.default_min_score

    def detected(self, scores: Mapping[str, float], min_score: float) -> list[str]:
        return sorted((label for label in scores if scores[label] >= min_score), key=lambda label: -scores[label])

    def silent_score(self, classes: int) -> float:
        return 0.0

    def score_distance(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.abs(first - second).max(-1)

    def log_loss(self, truth: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return -_log(np.where(truth, scores, 1 - scores)).mean(-1)

    def confidences(self, truth: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return scores.ravel(), truth.ravel()

    def cross_entropy(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return (np.logaddexp(0, logits) - targets * logits).sum(-1)

    def loss_weights(self, truth: np.ndarray) -> np.ndarray:
        return np.full(len(truth), 1 / len(truth))  # the classes do not compete, so none is crowded out

    def initial_bias(self, classes: int) -> float:
        return -math.log(classes)  # most labels are absent from most clips

    def training_loss(self, logits: Any, targets: Any, smoothing: float = 0.0) -> Any:
        smoothed = targets * (1 - smoothing) + smoothing / 2
        return (logits.logaddexp(logits.new_zeros(())) - smoothed * logits).sum()

    def onnx_scores(self, graph: Any, logits: str) -> str:
        return graph.Sigmoid(logits)

    def onnx_to_average(self, graph: Any, logits: str) -> str:
        # The scores are followed by their complements, which float32 would lose near 1. The sigmoid is written out,
        # because the runtimes' own is coarse near 0.
        both = graph.Concat(graph.Neg(logits), logits, axis=1)
        return graph.Reciprocal(graph.Add(graph.Exp(both), 1.0))

    def onnx_from_average(self, graph: Any, average: str, classes: int) -> str:
        logs = graph.Log(graph.Max(average, SMALLEST_SCORE))
        return graph.Sub(graph.Slice(logs, [0], [classes], [1]), graph.Slice(logs, [classes], [2 * classes], [1]))


SINGLE_LABEL, MULTI_LABEL = SingleLabel(), MultiLabel()


def labelling_of(multi_label: bool) -> Labelling:
    return MULTI_LABEL if multi_label else SINGLE_LABEL


def balanced_weights(truth: np.ndarray) -> np.ndarray:
    """Weights of clips that sum to 1 and give every class the same total. Having no label counts as a class."""
    clips_of_class = np.maximum(truth.sum(0), 1)
    weights = np.einsum("nc,c->n", truth, 1 / clips_of_class)
    unlabelled = ~truth.any(1)
    weights[unlabelled] = 1 / max(unlabelled.sum(), 1)
    return weights / weights.sum()


def _log(scores: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(scores, SMALLEST_SCORE))
