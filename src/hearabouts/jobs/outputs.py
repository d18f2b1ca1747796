"""All that one job writes: checked before its work, and filled from its rows in one pass."""

import itertools
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TextIO

from hearabouts.audio.files import is_pipe
from hearabouts.destinations.results import streaming_result, writing_result
from hearabouts.destinations.rules import check_results, check_results_folder
from hearabouts.errors import UsageError
from hearabouts.jobs.clips import ClipPicker, check_clips_folder, save_clips
from hearabouts.jobs.formats import Format, format_for, format_named
from hearabouts.jobs.inputs import Failures, input_files
from hearabouts.jobs.request import Row
from hearabouts.jobs.tasks import Task
from hearabouts.jobs.tracks import track_paths, write_tracks
from hearabouts.storage import open_text, real_path

_PLOT_SUFFIXES = (".png", ".svg", ".pdf", ".jpg")


@dataclass(frozen=True)
class OutputSettings:
    output: Path | None = None  # of the rows; None is stdout
    format_name: str | None = None  # None follows the output's name
    summary: Path | None = None
    clips: Path | None = None
    clips_per_class: int = 10
    plot: Path | None = None
    overwrite: bool = False

    @property
    def format(self) -> Format:
        return format_named(self.format_name) if self.format_name else format_for(self.output)

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.output, self.summary, self.plot, self.clips) if path]


class Outputs(Generic[Row]):
    """The outputs for these recordings. `clips_state` is that of the clips that this same job saved before."""

    def __init__(
        self, settings: OutputSettings, task: Task[Row], names: Sequence[str], clips_state: str | None
    ) -> None:
        self._task: Task[Row] = task
        self._settings, self._model, self._names, self._clips_state = settings, task.model, names, clips_state
        self._inputs = input_files(task.model, names)
        self._tracks: dict[str, Path] = _tracks_for(settings, names)

    @property
    def files(self) -> list[Path]:
        """The result files. Clips are not among them."""
        rows: Iterable[Path | None] = self._tracks.values() if self._tracks else [self._settings.output]
        return [path for path in (*rows, self._settings.summary, self._settings.plot) if path]

    def check(self) -> None:
        settings = self._settings
        if settings.plot and settings.plot.suffix.lower() not in _PLOT_SUFFIXES:
            raise UsageError(f"Name the plot .png, .svg, .pdf or .jpg, not '{settings.plot.name}'.")
        if settings.plot and len(self._names) > 1:
            raise UsageError(f"--plot draws one recording, not {len(self._names)}.")
        if (settings.plot or settings.clips) and any(map(is_pipe, self._names)):
            raise UsageError(
                "--plot and --clips read a recording twice, which a pipe does not allow. Save it as a file."
            )
        row_files: list[Path | None] = [settings.output]
        if self._tracks and settings.output:
            check_results_folder(settings.output)
            row_files = [path for path in dict.fromkeys(self._tracks.values()) if path.exists()]
        check_results([*row_files, settings.summary, settings.plot], self._inputs, settings.overwrite, self._model.path)
        if settings.clips:
            for path in filter(None, (settings.output, settings.summary, settings.plot)):
                if real_path(path).is_relative_to(real_path(settings.clips)):
                    raise UsageError(f"{path} lies in the folder for the clips. Give the clips a folder of their own.")
            check_clips_folder(settings.clips, self._clips_state)

    def write(self, new_rows: Iterator[Row], failures: Failures) -> None:
        """Earlier results stay if there is no row, because no file could be read."""
        settings, task = self._settings, self._task
        first = next(new_rows, None)
        if first is None:
            return
        tally, picker = task.new_summary(), ClipPicker(settings.clips_per_class)
        drawn: list[Row] = []

        def offer_clips(row: Row) -> None:
            for answer in task.answers_in(row):
                picker.add(answer)

        rows = task.prepared(itertools.chain([first], new_rows))
        if settings.summary:
            rows = watched(rows, tally.add)
        if settings.clips:
            rows = watched(rows, offer_clips)
        rows = task.merged(rows)
        if settings.plot:
            rows = watched(rows, drawn.append)
        self._write_rows(rows)

        if settings.summary:
            with writing_result(settings.summary, self._inputs, settings.overwrite) as path, open_text(path) as out:
                tally.write(out)
        if settings.plot:
            from hearabouts.jobs.plot import draw_timeline

            image = draw_timeline(drawn, task, settings.plot.suffix[1:].lower(), failures)
            with writing_result(settings.plot, self._inputs, settings.overwrite) as path:
                path.write_bytes(image)
        if settings.clips:
            save_clips(picker, settings.clips, self._clips_state, failures)

    def _write_rows(self, rows: Iterable[Row]) -> None:
        settings = self._settings

        def write(rows: Iterable[Row], out: TextIO) -> None:
            self._task.write(rows, settings.format, out)

        if self._tracks:
            write_tracks(rows, write, self._tracks, settings.overwrite)
        elif settings.output:
            with streaming_result(settings.output, self._inputs, settings.overwrite) as out:
                write(rows, out)
        else:
            write(rows, sys.stdout)


def watched(rows: Iterable[Row], watch: Callable[[Row], None]) -> Iterator[Row]:
    for row in rows:
        watch(row)
        yield row


def _tracks_for(settings: OutputSettings, names: Sequence[str]) -> dict[str, Path]:
    """Each recording's own file, if the output is a folder of them."""
    output = settings.output
    if not settings.format.one_recording:
        return {}
    if output and (output.is_dir() or (len(names) > 1 and not output.suffix)):
        return track_paths(names, output)
    if len(names) > 1:
        raise UsageError(
            f"A file in the {settings.format.name} format belongs to one recording. For several, give -o FOLDER."
        )
    return {}
