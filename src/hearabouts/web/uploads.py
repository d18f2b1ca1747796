"""From an upload to a recording, within the limit of length."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from fastapi import HTTPException, Request, UploadFile

from hearabouts.audio.chunks import Segments
from hearabouts.audio.clock import read_stamp
from hearabouts.audio.decode import Block, native_blocks, stated_seconds
from hearabouts.inference.recording import Recording
from hearabouts.web.client import while_connected

_VALUES_A_SECOND = 8 * 48_000  # denser audio uses the limit up sooner, since it costs that much more to decode


@dataclass(frozen=True)
class Upload:
    path: Path
    name: str  # the client's name for it, which is only ever shown
    seconds: float  # as its header states
    max_seconds: float

    def recording(self, sample_rate: int, segments: Segments, request: Request) -> Recording:
        """Reading it fails once the client of `request` has gone."""
        blocks = while_connected(request, self._limited(native_blocks(self.path, self.name)))
        return Recording.from_blocks(blocks, self.name, sample_rate, segments, read_stamp(self.path, self.name))

    def check_length(self, seconds: float) -> None:
        if seconds > self.max_seconds:
            raise HTTPException(413, f"The recording is longer than the limit of {self.max_seconds / 60:g} minutes.")

    def _limited(self, blocks: Iterable[Block]) -> Iterator[Block]:
        seconds = 0.0
        for block, rate in blocks:
            seconds += max(len(block) / rate, block.size / _VALUES_A_SECOND)
            self.check_length(seconds)
            yield block, rate


@contextmanager
def received(file: UploadFile, max_seconds: float) -> Iterator[Upload]:
    """The upload in a private temporary folder, which is deleted on exit."""
    with tempfile.TemporaryDirectory(prefix="hearabouts-", ignore_cleanup_errors=True) as folder:
        path = Path(folder) / "upload"
        with path.open("wb") as out:
            shutil.copyfileobj(file.file, out, 1 << 20)
        upload = Upload(path, (file.filename or "upload")[:255], stated_seconds(path), max_seconds)
        upload.check_length(upload.seconds)
        yield upload
