"""A whole training run: from data to a model folder and its figure."""

import platform
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from hearabouts.data.cache import Decoded, Sound
from hearabouts.data.clips import Clip, Dataset
from hearabouts.data.splits import Split, own_test_clips, split_off_test, unmeasured
from hearabouts.errors import HearaboutsError
from hearabouts.evaluation.evaluate import score
from hearabouts.evaluation.results import Evaluation, Scored, measure
from hearabouts.evaluation.seen import heard_whole, seen_in
from hearabouts.inference.model import Model
from hearabouts.model.card import CARD, Card, Seen, write_card
from hearabouts.model.folder import Workplace, check_destination, workplace
from hearabouts.progress import log
from hearabouts.storage import digest, replacing
from hearabouts.training.budget import plan, share_of
from hearabouts.training.fit import Fit, Fitter, learn_unsure
from hearabouts.training.hardware import hardware
from hearabouts.training.limits import keep_within_limits
from hearabouts.training.packing import write_members
from hearabouts.training.prepare import decode_data, decode_once, finish_split, label_list, model_caveats
from hearabouts.training.recipe import Recipe
from hearabouts.training.student import teachers_split, usable_unlabelled
from hearabouts.training.task import Task
from hearabouts.training.teacher import Teacher
from hearabouts.version import __version__

REFITTED = "This figure is from before the refit. The saved model then also learnt from the test clips, so it has none."


@dataclass
class Job:
    dataset: Dataset
    output: Path
    recipe: Recipe
    test_fold: int | str | None
    deadline: float | None  # on the monotonic clock
    parent: Model | None
    seed: int
    device: str | None
    resume: bool
    refit: bool
    overwrite: bool
    teacher: Model | None
    unlabelled: list[Clip]


def run(job: Job) -> Evaluation | None:
    """Train and publish the model. Gives its evaluation on the test clips, if this process made one."""
    with hardware(job.device, job.recipe.bfloat16) as machine, ExitStack() as stack:
        place = stack.enter_context(workplace(job.output, job.overwrite)) if machine.leads else None
        if place and not (job.resume and _is_finished(job)):
            _check_place(job, place)
        labels = label_list(job.dataset, job.dataset.clips)
        own_test_clips(job.dataset, job.test_fold)
        task = Task(job.recipe, labels, job.dataset.multi_label, job.seed, machine, job.parent)
        task.teacher = Teacher(job.teacher, labels, task.multi_label) if job.teacher else None
        fitter = Fitter(task)  # fetches start weights, so that their lack shows before the decoding

        decoded = decode_data(job.dataset, machine, job.refit)
        task.labels = label_list(job.dataset, [sound.clip for sound in decoded.sounds])
        split = _split(job, task, decoded)
        identity = _identity(job, task, split)
        keep_within_limits(task, split.train)
        if machine.agree(bool(place) and _claim(job, Workplace(job.output, job.overwrite), identity)):
            log.info("%s is already finished.", job.output)
            return None
        sizes = f"{len(split.train):,} training, {len(split.validation):,} validation and {len(split.test):,} test"
        log.info("%s: %d classes; %s clips (%s).", job.dataset.layout, len(task.labels), sizes, split.method)
        evaluation = _fit_and_publish(job, fitter, split, decoded, identity, place)
        machine.wait()
        return evaluation


def _split(job: Job, task: Task, decoded: Decoded) -> Split:
    """Also gives the task the unlabelled recordings that go with the split."""
    in_use = [sound for sound in decoded.sounds if sound.clip.part != "unused"]
    if job.teacher:
        task.teacher = Teacher(job.teacher, task.labels, task.multi_label)  # a class may have had no usable clip
        split = teachers_split(task, job.dataset, in_use, job.test_fold)
    else:
        split = split_off_test(job.dataset, in_use, job.test_fold, job.recipe.test_share, job.seed, task.fresh(in_use))
    finish_split(task, job.dataset, split, own=not split.method.startswith("held back"))
    if job.unlabelled:
        extra = decode_once(job.unlabelled, task.hardware)
        task.unlabelled = usable_unlabelled(extra.sounds, job.dataset, split)
        decoded.unreadable += extra.unreadable
    return split


