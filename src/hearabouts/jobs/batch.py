"""A prediction job over files and folders: what `hearabouts predict` does."""

import itertools
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from hearabouts.audio.decode import stated_seconds
from hearabouts.audio.files import find_audio
from hearabouts.destinations.rules import is_stream
from hearabouts.errors import UsageError
from hearabouts.inference.model import Model
from hearabouts.inference.prediction import Prediction
from hearabouts.jobs.clips import clips_state
from hearabouts.jobs.identity import JobReceipt, check_same_job, identity_of, state_of
from hearabouts.jobs.inputs import Failures
from hearabouts.jobs.journal import JOURNAL, History, Journal
from hearabouts.jobs.outputs import Outputs, OutputSettings, watched
from hearabouts.jobs.request import Request
from hearabouts.jobs.rows import predict_rows
from hearabouts.jobs.timeline import TimelineSettings, natural_segment
from hearabouts.progress import log
from hearabouts.storage import locked_work_folder, real_path


@dataclass(frozen=True)
class _Job:
    model: Model
    paths: Sequence[str]  # as the user gave them
    names: list[str]  # of the recordings
    timeline: TimelineSettings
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
    job, failures = _Job(model, paths, names, timeline, settings, cluster), Failures()
    if settings.output and not is_stream(settings.output):
        _run_with_journal(job, settings.output, resume, failures)
    elif resume:
        raise UsageError("--resume needs the -o FILE that the earlier run wrote.")
    else:
        outputs = Outputs(settings, model, names, clips_state=None)
        outputs.check()
        with closing(_new_rows(job, names, {}, failures)) as rows:
            outputs.write(rows, timeline, failures)
    return failures.messages


def _run_with_journal(job: _Job, output: Path, resume: bool, failures: Failures) -> None:
    receipt = JobReceipt.read(output) if resume and output.exists() else None
    own_clips = receipt.clips_state if receipt else None
    outputs = Outputs(job.settings, job.model, job.names, own_clips)
    outputs.check()
    identity = identity_of(job.model, job.paths, job.timeline, job.settings.format.name)

    with locked_work_folder(real_path(output)) as work:
        if receipt and not (work / JOURNAL).exists():
            check_same_job(receipt.identity, identity, output)
            if receipt.state == _state_of(job, outputs):
                log.info("%s is already finished.", output)
                return
        history = History(work / JOURNAL if resume else None, identity)
        vanished = sorted(set(history.names) - set(job.names))  # the rows that they got are written too
        writer = Outputs(job.settings, job.model, [*job.names, *vanished], own_clips) if vanished else outputs
        new_rows = _new_rows(job, history.left_to_do(job.names), history.segments_done, failures)
        with closing(Journal(work / JOURNAL, identity, history, failures)) as journal, closing(new_rows):
            rows = itertools.chain(history.rows(job.model, job.timeline.min_score), watched(new_rows, journal.add))
            writer.write(rows, job.timeline, failures)
        state = None if failures.by_file else _state_of(job, outputs)
        JobReceipt(identity, state, clips_state(job.settings.clips) if job.settings.clips else None).write(output)
        (work / JOURNAL).unlink()


def _new_rows(
    job: _Job, names: Sequence[str], skip: Mapping[str, int], failures: Failures
) -> Generator[Prediction, None, None]:
    request = Request(job.timeline.every_s, job.timeline.min_score)
    with closing(predict_rows(job.model, names, request, failures, job.cluster, skip)) as rows:
        for row in rows:
            yield replace(row, members={})  # no format writes them, and the journal's rows have none


def _state_of(job: _Job, outputs: Outputs) -> str:
    """Changes when a recording or an output does."""
    return state_of([*map(Path, job.names), *outputs.files, *filter(None, [job.settings.clips])])
