"""What the server of every page has: the guard, the health and token checks, and the static files."""

import mimetypes
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.types import Lifespan

from hearabouts.errors import AudioError
from hearabouts.version import __version__
from hearabouts.web.access import Access
from hearabouts.web.guard import Guard, Limits

_STATIC = Path(__file__).parent / "static"
_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".html": "text/html"}


def guarded_app(access: Access, limits: Limits, lifespan: Lifespan[FastAPI] | None = None) -> FastAPI:
    """An app to add routes to. Only the routes under /v1/ ask for the token."""
    # No documentation pages: they would load scripts from another host.
    app = FastAPI(title="Hearabouts", version=__version__, docs_url=None, redoc_url=None, lifespan=lifespan)
    app.add_middleware(Guard, limits=limits, token=access.token, names=access.host_names)

    @app.exception_handler(AudioError)
    def not_audio(request: Request, error: AudioError) -> Response:
        return JSONResponse({"detail": str(error)}, 400)

    @app.get("/health")
    @app.get("/v1/health")
    async def health() -> dict[str, str]:
        """Answers without a token."""
        return {"status": "ok"}

    @app.get("/v1/access")
    async def check_token() -> dict[str, str]:
        """Answers if the token is right, or if none is needed."""
        return {"status": "ok"}

    return app


def mount_page(app: FastAPI, name: str) -> None:
    """Serve static/NAME at / and static/shared at /shared. Call it last: it hides any route that is added later."""
    # Python takes media types from the system. Some Windows registries call .js text/plain, which browsers do not run.
    for suffix, media_type in _MEDIA_TYPES.items():
        mimetypes.add_type(media_type, suffix)
    app.mount("/shared", StaticFiles(directory=_STATIC / "shared"))
    app.mount("/", StaticFiles(directory=_STATIC / name, html=True))
