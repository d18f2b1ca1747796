"""The routes of `hearabouts serve`."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Any

from fastapi import FastAPI, Request, Response, UploadFile
from fastapi.responses import JSONResponse, PlainTextResponse
from pydantic import BaseModel

from hearabouts.inference.model import Model
from hearabouts.inference.prediction import Status
from hearabouts.web.access import Access
from hearabouts.web.base import guarded_app, mount_page
from hearabouts.web.events import search
from hearabouts.web.guard import Limits
from hearabouts.web.kept import KeptUploads
from hearabouts.web.settings import (
    DetectSettings,
    PredictSettings,
    Settings,
    TimelineSettings,
    ViewSettings,
    from_request,
)
from hearabouts.web.timelines import as_text, predict_segments, segment_length
from hearabouts.web.uploads import received
from hearabouts.web.view import describe_model, event_view_of, view_of


class Answer(BaseModel):
    """The same object as a line of `hearabouts predict --format jsonl`."""

    file: str
    start_s: float
    end_s: float
    status: Status
    label: str | None
    score: float | None
    scores: dict[str, float]
    level_dbfs: float | None
    labels: list[str] | None = None
    time: str | None = None


class Event(BaseModel):
    """The same object as a line of `hearabouts detect --format jsonl`."""

    file: str
    start_s: float
    end_s: float
    label: str
    score: float
    level_dbfs: float
    time: str | None = None


_ERRORS: dict[int | str, dict[str, Any]] = {
    400: {"description": "The upload is not readable audio."},
    401: {"description": "The server has a token, and it is missing or wrong."},
    403: {"description": "The Host or Origin header is not allowed."},
    413: {"description": "The upload is too large, or the recording too long."},
    422: {"description": "A field or parameter is missing, unknown, repeated or wrong."},
    503: {"description": "The server is busy."},
}
_GONE: dict[int | str, dict[str, Any]] = {404: {"description": "The upload has been deleted."}}


def create_app(model: Model, access: Access, limits: Limits) -> FastAPI:
    uploads = KeptUploads(limits)

    async def expire_uploads() -> None:
        while True:
            await asyncio.sleep(limits.keep_s / 100)
            await asyncio.to_thread(uploads.delete_unused, limits.keep_s)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        expiring = asyncio.create_task(expire_uploads())
        yield
        expiring.cancel()
        uploads.delete_unused(for_s=0)

    app = guarded_app(access, limits, lifespan)
    _add_prediction_routes(app, model, limits)
    _add_upload_routes(app, model, uploads)
    mount_page(app, "serve")
    return app


def _add_prediction_routes(app: FastAPI, model: Model, limits: Limits) -> None:
    @app.get("/v1/model")
    async def describe() -> dict[str, Any]:
        """The model's labels, thresholds, sample rate and members, and this server's limits."""
        return describe_model(model) | {
            "max_bytes": limits.max_bytes,
            "max_seconds": limits.max_seconds,
            "keep_s": limits.keep_s,
        }

    @app.post("/v1/predict", response_model=Answer, responses=_ERRORS)
    def predict(
        request: Request, file: UploadFile, settings: Annotated[PredictSettings, from_request(PredictSettings)]
    ) -> Response:
        """One answer for the whole recording."""
        with received(file, limits.max_seconds) as upload:
            (row,) = model.answer([upload.recording(model.sample_rate, None, request)], settings.min_score)
        return JSONResponse(row.to_dict())

    @app.post("/v1/timeline", response_class=PlainTextResponse, responses=_ERRORS)
    def timeline(
        request: Request, file: UploadFile, settings: Annotated[TimelineSettings, from_request(TimelineSettings)]
    ) -> str:
        """What `hearabouts predict --every` writes."""
        with received(file, limits.max_seconds) as upload:
            every_s = segment_length(model, upload.seconds, settings.every)
            recording = upload.recording(model.sample_rate, every_s, request)
            return as_text(list(predict_segments(model, recording, settings.min_score)), model, settings.format)

    @app.post("/v1/detect", response_model=list[Event], responses=_ERRORS)
    def detect(
        request: Request, file: UploadFile, settings: Annotated[DetectSettings, from_request(DetectSettings)]
    ) -> Response:
        """The recording's events, in the order in which they end."""
        thresholds = settings.thresholds_for(model.card)
        with received(file, limits.max_seconds) as upload:
            spans = search(model, upload.recording(model.sample_rate, model.sliding, request), thresholds)
            return JSONResponse([event.to_dict() for span in spans for event in span.events])

    @app.post("/v1/view", responses=_ERRORS)
    def view(
        request: Request, file: UploadFile, settings: Annotated[ViewSettings, from_request(ViewSettings)]
    ) -> Response:
        """What the page shows of segments: a spectrogram, their best classes, merged segments, and the downloads.

        What is not audio gets status 200 and only a `detail`.
        """
        with received(file, limits.max_seconds) as upload:
            return JSONResponse(view_of(model, upload, settings, request))


def _add_upload_routes(app: FastAPI, model: Model, uploads: KeptUploads) -> None:
    @app.post("/v1/uploads", status_code=201, responses=_ERRORS, dependencies=[from_request(Settings)])
    def keep(file: UploadFile) -> dict[str, str]:
        """Keep a recording for a while, to view it several times."""
        return {"id": uploads.add(file)}

    @app.post("/v1/uploads/{upload_id}/view", responses=_ERRORS | _GONE)
    def view_kept(
        request: Request, upload_id: str, settings: Annotated[ViewSettings, from_request(ViewSettings, has_file=False)]
    ) -> Response:
        """The answer of /v1/view for a kept recording."""
        with uploads.reading(upload_id) as kept:
            kept.note_progress(0)
            return JSONResponse(view_of(model, kept.upload, settings, request, kept.note_progress))

    @app.post("/v1/uploads/{upload_id}/events", responses=_ERRORS | _GONE)
    def view_events(
        request: Request,
        upload_id: str,
        settings: Annotated[DetectSettings, from_request(DetectSettings, has_file=False)],
    ) -> Response:
        """What the page shows for a detector: a spectrogram, the events, and the downloads.

        What is not audio gets status 200 and only a `detail`.
        """
        thresholds = settings.thresholds_for(model.card)
        with uploads.reading(upload_id) as kept:
            kept.note_progress(0)
            return JSONResponse(event_view_of(model, kept.upload, thresholds, request, kept.note_progress))

    @app.get("/v1/uploads/{upload_id}", responses=_GONE)
    def progress(upload_id: str) -> dict[str, float]:
        """The length that the recording's header states (0 if none), and how far its latest view has come."""
        with uploads.reading(upload_id) as kept:
            return {"duration_s": kept.upload.seconds, "done_s": kept.done_s}

    @app.delete("/v1/uploads/{upload_id}", status_code=204)
    def delete(upload_id: str) -> None:
        """Delete a kept recording, if it is still there."""
        uploads.delete(upload_id)
