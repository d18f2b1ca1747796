"""Step 1, prepare: fetch weights, decode and split the data, and refuse what cannot be trained."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from hearabouts.data.audio_cache import Decoded, decode_clips
from hearabouts.data.clips import Classes, Clip, labels_of
from hearabouts.data.problems import audio_problems
from hearabouts.data.sounds import Sound
from hearabouts.data.splits import Split, own_test_clips
from hearabouts.errors import HearaboutsError, UsageError
from hearabouts.labelling import labelling_of
from hearabouts.progress import log
from hearabouts.text import kilohertz
from hearabouts.training.detection.background import detector_clips
from hearabouts.training.detection.material import DetectorData, detector_data
from hearabouts.training.detection.recipe import window_s_of
from hearabouts.training.distil.splitting import usable_unlabelled
from hearabouts.training.distil.teacher import Teacher
from hearabouts.training.experiment import Experiment
from hearabouts.training.hardware import Hardware
from hearabouts.training.idle_settings import idle_settings
from hearabouts.training.loop.device_responses import response_bank
from hearabouts.training.member_plan import Initialisation, MemberPlan, find_initialisation
from hearabouts.training.probe.onnx_encoder import OnnxEncoder
from hearabouts.training.request import Request
from hearabouts.training.save.limits import within_limits
from hearabouts.training.splitting import choose_split


@dataclass(frozen=True)
class Prepared:
    experiment: Experiment
    split: Split
    decoded: Decoded
    learnt: Sequence[Sound]  # the labelled clips that the saved model learns from
    detector: DetectorData | None = None

    @property
    def seen(self) -> list[Sound]:
        """All real audio that the saved model learns from."""
        own = self.detector.final_material.sounds if self.detector else self.learnt
        return [*own, *self.experiment.unlabelled]


def prepare(request: Request, hardware: Hardware) -> Prepared:
    initialisations = check_request(request)
    clips = [clip for clip in request.dataset.clips if request.refit or clip.part != "unused"]
    windows = None
    if request.background:
        windows = detector_clips(request.background, clips, window_s_of(request.recipe), request.seed)
        _decode_once([*clips, *windows.all], request, hardware)  # so that each recording is read only once
    decoded = decode(clips, request, hardware)
    classes = classes_of(request, [sound.clip for sound in decoded.sounds])
    split = choose_split(request, [sound for sound in decoded.sounds if sound.clip.part != "unused"])
    learnt = decoded.sounds if request.refit else split.train
    unlabelled: list[Sound] = []
    if request.unlabelled:
        extra = decode(request.unlabelled, request, hardware)
        unlabelled = usable_unlabelled(extra.sounds, request.dataset, split)
        decoded = replace(decoded, unreadable=[*decoded.unreadable, *extra.unreadable])
    detector = None
    if windows:
        extra = decode_clips(windows.all, request.recipe.sample_rate)
        unreadable = [problem for problem in extra.unreadable if problem not in decoded.unreadable]
        for problem in unreadable:
            log.warning("Left out: %s", problem)
        decoded = replace(decoded, unreadable=[*decoded.unreadable, *unreadable])
        split, detector = detector_data(request, split, decoded.sounds, windows, extra)
    if request.is_pretraining:
        unlabelled += [replace(sound, clip=replace(sound.clip, labels=())) for sound in split.train]
        split, learnt = Split([], [], split.method), []
    experiment = build_experiment(request, hardware, initialisations, classes, split.train or unlabelled, unlabelled)
    for note in idle_settings(request, experiment, saves_model=True):
        log.warning("%s", note)
    return Prepared(experiment, split, decoded, learnt, detector)


def check_request(request: Request) -> dict[str, Initialisation]:
    """All that can go wrong without any audio, so that it shows before the decoding. Gives the members' weights."""
    classes = classes_of(request, request.dataset.clips)
    own_test_clips(request.dataset, request.test_fold)
    if request.is_pretraining and request.refit:
        raise UsageError("--refit also learns from the labelled test clips, and this run uses no labels.")
    if request.teacher:
        Teacher(request.teacher, classes, request.recipe.sample_rate)
    members = request.recipe.members.items()
    initialisations = {name: find_initialisation(name, member, request.init) for name, member in members}
    for name, member in members:
        _try_building(
            MemberPlan(name, member, classes, request.recipe.sample_rate, request.seed, initialisations[name])
        )
    for note in request.dataset.notes:
        log.warning("%s", note)
    return initialisations


def _try_building(plan: MemberPlan) -> None:
    if plan.architecture.trainable:
        plan.build()
    else:
        OnnxEncoder(plan)
    if plan.recipe.device_share and plan.recipe.device_responses:
        response_bank(plan.recipe.device_responses, plan.sample_rate)


def classes_of(request: Request, clips: Sequence[Clip]) -> Classes:
    """The model's labels in order. There must be something to tell apart."""
    if request.is_pretraining and request.teacher and clips:
        return Classes(tuple(request.teacher.labels), request.teacher.card.labelling)
    dataset, present = request.dataset, labels_of(clips)
    if len(present) < request.fewest_classes:
        found = f"only the class '{present[0]}'" if present else "no usable audio"
        raise HearaboutsError(f"{dataset.name} has {found} to train on. A classifier needs at least two classes.")
    position = {label: index for index, label in enumerate(dataset.vocabulary)}
    ordered = sorted(present, key=lambda label: position.get(label, len(position)))
    return Classes(tuple(ordered), labelling_of(dataset.multi_label))


def decode(clips: Sequence[Clip], request: Request, hardware: Hardware) -> Decoded:
    """Decode clips, and say what is wrong with them. Unreadable files are left out."""
    decoded = _decode_once(clips, request, hardware)
    for problem in decoded.unreadable:
        log.warning("Left out: %s", problem)
    for note in audio_problems(decoded):
        log.warning("%s", note)
    return decoded


def _decode_once(clips: Sequence[Clip], request: Request, hardware: Hardware) -> Decoded:
    """Under torchrun, the leader fills the cache for all."""
    if not hardware.leads:
        hardware.wait()
    decoded = decode_clips(clips, request.recipe.sample_rate)
    if hardware.leads:
        hardware.wait()
    return decoded


def build_experiment(
    request: Request,
    hardware: Hardware,
    initialisations: Mapping[str, Initialisation],
    classes: Classes,
    train: Sequence[Sound],
    unlabelled: Sequence[Sound] = (),
) -> Experiment:
    rate = request.recipe.sample_rate
    members = {}
    for name, recipe in request.recipe.members.items():
        members[name] = within_limits(
            MemberPlan(name, recipe, classes, rate, request.seed, initialisations[name]), train
        )
        _note_resampling(f"The member '{name}'", members[name].architecture.network_rate(rate), rate)
    if request.init and request.init.sample_rate != rate:
        log.warning(
            "The --init model learnt at %s. At %s its filters meet other frequencies, so it needs longer fine-tuning.",
            *(kilohertz(request.init.sample_rate), kilohertz(rate)),
        )
    teacher = None
    if request.teacher:
        teacher = Teacher(request.teacher, classes, rate)
        _note_resampling("The teacher", request.teacher.sample_rate, rate)
    is_detector = request.background is not None
    return Experiment(request.recipe, classes, members, request.seed, hardware, teacher, unlabelled, is_detector)


def _note_resampling(who: str, own_rate: int, model_rate: int) -> None:
    if own_rate != model_rate:
        log.warning(
            "%s works at %s, so it gets audio resampled from %s, with nothing above %s.",
            *(who, kilohertz(own_rate), kilohertz(model_rate), kilohertz(min(own_rate, model_rate) / 2)),
        )
