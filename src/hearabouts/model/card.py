"""`model.json`: all that a model folder says about itself."""

import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from hearabouts.audio import DEFAULT_RATE, HIGHEST_MODEL_RATE, LOWEST_MODEL_RATE
from hearabouts.audio.windows import WindowRange
from hearabouts.labelling import Labelling, labelling_of
from hearabouts.model.results import Results
from hearabouts.storage import checksum

FORMAT_VERSION = 2
DETECTION_WINDOW_S = 2.0
PLAIN_NAME = re.compile(r"[A-Za-z0-9][\w.-]*", re.ASCII)

# Over windows and members, `mean` averages probabilities and `log` averages logits. `max` takes each class's largest
# logit over the windows, as a sound in any of them counts, and averages those over the members.
Rule = Literal["mean", "log", "max"]
FrontEnd = Literal["spectrogram", "learned", "unknown"]
SampleRate = Annotated[int, Meta(ge=LOWEST_MODEL_RATE, le=HIGHEST_MODEL_RATE)]
Positive = Annotated[float, Meta(gt=0)]


def is_users_class(network: str) -> bool:
    """Whether a network is named as `module:Class` or `file.py:Class`, which makes training import code."""
    return ":" in network


class FileRecord(Struct, frozen=True):
    bytes: int
    crc32: int

    @classmethod
    def of(cls, content: Any) -> "FileRecord":
        return cls(len(content), checksum(content))

    @classmethod
    def of_file(cls, path: Path) -> "FileRecord":
        size = crc32 = 0
        with path.open("rb") as file:
            while part := file.read(1 << 18):  # small enough to stay in the processor's cache
                size, crc32 = size + len(part), checksum(part, crc32)
        return cls(size, crc32)


class Graph(Struct, frozen=True):
    """A member's ONNX graph at one precision."""

    file: str
    score_shift: float = 0.0  # how far its scores moved from float32's on the user's audio
    probe_tolerance: float = 0.0  # how far its logits may be from `probe_logits` on another processor


class Member(Struct, frozen=True):
    name: str
    network: str
    min_window_s: Positive
    max_window_s: Annotated[float, Meta(le=60)]
    front_end: FrontEnd = "unknown"
    embedding_size: int = 0
    parameters: int = 0
    weight: Positive = 1.0
    temperature: Positive = 1.0
    offset: float = 0.0  # added to the logits of a multi-label model
    precisions: dict[str, Graph] = {}
    probe_logits: list[float] = []  # torch's logits for the check signal
    front: str = ""  # a digest of the front end: members with the same one compute it once
    batches: bool = True  # false for a graph that takes one window at a time
    weights: str = ""
    reference: str = ""  # the file that describes its training clips, for `unsure`
    presence: str = ""  # the file of a classifier's presence head, which scores each class on its own
    epoch: int | None = None  # None for a frozen member
    start: str = ""  # its pretrained weights, in words; empty for random ones
    start_licence: str = ""
    start_revision: str = ""  # the hub's commit, or the checksum of the file
    from_model: bool = False  # whether those weights came from a model that was given as `--init`

    def window(self, sample_rate: int) -> WindowRange:
        return WindowRange.from_seconds(self.min_window_s, self.max_window_s, sample_rate)

    @property
    def files(self) -> list[str]:
        return sorted(
            {self.weights, self.reference, self.presence, *(graph.file for graph in self.precisions.values())} - {""}
        )


class Gate(Struct, frozen=True):
    """How the presence head's logit for the predicted class overrules the out-of-distribution detector."""

    floors: list[float]  # for each class: under this, the sound is unfamiliar
    certain: float  # over this, it is familiar


class Ensemble(Struct, frozen=True):
    """Members that were trained together, and the rule that combines them."""

    members: Annotated[list[Member], Meta(min_length=1)]
    rule: Rule = "mean"
    temperature: Positive = 1.0
    offset: float = 0.0
    # The out-of-distribution detector: see `inference.out_of_distribution`. It is off without weights.
    familiarity_weights: list[float] = []
    familiarity_threshold: float = 0.0
    gate: Gate | None = None