def _fit_and_publish(
    job: Job, fitter: Fitter, split: Split, decoded: Decoded, identity: str, place: Workplace | None
) -> Evaluation | None:
    task, state = fitter.task, Workplace(job.output, job.overwrite).state
    deadline = plan(task, split, job.deadline, job.refit)
    learnt = decoded.sounds if job.refit else split.train
    fitter.embed([*learnt, *task.unlabelled], split.validation, share_of(deadline, 1, bool(task.trained)))
    fit = first = fitter.fit(split, state, share_of(deadline, 1, job.refit))
    if first:
        learn_unsure(first, split.train)
    if job.refit:
        fit = fitter.refit(first, learnt, state / "all.refit", deadline)
    if fit is None or first is None or place is None:
        return None

    folder = place.stage()
    gap = write_members(fit, learnt, folder)
    card = _card(job, fit, split, learnt)
    write_card(card, folder)
    card.training = {
        "job": identity,
        "layout": job.dataset.layout,
        "clips": {name: len(getattr(split, name)) for name in ("train", "validation", "test")},
        "silent": len(decoded.silent),
        "unreadable": len(decoded.unreadable),
        "refit": job.refit,
        "calibrated": task.recipe.calibrate and first.has_held_out,
        "export_gap": gap,
    }
    if job.teacher:
        card.training["clips"]["unlabelled"] = len(task.unlabelled)
        card.training |= {"teacher": job.teacher.path.name, "teacher_starts": job.teacher.card.starts}
    evaluation = None
    if split.test:
        scored = first.score(split.test) if job.refit else score(Model(folder), split.test)
        evaluation = _measure(task, split, scored)
        evaluation.caveats += [REFITTED] * job.refit
        evaluation.unreadable, evaluation.left_out = decoded.unreadable, {"seen": split.seen} if split.seen else {}
        card.training["test"] = _table(first, evaluation)
        if first.each_best:
            fitter.embed([], split.test)
            other = first.each_best.score(split.test, first.known_logits(scored))
            card.training["each_best"] = _table(first.each_best, _measure(task, split, other))
    write_card(card, folder)
    place.publish()
    return evaluation


def _measure(task: Task, split: Split, scored: Scored) -> Evaluation:
    caveats = [*model_caveats(task, list(scored.members)), *split.caveats, *unmeasured(split)]
    return measure(scored, split.method, caveats, sorted({sound.clip.device for sound in split.train} - {""}))


def _table(fit: Fit, evaluation: Evaluation) -> dict[str, Any]:
    plain = evaluation.to_dict() | {"epochs": {fitted.member.name: fitted.member.epoch for fitted in fit.members}}
    del plain["unreadable"]  # it holds paths
    return plain


def _card(job: Job, fit: Fit, split: Split, learnt: list[Sound]) -> Card:
    on_test = job.recipe.select_on == "test" and not job.refit
    seen = seen_in(learnt, split.test) if on_test else seen_in([*learnt, *split.validation])
    libraries = {name: version(name) for name in ("torch", "onnx", "numpy")}
    return Card(
        fit.task.labels,
        fit.task.multi_label,
        [fit.team],
        caveats=model_caveats(fit.task, [member.name for member in fit.team.members]),
        devices=sorted({sound.clip.device for sound in learnt} - {""}),
        recipe=job.recipe.portable(),
        seed=job.seed,
        versions={"hearabouts": __version__, "python": platform.python_version(), **libraries},
        seen=Seen.union([seen, heard_whole(fit.task.unlabelled), fit.task.seen()]),
    )


def _identity(job: Job, task: Task, split: Split) -> str:
    """The same for two runs only if one may go on from the other."""
    clips = [[(s.fingerprint, s.clip.labels) for s in part] for part in (split.train, split.validation, split.test)]
    taught = job.teacher and [job.teacher.identity, *(sound.fingerprint for sound in task.unlabelled)]
    return digest(job.recipe.portable(), job.seed, job.refit, job.parent and job.parent.identity, clips, taught)


def _is_finished(job: Job) -> bool:
    return not job.overwrite and (job.output / CARD).is_file()


def _check_place(job: Job, place: Workplace) -> None:
    check_destination(job.output, job.overwrite)
    if place.has_progress and not (job.resume or job.overwrite):
        raise HearaboutsError(
            f"{place.root} holds an unfinished run. Go on with --resume, or start again with --overwrite."
        )
    if not job.resume:
        place.clear()


def _claim(job: Job, place: Workplace, identity: str) -> bool:
    """Mark the work folder as this job's. True if the job was finished before, and there is nothing to do."""
    if job.resume and _is_finished(job):
        if Model(job.output).card.training.get("job") == identity:
            place.clear()
            return True
        check_destination(job.output, overwrite=False)
    mark = place.state / "job.txt"
    if place.has_progress and mark.exists() and mark.read_text() != identity:
        raise HearaboutsError(
            f"The run in {place.root} had other data, settings or seed, so it cannot be resumed with these. "
            "Repeat its command with --resume, or start again with --overwrite."
        )
    place.state.mkdir(exist_ok=True)
    with replacing(mark, durable=True) as temporary:
        temporary.write_text(identity)
    return False
