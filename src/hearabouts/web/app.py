"""The routes."""

import io
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import FastAPI, HTTPException, Query, Request, Response, UploadFile
from fastapi.responses import JSONResponse, PlainTextResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel

from hearabouts.audio.pieces import Piece
from hearabouts.audio.spectrogram import Spectrogram
from hearabouts.errors import AudioError
from hearabouts.inference.model import MIN_EVERY_S, Model
from hearabouts.inference.prediction import Prediction
from hearabouts.jobs import formats
from hearabouts.jobs.palette import colour
from hearabouts.jobs.timeline import natural_stretch, refine
from hearabouts.version import __version__
from hearabouts.web.guard import Guard, Limits
from hearabouts.web.uploads import received

_MOST_STRETCHES = 7200
_MOST_SCORES = 1_000_000
_SHOWN_CLASSES = 5
_DOWNLOADS = ("csv", "jsonl", "audacity", "raven")

Every = Annotated[float | None, Query(ge=MIN_EVERY_S, le=1e6, description="Seconds in a stretch.")]
MinScore = Annotated[float | None, Query(ge=0, le=1, description="Also mark as unsure what scores under this.")]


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
    503: {"description": "The server is busy."},
}


def create_app(model: Model, limits: Limits, token: str | None = None, names: frozenset[str] = frozenset()) -> FastAPI:
    # No documentation pages: they would load scripts from another host.
    app = FastAPI(title="Hearabouts", version=__version__, docs_url=None, redoc_url=None)
    app.add_middleware(Guard, limits=limits, token=token, names=names)
    most = min(_MOST_STRETCHES, _MOST_SCORES // len(model.labels))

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
        """The model's labels and members, and this server's limits."""
        return {
            "name": model.path.name,
            "labels": model.labels,
            "colours": [colour(index) for index in range(len(model.labels))],
            "multi_label": model.multi_label,
            "members": [member.name for member in model.card.members],
            "window_s": natural_stretch(model, 0),
            "max_bytes": limits.max_bytes,
            "max_seconds": limits.max_seconds,
        }

    @app.post("/v1/predict", response_model=Answer, responses=_ERRORS)
    def predict(file: UploadFile, min_score: MinScore = None) -> Response:
        """One answer for the whole recording."""
        with received(file, limits.max_seconds) as upload:
            (row,) = model.answer([upload.recording(None)], min_score)
        return JSONResponse(row.to_dict())

    def stretches(
        file: UploadFile, every: float | None, min_score: float | None, picture: Spectrogram | None = None
    ) -> list[Prediction]:
        with received(file, limits.max_seconds) as upload:
            every = every or natural_stretch(model, upload.seconds, min(600, most - 1))
            too_many = HTTPException(413, f"That is more than the limit of {most} stretches. Make them longer.")
            if upload.seconds / every > most:
                raise too_many
            recording, rows = upload.recording(every), []
            if picture:
                recording.pieces = _drawn(recording.pieces, picture)
            for row in model.answer([recording], min_score):
                rows.append(row)
                if len(rows) > most:
                    raise too_many
        return rows

    def written(rows: list[Prediction], form: str) -> str:
        formats.write(rows, model.labels, form, out := io.StringIO())
        return out.getvalue()

    @app.post("/v1/timeline", response_class=PlainTextResponse, responses=_ERRORS)
    def timeline(
        file: UploadFile,
        every: Every = None,
        min_score: MinScore = None,
        format: Literal["csv", "jsonl", "audacity", "raven"] = "jsonl",
    ) -> str:
        """What `hearabouts predict --every` writes."""
        return written(stretches(file, every, min_score), format)

    @app.post("/v1/view", responses=_ERRORS)
    def view(file: UploadFile, every: Every = None, min_score: MinScore = None) -> Response:
        """All that the page shows: a spectrogram, the stretches with their best classes, and the downloads.

        What is not audio gets status 200 and only a `detail`.
        """
        try:
            rows = stretches(file, every, min_score, picture := Spectrogram())
        except AudioError as error:  # an ordinary outcome to show, not a failed request for the browser's console
            return JSONResponse({"detail": str(error)})
        segments = (
            {"start_s": r.start_s, "end_s": r.end_s, "status": r.status, "label": r.label}
            for r in refine(rows, merge=True)
        )
        return JSONResponse(
            {
                "spectrogram": picture.data_url(),
                "stretches": list(map(_best_classes, rows)),
                "segments": list(segments),
                "downloads": {form: written(rows, form) for form in _DOWNLOADS},
            }
        )

    app.mount("/", StaticFiles(directory=Path(__file__).parent / "static", html=True))
    return app


def _drawn(pieces: Iterable[Piece], picture: Spectrogram) -> Iterator[Piece]:
    for piece in pieces:
        picture.add(piece.samples)
        yield piece


def _best_classes(row: Prediction) -> dict[str, Any]:
    best = sorted(row.scores, key=lambda label: -row.scores[label])[: max(_SHOWN_CLASSES, len(row.labels or ()))]
    scores = [[label, row.scores[label], *(member[label] for member in row.members.values())] for label in best]
    return row.to_dict() | {"scores": scores}
