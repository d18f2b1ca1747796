"""A request's settings. They may stand in the query or in the form, and none is passed over in silence."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal, get_origin

from fastapi import Depends, Query, Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from hearabouts.errors import UsageError
from hearabouts.inference.model import MIN_EVERY_S
from hearabouts.inference.thresholds import choose_thresholds, parse_thresholds
from hearabouts.model.card import Card

Format = Literal["csv", "jsonl", "audacity", "raven"]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class PredictSettings(Settings):
    min_score: float | None = Field(
        None, ge=0, le=1, description="Also mark a result as unsure if its score is under this."
    )


class ViewSettings(PredictSettings):
    every: float | None = Field(None, ge=MIN_EVERY_S, le=1e6, description="Seconds in a segment.")


class TimelineSettings(ViewSettings):
    format: Format = "jsonl"


class DetectSettings(Settings):
    only: list[str] = Field([], description="Look only for this class. Repeatable.")
    threshold: list[str] = Field(
        [], description="The score that an event needs: X for all classes, or LABEL=X for one. Repeatable."
    )

    def thresholds_for(self, card: Card) -> dict[str, float]:
        """The classes to look for, each with its threshold."""
        with _blaming("only"):
            labels = list(choose_thresholds(card, self.only))
        with _blaming("threshold"):
            return choose_thresholds(card, labels, parse_thresholds(self.threshold))


@contextmanager
def _blaming(field: str) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise RequestValidationError([_error(field, "value_error", str(error))]) from error


def from_request(kind: type[Settings], has_file: bool = True) -> Any:
    """A dependency that gives a route its settings. Only a setting that is a list may be given more than once."""
    lists = [name for name, field in kind.model_fields.items() if get_origin(field.annotation) is list]

    # FastAPI checks `query` by itself, and describes it in /openapi.json.
    async def read(request: Request, query: Annotated[kind, Query()]) -> Settings:  # type: ignore[valid-type]
        fields = [*request.query_params.multi_items(), *(await request.form()).multi_items()]
        counts = Counter(name for name, _ in fields if name not in lists)
        if repeated := [name for name, count in counts.items() if count > 1]:
            message = "Given more than once. A request takes one file, and each setting once."
            raise RequestValidationError([_error(name, "repeated", message) for name in repeated])
        given: dict[str, Any] = dict(fields)
        for name in lists:
            given[name] = [value for field, value in fields if field == name]
        if has_file:
            given.pop("file", None)
        try:
            return kind.model_validate(given)
        except ValidationError as error:
            problems = [_error(each["loc"][0], each["type"], each["msg"]) for each in error.errors()]
            raise RequestValidationError(problems) from error

    return Depends(read)


def _error(field: str | int, kind: str, message: str) -> dict[str, Any]:
    """In the shape of FastAPI's own errors."""
    return {"type": kind, "loc": ["body", field], "msg": message}
