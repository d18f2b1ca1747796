"""A review from start to end: decisions, undoing them, and the change to a retrained model."""

import threading
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple, Self

from hearabouts.audio import Samples
from hearabouts.audio.files import find_audio, is_pipe
from hearabouts.data import BACKGROUND
from hearabouts.data.formats.cells import is_no_answer, read_cells
from hearabouts.errors import HearaboutsError, UsageError, require, some
from hearabouts.inference.model import Model
from hearabouts.inference.thresholds import choose_thresholds
from hearabouts.progress import log
from hearabouts.review.candidates import Candidate
from hearabouts.review.decisions import Decision
from hearabouts.review.retraining import Retraining, TrainingCommand, training_command
from hearabouts.review.round import Round
from hearabouts.review.table import Table, recording_path
from hearabouts.storage import PathLike, locked_work_folder, real_path
from hearabouts.text import label_key, one_line

_LONGEST_LABEL = 100


class NotOffered(HearaboutsError):
    """A candidate is not among the next ones. It has been decided, or it came from another model."""


class Step(NamedTuple):
    candidate: Candidate
    decision: Decision


class Review:
    """Any thread may call its methods. To read its attributes together, hold `lock`."""

    def __init__(
        self,
        model: Model,
        paths: Iterable[PathLike],
        labels: Path,
        data: Sequence[Path] = (),
        background: Sequence[Path] = (),
        only: Sequence[str] = (),
    ) -> None:
        if missing := [path for path in (*data, *background) if not path.exists()]:
            raise HearaboutsError(f"There is no file or folder {some(missing)}.")
        thresholds = choose_thresholds(model.card, only)
        self.paths, self.table = _recordings(paths), Table(labels)
        self.data = [path for path in data if real_path(path) != real_path(labels)]
        self.background = background
        self.lock = threading.RLock()
        self.steps: list[Step] = []  # the decisions of this run
        self.retraining: Retraining | None = None
        self._left_out = set(model.labels) - set(thresholds)
        model.open()
        self._held = ExitStack()
        self._held.enter_context(locked_work_folder(real_path(labels)))
        self.round = self._round_of(model)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self.retraining:
            self.cancel_retraining()
            self.retraining.join()
        with self.lock:
            self.round.stop()
        self.round.join()
        self._held.close()

    def refresh(self) -> None:
        """Take in the table as it is on the disk."""
        with self.lock:
            self.table.refresh()
            self.round.follow(self.table.decisions)

    def upcoming(self) -> list[Candidate]:
        with self.lock:
            is_complete = self.round.finished.is_set() and not self.round.has_failed
            candidates = self.round.upcoming()
            if is_complete and not candidates and self.round.queue.open_counts():  # the queue held only a sample
                self._start_round(self.round.model)
            return candidates

    def excerpt(self, candidate_id: str) -> tuple[Samples, int]:
        """A candidate's sound with its context, and the sample rate."""
        with self.lock:
            if candidate_id not in self.round.queue.excerpts:
                raise NotOffered("There is no such candidate.")
            return self.round.queue.excerpts.get(candidate_id), self.round.model.sample_rate

    def decide(self, candidate_id: str, label: str | None) -> None:
        """`label` is what the sound is: the proposed label, another, or `BACKGROUND`. None skips it."""
        with self.lock:
            self.refresh()
            candidate = self.round.queue.offered(candidate_id)
            if candidate is None:
                raise NotOffered("That candidate has been decided already, or the candidates have changed.")
            spelt = "" if label is None else self._spelt(label)
            decision = Decision(
                candidate.path, candidate.span, spelt, candidate.label, candidate.score, self.round.tag, is_random=True
            )
            self.table.add([decision])
            self.steps.append(Step(candidate, decision))
            self.round.follow(self.table.decisions)

    def undo(self) -> None:
        """Take back this run's latest decision, and offer its candidate again."""
        with self.lock:
            self.refresh()
            if not self.steps:
                raise UsageError("There is no decision of this run to undo. Edit the table to change an earlier one.")
            candidate, decision = self.steps[-1]
            if decision in self.table.decisions:
                self.table.remove(decision)
            elif self._has_row(self.steps[-1]):
                self.steps.pop()
                raise HearaboutsError("That decision has been edited in the table, so it stays. Change it there.")
            self.steps.pop()
            self.round.follow(self.table.decisions)
            self.round.queue.put_first(candidate)

    def lost_steps(self) -> list[Step]:
        """This run's decisions that the table lacks, as it does when a spreadsheet saves an older copy over it."""
        with self.lock:
            present = set(self.round.index.decisions)
            return [step for step in self.steps if step.decision not in present and not self._has_row(step)]

    def settle_lost(self, restore: bool) -> None:
        """Write the lost decisions again, or accept that they are gone."""
        with self.lock:
            self.refresh()
            lost = self.lost_steps()
            if not restore:
                self.steps = [step for step in self.steps if step not in lost]
            elif lost:
                self.table.add([step.decision for step in lost])
                self.round.follow(self.table.decisions)

    def known_labels(self) -> list[str]:
        """The model's classes, and those that the table adds."""
        with self.lock:
            return self._with_table_labels(self.round.model.labels)

    def likely_labels(self, most: int) -> list[str]:
        """The same for a model with few classes. Of many, only those under review and those that the table uses."""
        with self.lock:
            options = (self.round.model.labels, list(self.round.bands.by_label))
            return self._with_table_labels(next((labels for labels in options if len(labels) <= most), []))[:most]

    def training_command(self) -> TrainingCommand:
        return training_command(self.round.model, self.table.path, self.data, self.background)

    def retrain(self) -> None:
        require("torch", "train", "Retraining")
        with self.lock:
            self.refresh()
            if self.retraining and self.retraining.status == "running":
                raise HearaboutsError("A model is being trained already.")
            if not any(decision.label for decision in self.table.decisions):
                raise HearaboutsError("There is nothing to learn yet. Confirm or reject some candidates first.")
            self.retraining = Retraining(self.training_command(), self._change_model)

    def cancel_retraining(self) -> None:
        if self.retraining and self.retraining.status == "running":
            self.retraining.cancel()

    def _change_model(self, folder: Path) -> None:
        model = Model(folder, engine=self.round.model.engine)
        model.open()
        log.info("The new model is in %s, and the review goes on with it.", folder)
        with self.lock:
            self._start_round(model)

    def _start_round(self, model: Model) -> None:
        earlier, self.round = self.round, self._round_of(model)
        earlier.stop()

    def _round_of(self, model: Model) -> Round:
        wanted = [label for label in model.labels if label not in self._left_out]
        return Round(model, choose_thresholds(model.card, wanted), self.paths, self.table.decisions, self.lock)

    def _with_table_labels(self, labels: Sequence[str]) -> list[str]:
        spellings = {label_key(label): label for label in labels}
        by_cell = {decision.label: decision for decision in self.table.decisions if not decision.is_background}
        for decision in by_cell.values():
            for label in decision.labels:
                spellings.setdefault(label_key(label), label)
        return list(spellings.values())

    def _has_row(self, step: Step) -> bool:
        return self.round.index.deciding(step.candidate) is not None

    def _spelt(self, label: str) -> str:
        """A known label as it is known. A new one must be one that `train` reads back as it was typed."""
        known = {label_key(each): each for each in (BACKGROUND, *self.known_labels())}
        if label_key(label) in known:
            return known[label_key(label)]
        label = " ".join(label.split())
        if not 0 < len(label) <= _LONGEST_LABEL or one_line(label) != label:
            raise UsageError(f"A label is one line of 1 to {_LONGEST_LABEL} characters.")
        if is_no_answer(label) or read_cells({label: "The label"}).labels[label] != (label,):
            raise UsageError(f"In a table, '{label}' would not be one label. Write it without ; | and brackets.")
        return label


def _recordings(paths: Iterable[PathLike]) -> list[Path]:
    names = find_audio(paths)
    if pipes := [name for name in names if is_pipe(name)]:
        raise UsageError(f"{some(pipes)} is a stream, which a table cannot refer to. Record it to a file first.")
    recordings = list(dict.fromkeys(recording_path(Path(name)) for name in names))
    if odd := [path for path in recordings if one_line(str(path)) != str(path)]:
        raise HearaboutsError(
            f"A table cannot hold a path with control characters or invalid text. Rename {some(odd)}."
        )
    return recordings
