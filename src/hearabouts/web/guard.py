"""What is checked before a request is read: its host, origin, token and size, and the server's load."""

import asyncio
import hmac
import ipaddress
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_STALLED_S = 30
_POLICY = "default-src 'self'; img-src 'self' data:; media-src blob:; frame-ancestors 'none'; base-uri 'none'"
_HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]


@dataclass(frozen=True)
class Limits:
    max_bytes: int = 500_000_000
    max_seconds: float = 7200
    max_requests: int = 64  # uploads in progress at one time
    keep_s: float = 900  # how long an upload for the page may lie unused


def is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host == "localhost"


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


class Guard:
    """A foreign Host is refused, or a web site could point its own name at this machine and use the model."""

    def __init__(self, app: ASGIApp, limits: Limits, token: str | None, names: frozenset[str]) -> None:
        self.app, self.limits, self.token, self.names = app, limits, token, names
        self.busy = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            await send({**message, "headers": [*message["headers"], *_HEADERS]} if "headers" in message else message)

        if refusal := self._refusal(scope):
            response = JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)
            return await response(scope, receive, send_with_headers)
        uploads = 1 if scope["method"] == "POST" else 0
        self.busy += uploads
        try:
            await self.app(scope, self._limited(receive), send_with_headers)
        finally:
            self.busy -= uploads

    def _refusal(self, scope: Scope) -> HTTPException | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "").lower()
        if not self._is_ours(host):
            return HTTPException(403, "This server does not answer to that Host. Its --allow-host option adds names.")
        if headers.get("origin", f"http://{host}").lower() not in (f"http://{host}", f"https://{host}"):
            return HTTPException(403, "Requests from other web sites are refused.")
        if self.token and scope["path"].startswith("/v1/") and scope["path"] != "/v1/health":
            given = headers.get("authorization", "").encode("latin-1")
            if not hmac.compare_digest(given, f"Bearer {self.token}".encode()):
                return HTTPException(
                    401, "Send the token as 'Authorization: Bearer TOKEN'.", {"WWW-Authenticate": "Bearer"}
                )
        if int(headers.get("content-length", 0)) > self.limits.max_bytes:
            return self._too_large()
        if scope["method"] == "POST" and self.busy >= self.limits.max_requests:
            return HTTPException(503, "The server is busy. Try again in a moment.", {"Retry-After": "1"})
        return None

    def _is_ours(self, host: str) -> bool:
        try:
            name = urlsplit(f"//{host}").hostname or ""
        except ValueError:
            return False
        # With a token the server is meant to be reached from outside, by whichever address leads to it.
        return is_loopback(name) or name in self.names or bool(self.token and _address(name))

    def _too_large(self) -> HTTPException:
        return HTTPException(413, f"The upload is larger than the limit of {self.limits.max_bytes / 1e6:g} MB.")

    def _limited(self, receive: Receive) -> Receive:
        """Count the bytes as they come: a chunked upload states no length."""
        size = 0

        async def limited() -> Message:
            nonlocal size
            try:
                async with asyncio.timeout(_STALLED_S):
                    message = await receive()
            except TimeoutError as error:
                raise HTTPException(408, "The upload stalled.") from error
            size += len(message.get("body", b""))
            if size > self.limits.max_bytes:
                raise self._too_large()
            return message

        return limited
