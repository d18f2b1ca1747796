"""Starting the server."""

import socket
from collections.abc import Sequence
from contextlib import suppress

import uvicorn

from hearabouts.errors import HearaboutsError, UsageError
from hearabouts.inference.model import Model
from hearabouts.progress import log
from hearabouts.web.app import create_app
from hearabouts.web.guard import Limits, is_loopback


def serve(
    model: Model, host: str, port: int, token: str | None, names: Sequence[str], max_mb: int, max_minutes: int
) -> None:
    if not token and (names or not is_loopback(host)):
        raise UsageError(
            f"Others could reach the server at {names[0] if names else host}, so it needs a token. "
            "Set HEARABOUTS_TOKEN to a long secret."
        )
    if token and not (token.isascii() and token.isprintable() and token == token.strip()):
        raise UsageError("The token must be plain ASCII, without spaces at its ends.")
    model.open()
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise HearaboutsError(f"Cannot listen on {host}, port {port}: {error.strerror}. Try another --port.") from error
    # Accepted connections inherit this. Without it, each answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    own = [host, socket.gethostname(), f"{socket.gethostname()}.local", *names] if token else []
    app = create_app(
        model, Limits(max_mb * 1_000_000, max_minutes * 60), token, frozenset(name.lower() for name in own)
    )
    shown = f"[{host}]" if ":" in host else host
    log.info("Serving %s at http://%s:%d/ (Ctrl-C stops it).", model.path.name, shown, listener.getsockname()[1])
    with suppress(KeyboardInterrupt):
        uvicorn.Server(uvicorn.Config(app, log_level="warning", server_header=False, ws="none")).run([listener])
