"""A prediction job over files and folders: what `hearabouts predict` does."""

import itertools
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TextIO

from hearabouts.audio.decode import stated_seconds
from hearabouts.audio.files import find_audio
from hearabouts.data.formats.annotations import PREDICTED
from hearabouts.errors import HearaboutsError, UsageError
from hearabouts.inference.model import Model, check_settings
from hearabouts.inference.prediction import Prediction
from hearabouts.jobs import formats
from hearabouts.jobs.cluster import predictions
from hearabouts.jobs.examples import Examples, check_folder, safe_name
from hearabouts.jobs.journal import Journal, check_same_job
from hearabouts.jobs.tally import Tally
from hearabouts.jobs.targets import check_outputs
from hearabouts.jobs.timeline import check_smoothing, natural_stretch, refine
from hearabouts.machine import cache_dir
from hearabouts.progress import log
from hearabouts.storage import digest, locked, partial_of, replacing, stamp

_JOURNAL = "journal.jsonl"


@dataclass
class PredictJob:
    model: Model
    paths: Sequence[str]
    output: Path | None = None  # None writes to stdout
    format: str | None = None  # None follows the output's name
    every_s: float | None = None
    min_score: float | None = None
    smooth: int = 1
    merge: bool = False
    summary: Path | None = None
    clips: Path | None = None
    clips_per_class: int = 10
    plot: Path | None = None
    resume: bool = False
    cluster: str | None = None

    def run(self) -> list[str]:
        """Do the job. Gives the errors of the files that could not be read; all other files are done."""
        names = find_audio(self.paths)
        if self.plot and self.every_s is None:
            self.every_s = natural_stretch(
                self.model, stated_seconds(Path(names[0])) if Path(names[0]).is_file() else 0
            )
        form = self.format or formats.format_for(self.output)
        self._check(names, form)
        self.model.open()
        errors: list[str] = []
        with ExitStack() as stack:
            journal = None
            if self.output and (self.output.is_file() or self.output.is_dir() or not self.output.exists()):
                stack.enter_context(locked(partial_of(self.output), self.output))
                path = partial_of(self.output) / _JOURNAL
                if self.resume and not path.exists() and self._was_finished(names, form):
                    log.info("%s is already finished.", self.output)
                    return []
                if self.clips and not (self.resume and path.exists()):
                    check_folder(self.clips)
                journal = stack.enter_context(closing(Journal(path, self._identity(form), self.resume)))
            elif self.clips:
                check_folder(self.clips)
            self._write(self._rows(names, journal, errors), names, form)
            if journal:
                self._remember(names, form, errors)
                journal.close()
                journal.path.unlink()
        return errors

    def _check(self, names: list[str], form: str) -> None:
        formats.check_format(form)
        check_settings(self.every_s, self.min_score)
        check_smoothing(self.smooth)
        if self.resume and not self.output:
            raise UsageError("--resume needs the -o FILE that the earlier run wrote.")
        if (self.smooth > 1 or self.merge) and not self.every_s:
            raise UsageError("--smooth and --merge work on a timeline, so they need --every SECONDS.")
        if form == "audacity" and names[1:] and (not self.output or (self.output.suffix and not self.output.is_dir())):
            raise UsageError("An Audacity label file belongs to one recording. For several, give -o FOLDER.")
        if self.output and self.output.is_dir() and form != "audacity":
            raise UsageError(f"{self.output} is a folder. Give -o a file.")
        if self.plot and self.plot.suffix.lower() not in (".png", ".svg", ".pdf", ".jpg"):
            raise UsageError(f"Name the plot .png, .svg, .pdf or .jpg, not '{self.plot.name}'.")
        if self.plot and names[1:]:
            raise UsageError(f"--plot draws one recording, not {len(names)}.")
        check_outputs([self.output, self.summary, self.plot], names, self.model.path, self._own_output())

    def _own_output(self) -> Path | None:
        """The output, if it is a folder of label files or is as an earlier job left it."""
        path = self.output
        if path is None or not path.is_file() or (partial_of(path) / _JOURNAL).exists():
            return path
        with suppress(OSError):
            if json.loads(self._receipt().read_text())["output"] == digest(stamp(path)):
                return path
        return None

    def _rows(self, names: list[str], journal: Journal | None, errors: list[str]) -> Iterator[Prediction]:
        todo = [name for name in names if not journal or name not in journal.finished]
        if journal:
            yield from journal.replay()
        skip, failed = (journal.rows, journal.end_file) if journal else ({}, None)
        for row in predictions(
            self.model, todo, self.cluster, errors, skip, failed, every_s=self.every_s, min_score=self.min_score
        ):
            if journal:
                journal.add(row)
            yield replace(row, members={})  # as the journal's rows are: no format writes them

    def _write(self, rows: Iterator[Prediction], names: list[str], form: str) -> None:
        first = next(rows, None)
        if first is None:
            return  # no file could be read, so earlier results stay
        tally, examples = Tally(), Examples(self.clips_per_class)
        drawn: list[Prediction] = []
        stretches = refine(itertools.chain([first], rows), self.smooth, False, self.min_score)
        stretches = _watched(stretches, [tally.add] * bool(self.summary) + [examples.add] * bool(self.clips))
        final = _watched(refine(stretches, merge=self.merge), [drawn.append] * bool(self.plot))
        if self.output is None:
            formats.write(final, self.model.labels, form, sys.stdout)
        elif form == "audacity" and (names[1:] or self.output.is_dir()):
            self._write_tracks(final, names, self.output)
        else:
            with _open(self.output) as out:
                formats.write(final, self.model.labels, form, out)
        if self.summary:
            with replacing(self.summary) as temporary, _open(temporary) as out:
                tally.write(out)
        if self.clips:
            examples.save(self.clips)
        if self.plot:
            from hearabouts.jobs.plot import draw_timeline

            draw_timeline(drawn, self.model.labels, self.plot)

    def _write_tracks(self, rows: Iterable[Prediction], names: list[str], folder: Path) -> None:
        """A label file for each recording, in the recordings' own tree of folders."""
        root = os.path.commonpath([Path(name).resolve().parent for name in names])
        written = set()
        for file, track in itertools.groupby(rows, lambda row: Path(row.file or "").resolve()):
            # The suffix keeps it from replacing the user's own labels, NAME.txt.
            path = folder / file.parent.relative_to(root) / f"{safe_name(file.name)}{PREDICTED}txt"
            path.parent.mkdir(parents=True, exist_ok=True)
            with _open(path, "a" if path in written else "w") as out:
                formats.write(track, self.model.labels, "audacity", out)
            written.add(path)

    def _identity(self, form: str) -> dict[str, Any]:
        settings = {"every": self.every_s, "min-score": self.min_score, "smooth": self.smooth, "merge": self.merge}
        return {
            "model": self.model.identity,
            "precision or engine": digest(self.model.precisions, self.model.engine),
            "list of paths": digest(list(self.paths), Path.cwd()),
            "--format": form,
            **{f"--{name}": value for name, value in settings.items()},
        }

    def _receipt(self) -> Path:
        """A finished job leaves nothing beside its output. This note in the cache lets `--resume` recognise it."""
        return cache_dir("jobs") / digest(self.output and self.output.resolve())

    def _done(self, names: list[str]) -> str:
        files = [*map(Path, names), *filter(None, [self.output, self.summary, self.clips, self.plot])]
        return digest([file.exists() and stamp(file) for file in files])

    def _remember(self, names: list[str], form: str, errors: list[str]) -> None:
        with suppress(OSError), replacing(self._receipt()) as temporary:
            written = self.output and self.output.exists() and digest(stamp(self.output))
            receipt = {"job": self._identity(form), "done": not errors and self._done(names), "output": written}
            temporary.write_text(json.dumps(receipt))

    def _was_finished(self, names: list[str], form: str) -> bool:
        if not (self.output and self.output.exists()):
            return False
        if not self._receipt().exists():
            raise HearaboutsError(
                f"{self.output} is not from a job that can be resumed. Run without --resume to replace it."
            )
        receipt = json.loads(self._receipt().read_text())
        check_same_job(receipt["job"], self._identity(form), self.output)
        return receipt["done"] == self._done(names)


def _open(path: Path, mode: str = "w") -> TextIO:
    return path.open(mode, buffering=1, newline="", encoding="utf-8", errors="backslashreplace")  # type: ignore[return-value]


def _watched(rows: Iterable[Prediction], watchers: Sequence[Callable[[Prediction], None]]) -> Iterator[Prediction]:
    for row in rows:
        for watch in watchers:
            watch(row)
        yield row
