"""The routes."""

import io
import mimetypes
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from fastapi import FastAPI, HTTPException, Request, Response, UploadFile
from fastapi.responses import JSONResponse, PlainTextResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel

from hearabouts.audio.chunks import Chunk
from hearabouts.audio.spectrogram import Spectrogram
from hearabouts.errors import AudioError
from hearabouts.inference.model import Model
from hearabouts.inference.prediction import Prediction
from hearabouts.jobs import formats
from hearabouts.jobs.palette import colour
from hearabouts.jobs.timeline import natural_segment, refine
from hearabouts.version import __version__
from hearabouts.web.guard import Guard, Limits
from hearabouts.web.settings import Format, PredictSettings, TimelineSettings, ViewSettings, from_request
from hearabouts.web.uploads import Upload, received

_MOST_SEGMENTS = 7200
_MOST_SCORES = 1_000_000
_USUAL_SEGMENTS = 600  # without `every`, segments are made long enough to stay under this number
_SHOWN_CLASSES = 5
_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".html": "text/html"}


class Answer(BaseModel):
    """The same object as a line of `hearabouts predict --format jsonl`."""

    file: str
    start_s: float
    end_s: float
    status: Literal["ok", "unsure", "silent"]
    label: str | None
    score: float | None
    scores: dict[str, float]
    level_dbfs: float | None
    labels: list[str] | None = None
    time: str | None = None


_ERRORS: dict[int | str, dict[str, Any]] = {
    400: {"description": "The upload is not readable audio."},
    401: {"description": "The server has a token, and it is missing or wrong."},
    403: {"description": "The Host or Origin is foreign."},
    413: {"description": "The upload is too large, or the recording too long."},
    422: {"description": "A field or parameter is missing, unknown, repeated or wrong."},
    503: {"description": "The server is busy."},
}


def create_app(model: Model, limits: Limits, token: str | None = None, names: frozenset[str] = frozenset()) -> FastAPI:
    # No documentation pages: they would load scripts from another host.
    app = FastAPI(title="Hearabouts", version=__version__, docs_url=None, redoc_url=None)
    app.add_middleware(Guard, limits=limits, token=token, names=names)

    @app.exception_handler(AudioError)
    def not_audio(request: Request, error: AudioError) -> Response:
        return JSONResponse({"detail": str(error)}, 400)

    @app.get("/health")
    @app.get("/v1/health")
    async def health() -> dict[str, str]:
        """Answers without a token."""
        return {"status": "ok"}

    @app.get("/v1/model")
    async def describe() -> dict[str, Any]:
        """The model's labels, sample rate and members, and this server's limits."""
        return {
            "name": model.path.name,
            "labels": model.labels,
            "colours": [colour(index) for index in range(len(model.labels))],
            "multi_label": model.multi_label,
            "sample_rate": model.sample_rate,
            "members": [member.name for member in model.card.members],
            "window_s": natural_segment(model, 0),
            "max_bytes": limits.max_bytes,
            "max_seconds": limits.max_seconds,
        }

    @app.post("/v1/predict", response_model=Answer, responses=_ERRORS)
    def predict(file: UploadFile, settings: Annotated[PredictSettings, from_request(PredictSettings)]) -> Response:
        """One answer for the whole recording."""
        with received(file, limits.max_seconds) as upload:
            (row,) = model.answer([upload.recording(model.sample_rate, None)], settings.min_score)
        return JSONResponse(row.to_dict())

    @app.post("/v1/timeline", response_class=PlainTextResponse, responses=_ERRORS)
    def timeline(file: UploadFile, settings: Annotated[TimelineSettings, from_request(TimelineSettings)]) -> str:
        """What `hearabouts predict --every` writes."""
        with received(file, limits.max_seconds) as upload:
            return _as_text(_timeline(model, upload, settings), model, settings.format)

    @app.post("/v1/view", responses=_ERRORS)
    def view(file: UploadFile, settings: Annotated[ViewSettings, from_request(ViewSettings)]) -> Response:
        """All that the page shows: a spectrogram, each segment's best classes, merged segments, and the downloads.

        What is not audio gets status 200 and only a `detail`.
        """
        spectrogram = Spectrogram()
        try:
            with received(file, limits.max_seconds) as upload:
                rows = _timeline(model, upload, settings, spectrogram)
        except AudioError as error:  # an ordinary outcome to show, not a failed request for the browser's console
            return JSONResponse({"detail": str(error)})
        merged = [
            {"start_s": row.start_s, "end_s": row.end_s, "status": row.status, "label": row.label}
            for row in refine(rows, merge=True)
        ]
        return JSONResponse(
            {
                "spectrogram": spectrogram.data_url(),
                "predictions": list(map(_best_classes, rows)),
                "segments": merged,
                "downloads": {name: _as_text(rows, model, name) for name in get_args(Format)},
            }
        )

    # Python takes media types from the system. Some Windows registries call .js text/plain, which browsers do not run.
    for suffix, media_type in _MEDIA_TYPES.items():
        mimetypes.add_type(media_type, suffix)
    app.mount("/", StaticFiles(directory=Path(__file__).parent / "static", html=True))
    return app


def _timeline(
    model: Model, upload: Upload, settings: ViewSettings, spectrogram: Spectrogram | None = None
) -> list[Prediction]:
    """A prediction for each segment. The audio is also added to `spectrogram` as it passes."""
    most = min(_MOST_SEGMENTS, _MOST_SCORES // len(model.labels))
    every_s = settings.every or natural_segment(model, upload.seconds, min(_USUAL_SEGMENTS, most - 1))
    too_many = HTTPException(413, f"That is more than the limit of {most} segments. Make them longer.")
    if upload.seconds / every_s > most:
        raise too_many
    recording = upload.recording(model.sample_rate, every_s)
    if spectrogram:
        recording = replace(recording, chunks=_added_to(spectrogram, recording.chunks))
    rows = []
    for row in model.answer([recording], settings.min_score):
        rows.append(row)
        if len(rows) > most:  # a header can understate the length
            raise too_many
    return rows


def _added_to(spectrogram: Spectrogram, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    for chunk in chunks:
        spectrogram.add(chunk.samples)
        yield chunk


def _as_text(rows: list[Prediction], model: Model, format_name: str) -> str:
    text = io.StringIO()
    formats.write(rows, model, format_name, text)
    return text.getvalue()


def _best_classes(row: Prediction) -> dict[str, Any]:
    """The prediction with its `scores` as table rows: a label, the ensemble's score, and each member's."""
    best = sorted(row.scores, key=lambda label: -row.scores[label])[: max(_SHOWN_CLASSES, len(row.labels or ()))]
    scores = [[label, row.scores[label], *(member[label] for member in row.members.values())] for label in best]
    return row.to_dict() | {"scores": scores}
