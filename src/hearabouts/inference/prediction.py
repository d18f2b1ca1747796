"""A model's answer for a recording, or for a segment of one."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal

import numpy as np

from hearabouts.labelling import labelling_of

Status = Literal["ok", "unsure", "background", "silent"]


@dataclass(frozen=True)
class Prediction:
    """A model's answer for a recording, or for a segment of one. Times are seconds from the recording's start."""

    file: str | None  # None for an array
    start_s: float
    end_s: float
    status: Status = "silent"
    label: str | None = None  # only the best guess when `unsure`; None when `background` or `silent`
    score: float | None = None
    scores: dict[str, float] = field(default_factory=dict)
    labels: list[str] | None = None  # all that a multi-label model detects, best first
    members: dict[str, dict[str, float]] = field(default_factory=dict, repr=False)  # each member's scores
    familiarity: float | None = None  # under zero, the sound is unlike the training clips
    level_dbfs: float | None = None  # RMS; a full-scale square wave has 0
    time: datetime | None = None  # the clock time of `start_s`, where the recorder gave one
    thresholds: Mapping[str, float] | None = field(default=None, repr=False, compare=False)  # a detector's
    embedding: np.ndarray | None = field(default=None, repr=False, compare=False)

    def decided(self, scores: Mapping[str, float], familiarity: float | None, min_score: float | None) -> "Prediction":
        """This segment, with the label and status that follow from these scores."""
        if self.thresholds is not None:
            return self._detected(scores, self.thresholds if min_score is None else dict.fromkeys(scores, min_score))
        labelling = labelling_of(multi_label=self.labels is not None)
        if min_score is None:
            min_score = labelling.default_min_score
        label = max(scores, key=scores.__getitem__)
        is_familiar = familiarity is None or familiarity >= 0
        status: Status = "ok" if is_familiar and scores[label] >= min_score else "unsure"
        return replace(
            self,
            status=status,
            label=label,
            score=scores[label],
            scores=dict(scores),
            labels=labelling.detected(scores, min_score),
            familiarity=familiarity,
        )

    def _detected(self, scores: Mapping[str, float], thresholds: Mapping[str, float]) -> "Prediction":
        labels = sorted((name for name in scores if scores[name] >= thresholds[name]), key=lambda name: -scores[name])
        label = labels[0] if labels else None
        status: Status = "ok" if labels else "background"
        score = scores[labels[0]] if labels else None
        return replace(self, status=status, label=label, score=score, scores=dict(scores), labels=labels)

    def to_dict(self, members: bool = False) -> dict[str, Any]:
        """The object that `predict --format jsonl` and the HTTP API give. `members` adds the scores of each member."""
        plain = {key: getattr(self, key) for key in ("file", "start_s", "end_s", "status", "label", "score", "scores")}
        if self.labels is not None:
            plain["labels"] = self.labels
        plain["level_dbfs"] = None if self.level_dbfs is None else round(self.level_dbfs, 2)
        if self.time:
            plain["time"] = self.time.isoformat()
        return plain | {"members": self.members} if members else plain
