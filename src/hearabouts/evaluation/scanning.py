"""One pass over each annotated recording, which gives its detections at many thresholds and its fingerprints."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from hearabouts.audio.decode import Block, native_blocks
from hearabouts.data.annotated import AnnotatedRecording
from hearabouts.data.audio_cache import channel_of
from hearabouts.data.fingerprints import AudioHash, Excerpt, identities_of
from hearabouts.errors import AudioError
from hearabouts.inference.events import Event, EventTracker
from hearabouts.inference.model import Model
from hearabouts.inference.recording import Recording
from hearabouts.inference.segments import OnError
from hearabouts.progress import Progress, log


class Scan(NamedTuple):
    recording: AnnotatedRecording
    identities: list[Excerpt]  # with its audio's fingerprint first
    seconds: float
    detections: list[list[Event]]  # for each set of thresholds


def scan(
    model: Model,
    recordings: Sequence[AnnotatedRecording],
    threshold_sets: Sequence[Mapping[str, float]],
    on_error: OnError,
) -> Iterator[Scan]:
    """Detect as `detect` does. A recording that cannot be read to its end goes to `on_error`, and gives nothing."""
    readers = {str(recording.path): _Reader(recording) for recording in recordings}
    streams = (
        Recording.from_blocks(reader.blocks(), name, model.sample_rate, model.sliding)
        for name, reader in readers.items()
    )
    with Progress("Detecting", sum(recording.seconds for recording in recordings)) as progress:
        for name, windows in itertools.groupby(model.scan(streams, on_error), lambda window: window.recording.name):
            trackers = [EventTracker(model.labels, own, model.sliding.hop_s) for own in threshold_sets]
            detections: list[list[Event]] = [[] for _ in trackers]
            for window in windows:
                for tracker, own in zip(trackers, detections, strict=True):
                    own += tracker.push(window)
                progress.advance(model.sliding.hop_s)
            for tracker, own in zip(trackers, detections, strict=True):
                own += tracker.finish(window)
            reader = readers[name or ""]
            if reader.identities:
                yield Scan(reader.recording, reader.identities, window.end_s, detections)


class _Reader:
    """Decodes a recording. Its identities are known once the last block has been taken."""

    def __init__(self, recording: AnnotatedRecording) -> None:
        self.recording = recording
        self.identities: list[Excerpt] = []

    def blocks(self) -> Iterator[Block]:
        path, whole, audio_hash = self.recording.path, self.recording.clip(), AudioHash()
        for block in native_blocks(path, note=self._note):
            yield channel_of(whole, audio_hash.add(block))
        try:
            self.identities = identities_of(path, audio_hash.fingerprint)
        except OSError as error:
            raise AudioError(f"{path}: {error.strerror}") from error

    def _note(self, remark: str) -> None:
        if not self.recording.events:  # otherwise it comes up when their clips are decoded
            log.warning("%s: %s", self.recording.path, remark)
