"""Stopping the work on a request whose client has gone."""

import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from anyio import from_thread
from fastapi import HTTPException, Request

T = TypeVar("T")

_CHECK_EVERY_S = 0.1  # each check is a round trip to the event loop, which a short request should not pay for


def while_connected(request: Request, items: Iterable[T]) -> Iterator[T]:
    """Pass items on until the client closes its connection. For routes that run in a thread."""
    checked_at = time.monotonic()
    for item in items:
        if time.monotonic() - checked_at > _CHECK_EVERY_S:
            if from_thread.run(request.is_disconnected):
                raise HTTPException(499, "The client has closed the connection.")
            checked_at = time.monotonic()
        yield item