class Detection(Struct, frozen=True):
    """How `detect` searches a recording."""

    window_s: Positive
    hop_s: Positive
    thresholds: list[Annotated[float, Meta(gt=0, le=1)]]  # for each class


class Seen(Struct, frozen=True):
    """What a model was trained or selected on. Fingerprints are separated by spaces, which loads faster than lists."""

    clips: str = ""  # excerpts, as `data.fingerprints.Coverage` writes them
    groups: str = ""
    selected_on_test: str = ""
    format_1: bool = False  # whether some of these were made by `data.fingerprints_format1`

    @classmethod
    def union(cls, parts: Iterable["Seen"]) -> "Seen":
        parts = list(parts)

        def join(texts: Iterable[str]) -> str:
            return " ".join(sorted({word for text in texts for word in text.split()}))

        return cls(
            clips=join(part.clips for part in parts),
            groups=join(part.groups for part in parts),
            selected_on_test=join(part.selected_on_test for part in parts),
            format_1=any(part.format_1 for part in parts),
        )


class ClipCounts(Struct, frozen=True):
    train: int = 0
    validation: int = 0
    test: int = 0
    unlabelled: int = 0


class TrainingRecord(Struct, frozen=True, omit_defaults=True):
    """How the run went. A model that `ensemble` made has only `parents`, `clips` and `teacher_starts`."""

    clips: ClipCounts
    job: str = ""  # a digest of the data and the settings, by which `--resume` recognises a finished run
    layout: str = ""
    silent: int | None = None
    unreadable: int | None = None
    refit: bool | None = None
    calibrated: bool | None = None
    export_gap: float | None = None  # the largest difference between a graph's scores and torch's
    background_s: float | None = None  # of real background that a detector was given
    teacher: str | None = None
    teacher_starts: list[str] = []
    parents: list[str] = []
    published: bool = False  # others trained it: the tagger
    test: Results | None = None  # of the saved model
    # The paper's two tables, where they differ. Both are scored alike: trained members by torch in float32.
    each_best: Results | None = None
    best_combination: Results | None = None


class Card(Struct, frozen=True, dict=True):
    labels: list[str]
    multi_label: bool
    ensemble: Annotated[list[Ensemble], Meta(min_length=1)]  # the model's scores are the mean of theirs
    training: TrainingRecord
    format_version: int = FORMAT_VERSION
    sample_rate: SampleRate = DEFAULT_RATE
    is_detector: bool = False  # whether it learnt background, and so can tell that none of its classes is there
    detection: Detection | None = None  # as training chose it
    caveats: list[str] = []  # they stand beside every result for this model
    devices: list[str] = []  # the recording devices that it was trained on
    recipe: dict[str, Any] = {}
    seed: int | None = None
    versions: dict[str, str] = {}
    files: dict[str, FileRecord] = {}
    seen: Seen = Seen()

    @property
    def labelling(self) -> Labelling:
        return labelling_of(self.multi_label)

    @property
    def members(self) -> list[Member]:
        return [member for ensemble in self.ensemble for member in ensemble.members]

    @property
    def search(self) -> Detection:
        """The `detection` of any model. One that has none gets windows that suit its members."""
        if self.detection:
            return self.detection
        window_s = max(DETECTION_WINDOW_S, *(member.min_window_s for member in self.members))
        return Detection(window_s, window_s / 4, [0.5] * len(self.labels))

    @cached_property
    def thresholds(self) -> dict[str, float]:
        return dict(zip(self.labels, self.search.thresholds, strict=True))

    @property
    def detector_thresholds(self) -> dict[str, float] | None:
        """What decides a detector's predictions. Other models use thresholds only in `detect`."""
        return self.thresholds if self.is_detector else None

    @property
    def starts(self) -> list[str]:
        """The pretrained weights of its members and of its teachers."""
        own = (member.start for member in self.members if member.start)
        return list(dict.fromkeys([*own, *self.training.teacher_starts]))
