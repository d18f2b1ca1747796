"""Starting a server."""

import socket
from collections.abc import Sequence
from contextlib import suppress

import uvicorn
from fastapi import FastAPI

from hearabouts.errors import HearaboutsError
from hearabouts.inference.model import Model
from hearabouts.progress import log
from hearabouts.web.access import Access
from hearabouts.web.app import create_app
from hearabouts.web.guard import Limits


def serve(
    model: Model, host: str, port: int, token: str | None, names: Sequence[str], max_mb: int, max_minutes: int
) -> None:
    access = Access(host, port, token, names)
    model.open()
    run(create_app(model, access, Limits(max_mb * 1_000_000, max_minutes * 60)), access, model.path.name)


def run(app: FastAPI, access: Access, title: str) -> None:
    """Listen, say where, and serve `app` until Ctrl-C."""
    host, port = access.host, access.port
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise HearaboutsError(f"Cannot listen on {host}, port {port}: {error.strerror}. Try another --port.") from error
    # Accepted connections inherit this. Without it, each answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    shown = f"[{host}]" if ":" in host else host
    log.info("Serving %s at http://%s:%d/ (Ctrl-C stops it).", title, shown, listener.getsockname()[1])
    with suppress(KeyboardInterrupt):
        uvicorn.Server(uvicorn.Config(app, log_level="warning", server_header=False, ws="none")).run([listener])
