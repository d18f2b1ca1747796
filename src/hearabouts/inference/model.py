"""A trained model: from recordings to predictions, events and embeddings."""

import threading
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, BinaryIO, overload

import numpy as np

from hearabouts.audio.chunks import Sliding, segmenter_for
from hearabouts.audio.files import find_audio
from hearabouts.errors import AudioError, UsageError
from hearabouts.inference.events import Event, EventTracker, ScoredWindow, find_events
from hearabouts.inference.prediction import Prediction
from hearabouts.inference.recording import Recording, is_batch, open_files
from hearabouts.inference.runtimes import choose_engine
from hearabouts.inference.scorer import Scorer
from hearabouts.inference.search import SearchedSpan, search_spans
from hearabouts.inference.segments import OnError, SegmentRunner, reporting
from hearabouts.inference.sessions import OpenMember, open_members
from hearabouts.inference.stream import EventDecider, PredictionDecider, Stream
from hearabouts.inference.thresholds import Labels, Thresholds, choose_thresholds
from hearabouts.model.folder import read_card
from hearabouts.schema import to_plain
from hearabouts.storage import PathLike, as_path, digest, listed

MIN_EVERY_S = 0.05
Paths = PathLike | Iterable[PathLike]


class Model:
    """A trained model, as `load` and `train` return it. One object can serve many threads at once.

    `path` is its folder. After `train`, `evaluation` holds its results on the test clips, if there were any.

    The `audio` of its methods is a path, a file's bytes, a binary file object, or an array or tensor with its
    `sample_rate`. A 2-D array is one recording. If it has more than two channels, `channel_axis` must say which axis
    holds them.
    """

    def __init__(
        self, path: PathLike, precision: str = "auto", engine: str | None = None, evaluation: Any = None
    ) -> None:
        self.path = as_path(path).absolute()
        self.card = read_card(as_path(path))
        self.precision, self.engine = precision, choose_engine(engine)
        self.evaluation = evaluation  # from `train`: the Evaluation of the test clips
        self._scorer = Scorer(self.card, self.path)
        self._opening = threading.Lock()
        self._opened: list[OpenMember] = []

    def __repr__(self) -> str:
        return f"<Model {self.path.name}: {len(self.labels)} labels, {', '.join(m.name for m in self.card.members)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.path, self.precision, self.engine)

    @property
    def labels(self) -> list[str]:
        """The names of the classes, in the order of the scores."""
        return list(self.card.labels)

    @property
    def multi_label(self) -> bool:
        """Whether each class is scored on its own, so that a sound can have several labels or none."""
        return self.card.multi_label

    @property
    def sample_rate(self) -> int:
        """The rate that audio is resampled to. The model gets nothing above half of it."""
        return self.card.sample_rate

    @property
    def sliding(self) -> Sliding:
        """The windows in which it looks for events."""
        return Sliding(self.card.search.window_s, self.card.search.hop_s)

    @cached_property
    def identity(self) -> str:
        """The same for copies of this model, and for no other."""
        return digest(self.card.labels, self.sample_rate, to_plain(self.card.ensemble), to_plain(self.card.files))

    @property
    def precisions(self) -> dict[str, str]:
        """The precision that each member runs at here."""
        return {member.name: each.precision for member, each in zip(self.card.members, self.open(), strict=True)}

    def open(self) -> list[OpenMember]:
        """Load the graphs now rather than at the first prediction."""
        with self._opening:
            self._opened = self._opened or open_members(self.card, self.path, self.engine, self.precision)
        return self._opened

    @overload
    def predict(
        self,
        audio: list[np.ndarray],
        sample_rate: int,
        *,
        min_score: float | None = ...,
        channel_axis: int | None = ...,
    ) -> list[Prediction]: ...

    @overload
    def predict(
        self,
        audio: PathLike | bytes | BinaryIO | np.ndarray,
        sample_rate: int | None = ...,
        *,
        min_score: float | None = ...,
        channel_axis: int | None = ...,
    ) -> Prediction: ...

    def predict(
        self,
        audio: Any,
        sample_rate: int | None = None,
        *,
        min_score: float | None = None,
        channel_axis: int | None = None,
    ) -> Prediction | list[Prediction]:
        """Classify a whole recording. A list of arrays is a batch, and gives a list.

        A prediction whose best score is under `min_score` is `unsure`. For a detector, `min_score` replaces the
        classes' thresholds.
        """
        check_settings(None, min_score)
        predictions = list(self.answer(self._recordings_in(audio, sample_rate, channel_axis), min_score))
        return predictions if is_batch(audio) else predictions[0]

    def timeline(
        self,
        audio: Any,
        every_s: float | None,
        sample_rate: int | None = None,
        *,
        min_score: float | None = None,
        channel_axis: int | None = None,
    ) -> Iterator[Prediction]:
        """A prediction for each segment of `every_s` seconds, in constant memory. `min_score` is as in `predict`."""
        check_settings(every_s, min_score)
        return self.answer([Recording.of(audio, sample_rate, self.sample_rate, every_s, channel_axis)], min_score)

    def embed(self, audio: Any, sample_rate: int | None = None, *, channel_axis: int | None = None) -> np.ndarray:
        """The members' embeddings of a file or an array, joined into one vector. A list of arrays gets a row each."""
        embeddings = []
        for prediction in self.answer(self._recordings_in(audio, sample_rate, channel_axis), embed=True):
            if prediction.embedding is None:
                raise AudioError(f"{prediction.file or 'The array'} is digital silence, which has no embedding.")
            embeddings.append(prediction.embedding)
        return np.stack(embeddings) if is_batch(audio) else embeddings[0]

    def predict_files(
        self,
        paths: Paths,
        every_s: float | None = None,
        *,
        min_score: float | None = None,
        on_error: OnError | None = None,
        embed: bool = False,
        skip: Mapping[str, int] | None = None,
    ) -> Iterator[Prediction]:
        """Predictions for files and folders, in order. This is the fast way through many recordings.

        - `every_s`: give a prediction for each segment of this length, not for each file.
        - `on_error`: called with the name and the error of a file that cannot be read. Without it, the error is raised
          after the other files.
        - `embed`: fill in each prediction's `embedding`.
        - `skip`: for each file, the number of segments that are already done.
        """
        check_settings(every_s, min_score)
        recordings = open_files(find_audio(listed(paths)), self.sample_rate, every_s, skip or {})
        return self.answer(recordings, min_score, on_error, embed)

    def detect(
        self,
        audio: Any,
        sample_rate: int | None = None,
        *,
        only: Labels = (),
        threshold: Thresholds = None,
        channel_axis: int | None = None,
    ) -> Iterator[Event]:
        """The events in a recording, in the order in which they end, and in constant memory.

        `only` limits the classes, to one label or several. `threshold` replaces the model's thresholds: give one
        number for all classes, or a mapping from labels to numbers.
        """
        thresholds = choose_thresholds(self.card, only, threshold)
        recording = Recording.of(audio, sample_rate, self.sample_rate, self.sliding, channel_axis)
        return find_events(self.scan([recording]), self.labels, thresholds, self.sliding.hop_s)

    def detect_files(
        self, paths: Paths, *, only: Labels = (), threshold: Thresholds = None, on_error: OnError | None = None
    ) -> Iterator[Event]:
        """The events in files and folders, file by file. `on_error` is as in `predict_files`."""
        spans = self.search_files(paths, choose_thresholds(self.card, only, threshold), on_error)
        return (event for span in spans for event in span.events)

    def search_files(
        self, paths: Paths, thresholds: Mapping[str, float], on_error: OnError | None = None
    ) -> Iterator[SearchedSpan]:
        """`detect_files` for the classes in `thresholds`, with the time that was searched."""
        return self._search(
            open_files(find_audio(listed(paths)), self.sample_rate, self.sliding, {}), thresholds, on_error
        )

    @overload
    def stream(
        self, sample_rate: int, *, only: Labels = ..., threshold: Thresholds = ..., channel_axis: int | None = ...
    ) -> Stream[Event]: ...

    @overload
    def stream(
        self, sample_rate: int, *, every_s: float, min_score: float | None = ..., channel_axis: int | None = ...
    ) -> Stream[Prediction]: ...

    def stream(
        self,
        sample_rate: int,
        *,
        every_s: float | None = None,
        min_score: float | None = None,
        only: Labels = (),
        threshold: Thresholds = None,
        channel_axis: int | None = None,
    ) -> Stream[Event] | Stream[Prediction]:
        """Start a `Stream`, which takes blocks of samples and gives results as they are ready.

        The results are events, with `only` and `threshold` as in `detect`. With `every_s`, they are predictions, as in
        `timeline`.
        """
        check_settings(every_s, min_score)
        if every_s is None and min_score is not None:
            raise UsageError("min_score is for predictions, which need every_s. For events, pass threshold.")
        if every_s is not None and (only or threshold is not None):
            raise UsageError("only and threshold are for events. With every_s, pass min_score.")
        cutter = segmenter_for(self.sample_rate, every_s or self.sliding, is_live=True)
        if every_s:
            return Stream(sample_rate, channel_axis, cutter, self._runner(), PredictionDecider(self._scorer, min_score))
        tracker = EventTracker(self.labels, choose_thresholds(self.card, only, threshold), self.sliding.hop_s)
        return Stream(sample_rate, channel_axis, cutter, self._runner(), EventDecider(self._scorer, tracker))

    def scan(self, recordings: Iterable[Recording], on_error: OnError | None = None) -> Iterator[ScoredWindow]:
        """The scores that events are found from. The recordings must be cut by `sliding`."""
        for segments in self._runner().run(recordings, on_error):
            yield from self._scorer.windows(segments)

    def answer(
        self,
        recordings: Iterable[Recording],
        min_score: float | None = None,
        on_error: OnError | None = None,
        embed: bool = False,
    ) -> Iterator[Prediction]:
        """The one path from sound to predictions."""
        for segments in self._runner().run(recordings, on_error):
            yield from self._scorer.predictions(segments, min_score, embed)

    def _search(
        self, recordings: Iterable[Recording], thresholds: Mapping[str, float], on_error: OnError | None
    ) -> Iterator[SearchedSpan]:
        with reporting(on_error) as report:  # `scan` would raise before the last recording's open events are given
            yield from search_spans(self.scan(recordings, report), self.labels, thresholds, self.sliding.hop_s)

    def _runner(self) -> SegmentRunner:
        return SegmentRunner(self.card, [each.session for each in self.open()])

    def _recordings_in(self, audio: Any, sample_rate: int | None, channel_axis: int | None) -> list[Recording]:
        items = audio if is_batch(audio) else [audio]
        return [Recording.of(item, sample_rate, self.sample_rate, None, channel_axis) for item in items]


def check_settings(every_s: float | None, min_score: float | None) -> None:
    if every_s is not None and not MIN_EVERY_S <= every_s < 1e9:
        raise UsageError(f"Segments must be finite, and at least {MIN_EVERY_S} s long, not {every_s}.")
    if min_score is not None and not 0 <= min_score <= 1:
        raise UsageError(f"The lowest score must be between 0 and 1, not {min_score}.")


def load(path: PathLike, precision: str = "auto", engine: str | None = None) -> Model:
    """Open a model folder.

    - `precision`: "auto" runs each member at the fastest precision that passed its checks, and "float32" runs the
      reference graphs. "int8" and "bfloat16" ask for those.
    - `engine`: "onnxruntime", "openvino" or "cuda". The default is the fastest one that is installed.
    """
    return Model(path, precision, engine)


def as_model(model: Model | PathLike) -> Model:
    return model if isinstance(model, Model) else Model(model)
