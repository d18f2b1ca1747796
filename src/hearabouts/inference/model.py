"""A trained model: from recordings to predictions and embeddings."""

import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from hearabouts.audio import SAMPLE_RATE, Samples
from hearabouts.audio.files import find_audio
from hearabouts.audio.pieces import Piece
from hearabouts.errors import AudioError, UsageError
from hearabouts.inference.engine import Listener, listen
from hearabouts.inference.familiarity import Reference, familiarity, signals
from hearabouts.inference.members import open_members
from hearabouts.inference.prediction import Prediction
from hearabouts.inference.recording import Recording
from hearabouts.inference.runtimes import choose_engine
from hearabouts.inference.scores import Pool, member_scores, team_scores
from hearabouts.machine import cpu_count, map_ahead
from hearabouts.model.card import read_card, verified
from hearabouts.storage import digest

MIN_EVERY_S = 0.05
Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
OnError = Callable[[str, AudioError], None]


class Model:
    """A model folder, opened. One object can serve many threads at once."""

    def __init__(self, path: str | os.PathLike[str], precision: str = "auto", engine: str | None = None) -> None:
        self.path = Path(path).expanduser().absolute()
        self.card = read_card(Path(path).expanduser())
        self.precision, self.engine = precision, choose_engine(engine)
        self.evaluation: Any = None  # `train` puts its Evaluation of the test clips here
        self._opening = threading.Lock()
        self._opened: list[tuple[Listener, str]] = []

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

    @cached_property
    def identity(self) -> str:
        """The same for copies of this model, and for no other."""
        return digest(self.card.labels, [asdict(team) for team in self.card.ensemble], self.card.files)

    @property
    def precisions(self) -> dict[str, str]:
        """The precision that each member runs at here."""
        return {member.name: name for member, (_, name) in zip(self.card.members, self.open(), strict=True)}

    def open(self) -> list[tuple[Listener, str]]:
        """Load the graphs now rather than at the first prediction."""
        with self._opening:
            self._opened = self._opened or open_members(self.card, self.path, self.engine, self.precision)
        return self._opened

    def predict(self, audio: Any, sample_rate: int | None = None, *, min_score: float | None = None) -> Prediction:
        """One answer for a file, or for an array or tensor with its `sample_rate`."""
        (prediction,) = self.timeline(audio, None, sample_rate, min_score=min_score)
        return prediction

    def timeline(
        self, audio: Any, every_s: float | None, sample_rate: int | None = None, *, min_score: float | None = None
    ) -> Iterator[Prediction]:
        """An answer for each `every_s` seconds of a file or an array, in constant memory."""
        check_settings(every_s, min_score)
        return self.answer([Recording.of(audio, sample_rate, every_s)], min_score)

    def embed(self, audio: Any, sample_rate: int | None = None) -> np.ndarray:
        """The members' embeddings of a file or an array, joined into one vector."""
        (prediction,) = self.answer([Recording.of(audio, sample_rate, None)], embed=True)
        if prediction.embedding is None:
            raise AudioError(f"{prediction.file or 'The array'} is digital silence, which has no embedding.")
        return prediction.embedding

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
        `embed` fills in each answer's embedding. `skip` gives stretches that are already done, by file.
        """
        check_settings(every_s, min_score)
        names = find_audio([paths] if isinstance(paths, str | os.PathLike) else paths)

        def recordings() -> Iterator[Recording]:
            def start(name: str) -> Recording:
                return Recording.from_file(Path(name), name, every_s, (skip or {}).get(name, 0))

            with ThreadPoolExecutor(cpu_count()) as pool:
                yield from map_ahead(pool, start, names, 2 * cpu_count())

        return self.answer(recordings(), min_score, on_error, embed)

    def answer(
        self,
        recordings: Iterable[Recording],
        min_score: float | None = None,
        on_error: OnError | None = None,
        embed: bool = False,
    ) -> Iterator[Prediction]:
        """The one path from sound to predictions."""
        errors: list[AudioError] = []
        stretch = None
        for (recording, piece), heard in listen([listener for listener, _ in self.open()], _flatten(recordings)):
            if piece is None:
                assert recording.error
                stretch = None
                if on_error:
                    on_error(recording.name or "", recording.error)
                else:
                    errors.append(recording.error)
                continue
            stretch = stretch or _Stretch(piece.start, self._pools())
            stretch.add(piece.samples)
            for pool, outputs in zip(stretch.pools, heard, strict=False):
                pool.add(*outputs)
            if piece.last:
                yield self._conclude(recording, stretch, min_score, embed)
                stretch = None
        if errors:
            raise errors[0] if len(errors) == 1 else AudioError("\n".join(map(str, errors)))

    def _pools(self) -> list[Pool]:
        return [Pool(team.rule, self.multi_label) for team in self.card.ensemble for _ in team.members]

    @cached_property
    def _references(self) -> dict[str, Reference]:
        from safetensors.numpy import load_file

        members = (member for member in self.card.members if member.reference)
        return {m.name: Reference(**load_file(verified(self.card, self.path, m.reference))) for m in members}

    def _conclude(self, recording: Recording, stretch: "_Stretch", min_score: float | None, embed: bool) -> Prediction:
        start_s = stretch.start / SAMPLE_RATE
        silent = Prediction(
            recording.name,
            start_s,
            (stretch.start + stretch.size) / SAMPLE_RATE,
            labels=[] if self.multi_label else None,
            time=recording.stamp.at(start_s) if recording.stamp else None,
        )
        if not stretch.pools[0].votes:
            return silent
        pools = iter(stretch.pools)
        scores, familiar, members = [], [], dict[str, np.ndarray]()
        for team in self.card.ensemble:
            own = {member.name: next(pools) for member in team.members}
            logits = [pool.logits[None] for pool in own.values()]
            scores.append(team_scores(team, logits, self.multi_label)[0])
            members |= member_scores(team, logits, self.multi_label)
            if team.familiarity_weights:
                near = [self._references[name].nearness(pool.embedding[None]) for name, pool in own.items()]
                familiar.append(familiarity(team, signals(team, logits, near, self.multi_label))[0])

        def named(values: np.ndarray) -> dict[str, float]:
            return dict(zip(self.card.labels, values.ravel().tolist(), strict=True))

        heard = replace(
            silent,
            members={name: named(values) for name, values in members.items()},
            level_dbfs=10 * math.log10(stretch.energy / stretch.size),
            embedding=np.concatenate([pool.embedding for pool in stretch.pools]) if embed else None,
        )
        return heard.decided(named(np.mean(scores, axis=0)), float(np.mean(familiar)) if familiar else None, min_score)


@dataclass
class _Stretch:
    start: int
    pools: list[Pool]
    size: int = 0
    energy: float = 0.0

    def add(self, samples: Samples) -> None:
        self.size += len(samples)
        self.energy += float(np.square(samples).sum())


def _flatten(recordings: Iterable[Recording]) -> Iterator[tuple[tuple[Recording, Piece | None], Samples]]:
    """All pieces in turn. A recording that fails ends in a piece of None."""
    for recording in recordings:
        try:
            yield from (((recording, piece), piece.samples) for piece in recording.pieces)
        except AudioError as error:
            recording.error = error
        if recording.error:
            yield (recording, None), np.zeros(0, np.float32)


def check_settings(every_s: float | None, min_score: float | None) -> None:
    if every_s is not None and not MIN_EVERY_S <= every_s < 1e9:
        raise UsageError(f"Stretches must be finite, and at least {MIN_EVERY_S} s long, not {every_s}.")
    if min_score is not None and not 0 <= min_score <= 1:
        raise UsageError(f"The lowest score must be between 0 and 1, not {min_score}.")


def load(path: str | os.PathLike[str], precision: str = "auto", engine: str | None = None) -> Model:
    """Open a model folder. `precision="float32"` forces the reference graphs."""
    return Model(path, precision, engine)


def as_model(model: Model | str | os.PathLike[str]) -> Model:
    return model if isinstance(model, Model) else Model(model)
