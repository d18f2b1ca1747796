"""What a job asks of a model for each recording, and running that in this process."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from hearabouts.errors import AudioError
from hearabouts.inference.model import Model, OnError
from hearabouts.inference.prediction import Prediction


@dataclass(frozen=True)
class Request:
    every_s: float | None = None
    min_score: float | None = None
    embed: bool = False


def predict_here(
    model: Model, names: Sequence[str], request: Request, on_error: OnError, skip: Mapping[str, int]
) -> Iterator[Prediction]:
    if any(map(os.path.lexists, names)):
        return model.predict_files(
            names, request.every_s, min_score=request.min_score, on_error=on_error, embed=request.embed, skip=skip
        )
    # `predict_files` would take these for a mistyped command, but they are a job's files that have vanished.
    for name in names:
        on_error(name, AudioError(f"{name}: no such file"))
    return iter(())
