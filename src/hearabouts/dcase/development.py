"""A model's results on the development set's test split."""

from hearabouts.dcase.rules import DEVICES, SCENES, Development, Result
from hearabouts.errors import HearaboutsError, some
from hearabouts.evaluation.evaluate import evaluate
from hearabouts.inference.model import Model
from hearabouts.model.results import Metrics, Results
from hearabouts.storage import PathLike

_TEST_CLIPS = (2968, 2970)  # copies of the official list differ


def development_results(model: Model, development: PathLike | None) -> tuple[Development, list[str]]:
    """The results, and what must be said beside them.

    They are measured on `development` if it is given. Otherwise, and for a refitted model, which has seen the test
    clips, they are those that its training ended with.
    """
    training = model.card.training
    advice = "Train it there, from models that have not seen the test clips"
    if training.refit:
        results = training.test
    elif development is None:
        results, advice = training.test, f"{advice}, or name that set with --development"
    else:
        results = evaluate(model, development)
        advice = "Give that set, complete, and a model that has not seen its test clips"
    problem = "it holds none" if results is None else _problem(results)
    if results is None or problem:
        raise HearaboutsError(f"{model.path} has no results for TAU 2020's development set: {problem}. {advice}.")
    notes = list(results.caveats)
    if results.clips not in _TEST_CLIPS:
        notes.append(f"The results are from {results.clips:,} clips. The official test split has {_TEST_CLIPS[0]:,}.")
    by_class = {scene: _result(results.by_class[scene]) for scene in SCENES}
    by_device = {device: _result(results.by_device[device]) for device in DEVICES}
    return Development(_result(results), by_class, by_device), notes


def _problem(results: Results) -> str | None:
    """Why these results are not the ones that the challenge asks for."""
    if results.split_kind != "official":
        return f"its test clips are not the official ones, but {results.split}"
    if seen := results.left_out.get("seen"):
        return f"it has seen {seen:,} of the test clips"
    absent = [scene for scene in SCENES if scene not in results.by_class]
    absent += [f"device {device}" for device in DEVICES if device not in results.by_device]
    return f"there are no test clips of {some(absent, 10)}" if absent else None


def _result(metrics: Metrics) -> Result:
    return Result(round(100 * (metrics.macro_accuracy or 0.0), 2), round(metrics.log_loss, 4))
