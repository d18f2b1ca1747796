"""Recognising a run, so that `--resume` goes on only from the same data and settings."""

from hearabouts.destinations.staging import StagingFolder
from hearabouts.errors import HearaboutsError
from hearabouts.model.folder import CARD, read_card
from hearabouts.storage import digest, write_bytes
from hearabouts.training.preparation import Prepared
from hearabouts.training.request import Output, Request


def identity_of(request: Request, prepared: Prepared) -> str:
    """The same for two runs only if one may go on from the other."""
    split, experiment = prepared.split, prepared.experiment
    return digest(
        request.recipe.portable(),
        [experiment.classes.labels, experiment.labelling.description],
        request.seed,
        request.refit,
        [model.identity if model else None for model in (request.init, request.teacher)],
        [plan.describe().start_revision for plan in experiment.members.values()],
        [
            [(sound.fingerprint, sound.clip.labels) for sound in part]
            for part in (prepared.learnt, split.train, split.validation, split.test)
        ],
        [sound.fingerprint for sound in experiment.unlabelled],
        [window.fingerprint for window in prepared.detector.final_windows] if prepared.detector else None,
    )


def is_finished(output: Output, staging: StagingFolder, identity: str) -> bool:
    """Whether a resumed run finds its model already there. Any other model there is refused."""
    if not output.resume or output.overwrite or not (output.path / CARD).is_file():
        return False
    if read_card(output.path).training.job != identity:
        staging.check()
    staging.clear()
    return True


def claim(staging: StagingFolder, identity: str) -> None:
    """Mark the unfinished work as this run's, or refuse it if it is another's."""
    mark = staging.state / "job.txt"
    if staging.has_progress and mark.exists() and mark.read_bytes() != identity.encode():
        raise HearaboutsError(
            f"The run in {staging.root} had other data, settings or seed, so it cannot be resumed with these. "
            "Repeat its command with --resume, or start again with --overwrite."
        )
    staging.state.mkdir(exist_ok=True)
    write_bytes(mark, identity.encode(), durable=True)
