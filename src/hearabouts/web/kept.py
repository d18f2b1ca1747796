"""Uploads that outlast their request, so that the page can ask for another segment length without a new upload."""

import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from fastapi import HTTPException, UploadFile

from hearabouts.web.guard import Limits
from hearabouts.web.uploads import Upload, received

_MOST_UPLOADS = 32
_MOST_LARGEST_UPLOADS = 4  # all uploads together may take as much disk as this many of the largest allowed


@dataclass
class KeptUpload:
    upload: Upload
    size_bytes: int
    folder: ExitStack  # closing it deletes the file
    used_at: float = field(default_factory=time.monotonic)
    readers: int = 0
    is_deleted: bool = False  # if so, the last reader removes the file
    done_s: float = 0.0  # how far its analysis has come

    def note_progress(self, done_s: float) -> None:
        self.done_s = done_s


class KeptUploads:
    """An upload stays until it is deleted, lies unused for too long, or has to make room for newer ones."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._lock = threading.RLock()
        self._kept: dict[str, KeptUpload] = {}

    def add(self, file: UploadFile) -> str:
        """Gives the upload's id. It cannot be guessed, so only the client that sent the file can use it."""
        folder = ExitStack()
        upload = folder.enter_context(received(file, self._limits.max_seconds))
        upload_id = secrets.token_urlsafe(16)
        with self._lock:
            self._kept[upload_id] = KeptUpload(upload, upload.path.stat().st_size, folder)
            while self._is_too_full():
                self.delete(min(self._kept, key=lambda each: self._kept[each].used_at))
        return upload_id

    @contextmanager
    def reading(self, upload_id: str) -> Iterator[KeptUpload]:
        """The upload, whose file stays at least until exit."""
        with self._lock:
            if upload_id not in self._kept:
                raise HTTPException(404, "The server does not have this upload any more. Send it again.")
            kept = self._kept[upload_id]
            kept.readers += 1
        try:
            yield kept
        finally:
            with self._lock:
                kept.readers -= 1
                kept.used_at = time.monotonic()
                if kept.is_deleted and not kept.readers:
                    kept.folder.close()

    def delete(self, upload_id: str) -> None:
        with self._lock:
            if kept := self._kept.pop(upload_id, None):
                kept.is_deleted = True
                if not kept.readers:
                    kept.folder.close()

    def delete_unused(self, for_s: float) -> None:
        with self._lock:
            for upload_id, kept in list(self._kept.items()):
                if not kept.readers and time.monotonic() - kept.used_at >= for_s:
                    self.delete(upload_id)

    def _is_too_full(self) -> bool:
        size_bytes = sum(kept.size_bytes for kept in self._kept.values())
        return len(self._kept) > _MOST_UPLOADS or size_bytes > _MOST_LARGEST_UPLOADS * self._limits.max_bytes
