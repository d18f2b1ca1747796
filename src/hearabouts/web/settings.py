"""A request's settings. They may stand in the query or in the form, and none is passed over in silence."""

from collections import Counter
from typing import Annotated, Any, Literal

from fastapi import Depends, Query, Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from hearabouts.inference.model import MIN_EVERY_S

Format = Literal["csv", "jsonl", "audacity", "raven"]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class PredictSettings(Settings):
    min_score: float | None = Field(None, ge=0, le=1, description="Also mark as unsure what scores under this.")


class ViewSettings(PredictSettings):
    every: float | None = Field(None, ge=MIN_EVERY_S, le=1e6, description="Seconds in a segment.")


class TimelineSettings(ViewSettings):
    format: Format = "jsonl"


def from_request(kind: type[Settings], has_file: bool = True) -> Any:
    """A dependency that gives a route its settings."""

    # FastAPI checks `query` by itself, and describes it in /openapi.json.
    async def read(request: Request, query: Annotated[kind, Query()]) -> Settings:  # type: ignore[valid-type]
        fields = [*request.query_params.multi_items(), *(await request.form()).multi_items()]
        if repeated := [name for name, count in Counter(name for name, _ in fields).items() if count > 1]:
            message = "Given more than once. A request takes one file, and each setting once."
            raise RequestValidationError([_error(name, "repeated", message) for name in repeated])
        given = dict(fields)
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
