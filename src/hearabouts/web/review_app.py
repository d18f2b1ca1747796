"""The routes of `hearabouts review`. Clients name candidates by their ids, and never name a path."""

import asyncio
import io
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import soundfile
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict

from hearabouts.audio.spectrogram import Spectrogram
from hearabouts.errors import HearaboutsError, UsageError
from hearabouts.review.session import NotOffered, Review
from hearabouts.text import one_line
from hearabouts.web.access import Access
from hearabouts.web.base import guarded_app, mount_page
from hearabouts.web.guard import Limits
from hearabouts.web.review_view import state_of

_LIMITS = Limits(max_bytes=100_000)  # nothing is uploaded
_SPECTROGRAM_COLUMNS = 500


class Answer(BaseModel):
    """What a candidate's sound is: a label, `(background)`, or null to skip it."""

    model_config = ConfigDict(extra="forbid")

    label: str | None


def create_review_app(review: Review, access: Access) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        yield
        await asyncio.to_thread(review.close)  # after SIGTERM, the server ends the process instead of returning

    app = guarded_app(access, _LIMITS, lifespan)

    @app.exception_handler(HearaboutsError)
    def refused(request: Request, error: HearaboutsError) -> Response:
        status = 404 if isinstance(error, NotOffered) else 422 if isinstance(error, UsageError) else 409
        return JSONResponse({"detail": one_line(str(error))}, status)

    _add_candidate_routes(app, review)
    _add_state_routes(app, review)
    mount_page(app, "review")
    return app


def _add_candidate_routes(app: FastAPI, review: Review) -> None:
    @app.get("/v1/candidates/{candidate_id}/audio")
    def audio(candidate_id: str) -> Response:
        wav = io.BytesIO()
        soundfile.write(wav, *review.excerpt(candidate_id), subtype="PCM_16", format="WAV")
        return Response(wav.getvalue(), media_type="audio/wav")

    @app.get("/v1/candidates/{candidate_id}/spectrogram")
    def spectrogram(candidate_id: str) -> dict[str, str]:
        image = Spectrogram(_SPECTROGRAM_COLUMNS)
        image.add(review.excerpt(candidate_id)[0])
        return {"url": image.data_url()}

    @app.post("/v1/candidates/{candidate_id}/decision")
    def decide(candidate_id: str, answer: Answer) -> Response:
        """Answers with the new state, once the decision is on the disk."""
        review.decide(candidate_id, answer.label)
        return JSONResponse(state_of(review))


def _add_state_routes(app: FastAPI, review: Review) -> None:
    """Each answers with the state."""

    @app.get("/v1/review")
    def state() -> Response:
        return JSONResponse(state_of(review))

    @app.post("/v1/undo")
    def undo() -> Response:
        review.undo()
        return state()

    @app.api_route("/v1/lost", methods=["POST", "DELETE"], include_in_schema=False)
    def settle_lost(request: Request) -> Response:
        """POST writes the decisions that the table has lost again, and DELETE forgets them."""
        review.settle_lost(restore=request.method == "POST")
        return state()

    @app.post("/v1/training")
    def retrain() -> Response:
        review.retrain()
        return state()

    @app.delete("/v1/training")
    def cancel() -> Response:
        review.cancel_retraining()
        return state()
