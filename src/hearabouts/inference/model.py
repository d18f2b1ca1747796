"""A trained model: from recordings to predictions and embeddings."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, overload

import numpy as np

from hearabouts.audio import Samples
from hearabouts.audio.chunks import Chunk, Sliding
from hearabouts.audio.files import find_audio
from hearabouts.errors import AudioError, UsageError
from hearabouts.inference.engine import infer_in_rounds
from hearabouts.inference.events import Event, ScoredWindow, find_events
from hearabouts.inference.prediction import Prediction
from hearabouts.inference.recording import Recording, is_batch, open_files
from hearabouts.inference.runtimes import choose_engine
from hearabouts.inference.scorer import Scorer, Segment
from hearabouts.inference.sessions import OpenMember, open_members
from hearabouts.inference.thresholds import Labels, Thresholds, choose_thresholds
from hearabouts.model.folder import read_card
from hearabouts.schema import to_plain
from hearabouts.storage import PathLike, as_path, digest, listed

MIN_EVERY_S = 0.05
Paths = PathLike | Iterable[PathLike]
OnError = Callable[[str, AudioError], None]


class Model:
    """A model folder, opened. One object can serve many threads at once."""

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
        return list(self.card.labels)

    @property
    def multi_label(self) -> bool:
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
        audio: PathLike | np.ndarray,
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
        """One answer for a file, or for an array or tensor with its `sample_rate`. A list of arrays gets a list.

        A 2-D array is one recording. If it has more than two channels, `channel_axis` must say which axis holds them.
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
        """An answer for each `every_s` seconds of a file or an array, in constant memory."""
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
        """Answers for files and folders, in order: the fast way through many recordings.

        A file that cannot be read is passed to `on_error`. Without one, its error is raised after the other files.
        `embed` fills in each answer's embedding. `skip` gives, by file, the number of segments that are already done.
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
        """The events in a file or an array, in the order in which they end, and in constant memory.

        `only` limits the classes. `threshold` replaces the model's thresholds: one number, or a map from labels.
        """
        thresholds = choose_thresholds(self.card, only, threshold)
        recording = Recording.of(audio, sample_rate, self.sample_rate, self.sliding, channel_axis)
        return find_events(self.scan([recording]), self.labels, thresholds, self.sliding.hop_s)

    def scan(self, recordings: Iterable[Recording], on_error: OnError | None = None) -> Iterator[ScoredWindow]:
        """The scores that events are found from. The recordings must be cut by `sliding`."""
        for segments in self._segments(recordings, on_error):
            yield from self._scorer.windows(segments)

    def answer(
        self,
        recordings: Iterable[Recording],
        min_score: float | None = None,
        on_error: OnError | None = None,
        embed: bool = False,
    ) -> Iterator[Prediction]:
        """The one path from sound to predictions."""
        for segments in self._segments(recordings, on_error):
            yield from self._scorer.predictions(segments, min_score, embed)

    def _segments(self, recordings: Iterable[Recording], on_error: OnError | None) -> Iterator[list[Segment]]:
        """Run the members. Segments that become complete together are in one list."""
        errors: list[AudioError] = []
        segment = None
        for results in infer_in_rounds([each.session for each in self.open()], _chunks_of(recordings)):
            complete: list[Segment] = []
            for (recording, chunk), outputs in results:
                if isinstance(chunk, AudioError):
                    yield complete  # what came before goes first
                    complete, segment = [], None
                    if on_error:
                        on_error(recording.name or "", chunk)
                    else:
                        errors.append(chunk)
                    continue
                segment = segment or Segment(self.card, recording, chunk.start)
                segment.add(chunk, outputs)
                if chunk.ends_segment:
                    complete.append(segment)
                    segment = None
            yield complete
        if errors:
            raise errors[0] if len(errors) == 1 else AudioError("\n".join(map(str, errors)))

    def _recordings_in(self, audio: Any, sample_rate: int | None, channel_axis: int | None) -> list[Recording]:
        items = audio if is_batch(audio) else [audio]
        return [Recording.of(item, sample_rate, self.sample_rate, None, channel_axis) for item in items]


def _chunks_of(recordings: Iterable[Recording]) -> Iterator[tuple[tuple[Recording, Chunk | AudioError], Samples]]:
    """All chunks in turn. A recording that fails ends in its error, which so keeps its place among the results."""
    for recording in recordings:
        try:
            for chunk in recording.chunks:
                yield (recording, chunk), chunk.samples
        except AudioError as error:
            yield (recording, error), np.zeros(0, np.float32)


def check_settings(every_s: float | None, min_score: float | None) -> None:
    if every_s is not None and not MIN_EVERY_S <= every_s < 1e9:
        raise UsageError(f"Segments must be finite, and at least {MIN_EVERY_S} s long, not {every_s}.")
    if min_score is not None and not 0 <= min_score <= 1:
        raise UsageError(f"The lowest score must be between 0 and 1, not {min_score}.")


def load(path: PathLike, precision: str = "auto", engine: str | None = None) -> Model:
    """Open a model folder. `precision="float32"` forces the reference graphs."""
    return Model(path, precision, engine)


def as_model(model: Model | PathLike) -> Model:
    return model if isinstance(model, Model) else Model(model)
