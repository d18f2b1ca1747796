"""Finding the events in unlabelled background, so that they are not learnt as background."""

from collections.abc import Sequence

from hearabouts.data.sounds import Sound, coverage_of
from hearabouts.progress import log
from hearabouts.text import percent
from hearabouts.training.detection.mixes import Mix
from hearabouts.training.detection.windows import Material
from hearabouts.training.experiment import Experiment
from hearabouts.training.probe.embedding import Embedded
from hearabouts.training.probe.linear_probe import fit_probe, out_of_fold_clips

_SUSPECT_LOGIT = -1.5  # of a probe, whose logit 0 lies halfway between a class and its absence


def screened(experiment: Experiment, embedded: Embedded, material: Material, windows: Sequence[Sound]) -> list[Sound]:
    """The windows without the background that seems to hold an event, its neighbours, and the mixes over those.

    A frozen member judges, or else the teacher. Without either, all background stays.
    """
    suspects: list[Sound] = []
    if material.unchecked and experiment.hardware.leads:
        if experiment.frozen:
            suspects = _suspects_of_probe(experiment, embedded, material, windows)
        elif experiment.teacher:
            suspects = _suspects_of_teacher(experiment, material)
    audio = coverage_of(suspects)
    dropped = experiment.hardware.agree({s.fingerprint for s in material.unchecked if audio.overlaps(s.excerpts)})
    if dropped:
        fraction = percent(len(dropped) / len(material.unchecked))
        log.info("%s of the background may hold one of the classes, and is not learnt as background.", fraction)
    return [window for window in windows if _background_of(window).fingerprint not in dropped]


def _background_of(window: Sound) -> Sound:
    return (window.ingredients.background if isinstance(window, Mix) else None) or window


def _suspects_of_probe(
    experiment: Experiment, embedded: Embedded, material: Material, windows: Sequence[Sound]
) -> list[Sound]:
    """Each window is judged by a first probe that did not learn from it."""
    held_out = out_of_fold_clips(experiment, windows)
    if not held_out.is_enough:
        return []
    _, logits = fit_probe(experiment, embedded.caches[experiment.frozen[0].name], windows, 0, held_out)
    pairs = zip(held_out.sounds, logits, strict=True)
    fingerprints = {window.fingerprint for window, own in pairs if own.max() > _SUSPECT_LOGIT}
    return [window for window in material.unchecked if window.fingerprint in fingerprints]


def _suspects_of_teacher(experiment: Experiment, material: Material) -> list[Sound]:
    teacher = experiment.teacher
    assert teacher
    outputs = teacher.infer(window.read() for window in material.unchecked)
    pairs = zip(material.unchecked, outputs, strict=True)
    return [window for window, (scores, _) in pairs if (scores >= teacher.thresholds).any()]
