"""A job over files, folders and pipes: what `hearabouts predict` and `hearabouts detect` do."""

import itertools
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Generic

from hearabouts.audio.decode import stated_seconds
from hearabouts.audio.files import find_audio, is_pipe
from hearabouts.destinations.rules import is_stream
from hearabouts.errors import UsageError
from hearabouts.inference.model import Model
from hearabouts.jobs.clips import clips_state
from hearabouts.jobs.identity import JobReceipt, check_same_job, identity_of, state_of
from hearabouts.jobs.inputs import Failures
from hearabouts.jobs.journal import JOURNAL, History, Journal
from hearabouts.jobs.outputs import Outputs, OutputSettings, watched
from hearabouts.jobs.request import Row
from hearabouts.jobs.rows import job_rows
from hearabouts.jobs.tasks import DetectionTask, PredictionTask, Task
from hearabouts.jobs.timeline import TimelineSettings, natural_segment
from hearabouts.progress import log
from hearabouts.storage import locked_work_folder, real_path


@dataclass(frozen=True)
class _Job(Generic[Row]):
    task: Task[Row]
    paths: Sequence[str]  # as the user gave them
    names: list[str]  # of the recordings
    settings: OutputSettings
    cluster: str | None


def run_prediction(
    model: Model,
    paths: Sequence[str],
    timeline: TimelineSettings,
    settings: OutputSettings,
    resume: bool = False,
    cluster: str | None = None,
) -> list[str]:
    """Do the job. Gives the errors of the files that could not be read; all other files are done."""
    names = find_audio(paths)
    if settings.plot and timeline.every_s is None:
        timeline = replace(timeline, every_s=natural_segment(model, stated_seconds(Path(names[0]))))
    timeline.check()
    return _run(_Job(PredictionTask(model, timeline), paths, names, settings, cluster), resume)


def run_detection(
    model: Model,
    paths: Sequence[str],
    thresholds: Mapping[str, float],
    settings: OutputSettings,
    resume: bool = False,
    cluster: str | None = None,
) -> list[str]:
    """`run_prediction` for the events of the classes in `thresholds`."""
    return _run(_Job(DetectionTask(model, thresholds), paths, find_audio(paths), settings, cluster), resume)


def _run(job: _Job[Row], resume: bool) -> list[str]:
    failures, output = Failures(), job.settings.output
    file = output if output and not is_stream(output) else None
    reads_pipe = any(map(is_pipe, job.paths))
    if file and not reads_pipe:
        _run_with_journal(job, file, resume, failures)
    elif not resume:
        _run_without_journal(job, file, failures)
    elif reads_pipe:
        raise UsageError("A pipe cannot be read again, so its job cannot be resumed. Leave out --resume.")
    else:
        raise UsageError("--resume needs the -o FILE that the earlier run wrote.")
    return failures.messages


def _run_without_journal(job: _Job[Row], file: Path | None, failures: Failures) -> None:
    outputs = Outputs(job.settings, job.task, job.names, clips_state=None)
    outputs.check()
    with locked_work_folder(real_path(file)) if file else nullcontext() as work:
        if work:
            (work / JOURNAL).unlink(missing_ok=True)  # that of a killed job, whose rows this one replaces
        with closing(_new_rows(job, job.names, {}, failures)) as rows:
            outputs.write(rows, failures)


def _run_with_journal(job: _Job[Row], output: Path, resume: bool, failures: Failures) -> None:
    receipt = JobReceipt.read(output) if resume and output.exists() else None
    own_clips = receipt.clips_state if receipt else None
    outputs = Outputs(job.settings, job.task, job.names, own_clips)
    outputs.check()
    identity = identity_of(job.task.model, job.paths, job.task.options, job.settings.format.name)

    with locked_work_folder(real_path(output)) as work:
        if receipt and not (work / JOURNAL).exists():
            check_same_job(receipt.identity, identity, output)
            if receipt.state == _state_of(job, outputs):
                log.info("%s is already finished.", output)
                return
        history = History(work / JOURNAL if resume else None, identity)
        vanished: list[str] = sorted(set(history.names) - set(job.names))  # the rows that they got are written too
        writer = Outputs(job.settings, job.task, [*job.names, *vanished], own_clips) if vanished else outputs
        new_rows = _new_rows(job, history.left_to_do(job.names), history.rows_done, failures)
        journal = Journal(work / JOURNAL, identity, history, failures, job.task.codec)
        with closing(journal), closing(new_rows):
            writer.write(itertools.chain(history.rows(job.task.codec), watched(new_rows, journal.add)), failures)
        state = None if failures.by_file else _state_of(job, outputs)
        JobReceipt(identity, state, clips_state(job.settings.clips) if job.settings.clips else None).write(output)
        (work / JOURNAL).unlink()


def _new_rows(
    job: _Job[Row], names: Sequence[str], skip: Mapping[str, int], failures: Failures
) -> Generator[Row, None, None]:
    return job_rows(job.task.model, names, job.task.request, failures, job.cluster, skip)


def _state_of(job: _Job[Row], outputs: Outputs[Row]) -> str:
    """Changes when a recording or an output does."""
    return state_of([*map(Path, job.names), *outputs.files, *filter(None, [job.settings.clips])])
