"""Which classes event metrics are given for, at which thresholds and by which rule."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from hearabouts.data.annotated import AnnotatedRecording
from hearabouts.errors import some
from hearabouts.evaluation.matching import MatchRule
from hearabouts.inference.thresholds import Labels, Thresholds, choose_thresholds
from hearabouts.model.card import Card
from hearabouts.text import label_key


@dataclass(frozen=True)
class EventTask:
    """What is looked for, and how it is judged."""

    thresholds: Mapping[str, float]  # of the classes that are measured
    uncounted: Mapping[str, float]  # of the model's other classes, whose detections are only mentioned
    rule: MatchRule
    caveats: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        card: Card,
        recordings: Sequence[AnnotatedRecording],
        only: Labels = (),
        threshold: Thresholds = None,
        iou: float | None = None,
    ) -> "EventTask":
        """The classes in `only`, or else all of a detector's, or else those that the recordings are annotated with.

        A detector was trained to find just its classes. Other models may have many that nobody listened for.
        """
        rule, chosen = MatchRule(iou), choose_thresholds(card, only, threshold)
        if only:
            return cls(chosen, {}, rule)
        annotated = {
            label_key(label): label for own in recordings for event in own.events for label in event.own_labels
        }
        unannotated = [label for label in chosen if label_key(label) not in annotated]
        caveats = []
        if unknown := sorted(annotated[key] for key in annotated.keys() - set(map(label_key, card.labels))):
            caveats.append(f"Not measured, as the model has no such class: {some(unknown, 10)}.")
        if not card.is_detector:
            uncounted = {label: chosen.pop(label) for label in unannotated}
            return cls(chosen, uncounted, rule, tuple(caveats))
        if unannotated:
            caveats.append(
                f"No event is annotated as {some(unannotated, 10)}, so every such detection is a false alarm. "
                "To measure some classes alone, pass --only."
            )
        return cls(chosen, {}, rule, tuple(caveats))
