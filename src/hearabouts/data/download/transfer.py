"""Fetching a file over HTTP, from where an earlier try stopped."""

import os
import re
import time
from http import HTTPStatus
from pathlib import Path

import requests
import urllib3

from hearabouts.errors import HearaboutsError, UsageError
from hearabouts.progress import Progress, log
from hearabouts.storage import errors_naming

PAUSES_S = (1.0, 4.0, 15.0)  # between tries that get no further
_TIMEOUT_S = 60
_CHUNK = 1 << 16


def choose_mirror(mirror: str | None) -> str | None:
    """The given address of a web folder to download from, else HEARABOUTS_MIRROR."""
    mirror = mirror or os.environ.get("HEARABOUTS_MIRROR")
    if mirror and not re.match(r"https?://[^/\s]", mirror, re.IGNORECASE):
        raise UsageError(f"The mirror must be an address that starts with http:// or https://, not '{mirror}'.")
    return mirror or None


def fetch(url: str, path: Path, most_bytes: int, retry_at_start: bool = True) -> None:
    """Complete `path` from `url`. What has arrived stays there if this fails; pooch would throw it away.

    Without `retry_at_start`, a server that sends nothing is given up at once.
    """
    pauses, furthest = iter(PAUSES_S if retry_at_start else ()), _size(path)
    while True:
        try:
            return _try(url, path, most_bytes)
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            if _size(path) > furthest:
                pauses, furthest = iter(PAUSES_S), _size(path)
            if (pause := next(pauses, None)) is None:
                kept = " What has arrived is kept: repeat the command to continue." if furthest else ""
                raise HearaboutsError(f"Cannot download {url}: {_reason(error)}.{kept}") from error
            log.warning("%s: %s. Trying again.", path.name, _reason(error))
            time.sleep(pause)


def _try(url: str, path: Path, most_bytes: int) -> None:
    start = _size(path)
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={start}-"} if start else {})
    with requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT_S) as response:
        status = response.status_code
        if start and status == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # nothing is left to send
        if status == HTTPStatus.TOO_MANY_REQUESTS or status >= HTTPStatus.INTERNAL_SERVER_ERROR:
            response.raise_for_status()
        if status not in (HTTPStatus.OK, HTTPStatus.PARTIAL_CONTENT):
            raise HearaboutsError(f"Cannot download {url}: the server answers {status} {response.reason}.")
        if not response.headers.get("Content-Range", "").startswith(f"bytes {start}-"):
            start = 0  # the server ignores Range, and sends the whole file
        length = response.headers.get("Content-Length", "")
        progress = Progress("Downloading", start + int(length) if length.isdigit() else 0, start)
        with progress, errors_naming(path), path.open("ab" if start else "wb") as file:
            # Not decoded: some servers label a .tar.gz as a gzip encoding of the transfer.
            for chunk in response.raw.stream(_CHUNK, decode_content=False):
                file.write(chunk)
                progress.update(file.tell())
                if file.tell() > most_bytes:
                    file.truncate(0)
                    raise HearaboutsError(f"{url} is far larger than the published file, so it is not that file.")


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _reason(error: BaseException) -> str:
    """The innermost cause, as the outer ones describe the connection pool."""
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"the server answers {error.response.status_code} {error.response.reason}"
    if isinstance(error, urllib3.exceptions.ProtocolError):
        return "the connection broke"
    while cause := error.__cause__ or error.__context__:
        error = cause
    return getattr(error, "strerror", None) or str(error)
