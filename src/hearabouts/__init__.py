"""Turn labelled recordings into a sound or scene classifier, and measure its accuracy honestly."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hearabouts.errors import HearaboutsError
from hearabouts.version import __version__

if TYPE_CHECKING:
    from hearabouts.data.inspection import inspect
    from hearabouts.dcase.submit import submit
    from hearabouts.downloading import download
    from hearabouts.evaluation.evaluate import Evaluation, evaluate
    from hearabouts.inference.combine import ensemble
    from hearabouts.inference.events import Event
    from hearabouts.inference.model import Model, load
    from hearabouts.inference.prediction import Prediction
    from hearabouts.onnx_export.export import export
    from hearabouts.training.api import crossval, train

__all__ = [
    "Evaluation",
    "Event",
    "HearaboutsError",
    "Model",
    "Prediction",
    "__version__",
    "crossval",
    "download",
    "ensemble",
    "evaluate",
    "export",
    "inspect",
    "load",
    "submit",
    "train",
]

# Names load on first use, so that a prediction never pays for importing the training code.
_HOMES = {
    "Evaluation": "evaluation.evaluate",
    "Event": "inference.events",
    "Model": "inference.model",
    "Prediction": "inference.prediction",
    "crossval": "training.api",
    "download": "downloading",
    "ensemble": "inference.combine",
    "evaluate": "evaluation.evaluate",
    "export": "onnx_export.export",
    "inspect": "data.inspection",
    "load": "inference.model",
    "submit": "dcase.submit",
    "train": "training.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hearabouts' has no attribute '{name}'")
    return getattr(import_module(f"hearabouts.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
