"""Finding the candidates: a model's events, and the doubtful ones under its thresholds."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from hearabouts.audio import Samples
from hearabouts.audio.chunks import SlidingSegmenter, cut
from hearabouts.data.spans import Span
from hearabouts.errors import AudioError
from hearabouts.inference.events import Event, ScoredWindow, find_events
from hearabouts.inference.model import Model
from hearabouts.inference.recording import Recording
from hearabouts.review.bands import Band, Bands
from hearabouts.review.sections import Section, SectionReader
from hearabouts.storage import digest

_LONGEST_S = 8.0  # of a longer event, this much around its peak is played and labelled
_CONTEXT_S = 1.5
LONGEST_EXCERPT_S = _LONGEST_S + 2 * _CONTEXT_S


@dataclass(frozen=True)
class Candidate:
    id: str
    path: Path
    label: str
    score: float
    band: Band
    span: Span  # what a decision labels
    event: Span  # all of the event, which may be longer
    excerpt: Span  # what is played


@dataclass(frozen=True, kw_only=True)
class _SectionRecording(Recording):
    section: Section


def find_candidates(
    model: Model, paths: Sequence[Path], bands: Bands, on_error: Callable[[AudioError], None]
) -> Iterator[tuple[Section, list[Candidate]]]:
    margin_s = (LONGEST_EXCERPT_S + model.sliding.window_s) / 2
    sections = SectionReader(model.sample_rate, model.sliding, margin_s, on_error).read(paths)
    levels = bands.levels()
    for _, own in itertools.groupby(model.scan(_recordings(model, sections)), lambda window: id(window.recording)):
        windows = list(own)
        recording = windows[0].recording
        assert isinstance(recording, _SectionRecording)
        events = _events_at(levels, windows, model)
        candidates = (_candidate(event, windows, recording.section, model, bands) for event in events)
        yield recording.section, [candidate for candidate in candidates if candidate]


def excerpt_of(candidate: Candidate, section: Section, rate: int) -> Samples:
    start, end = (max(0, round((seconds - section.offset_s) * rate)) for seconds in candidate.excerpt)
    return section.samples[start:end]


def _recordings(model: Model, sections: Iterable[Section]) -> Iterator[Recording]:
    for section in sections:
        blocks = [(section.samples[:, None], model.sample_rate)]
        yield _SectionRecording(None, cut(blocks, SlidingSegmenter(model.sample_rate, model.sliding)), section=section)


def _events_at(levels: Sequence[dict[str, float]], windows: Sequence[ScoredWindow], model: Model) -> list[Event]:
    """Each event as the highest level finds it. A lower one would join it with its surroundings."""
    found: dict[str, list[Event]] = defaultdict(list)
    for thresholds in levels:
        for event in find_events(windows, model.labels, thresholds, model.sliding.hop_s):
            if not any(other.start_s < event.end_s and event.start_s < other.end_s for other in found[event.label]):
                found[event.label].append(event)
    return [event for events in found.values() for event in events]


def _candidate(
    event: Event, windows: Sequence[ScoredWindow], section: Section, model: Model, bands: Bands
) -> Candidate | None:
    """None if the event's peak lies in a margin, and so belongs to another section."""
    column = model.card.labels.index(event.label)
    touching = (window for window in windows if window.start_s < event.end_s and event.start_s < window.end_s)
    best = max(touching, key=lambda window: window.scores[column], default=None)
    if best is None:
        return None
    offset_s = section.offset_s
    peak_s = round(offset_s + (best.start_s + best.end_s) / 2, 6)
    first_s, last_s = _extent(event, best, bands.thresholds[event.label])
    whole = round(offset_s + first_s, 2), round(offset_s + last_s, 2)
    if not section.start_s <= peak_s < section.end_s or whole[0] >= whole[1]:
        return None
    start_s = round(max(whole[0], min(peak_s - _LONGEST_S / 2, whole[1] - _LONGEST_S)), 2)
    end_s = round(min(whole[1], start_s + _LONGEST_S), 2)
    excerpt = max(offset_s, start_s - _CONTEXT_S), min(offset_s + windows[-1].end_s, end_s + _CONTEXT_S)
    score = math.floor(event.score * 1e4) / 1e4  # as the table holds it, and never rounded up into the next band
    name = digest(model.identity, section.path, start_s, event.label)
    band = bands.of(event.label, score)
    return Candidate(name, section.path, event.label, score, band, (start_s, end_s), whole, excerpt)


def _extent(event: Event, best: ScoredWindow, threshold: float) -> Span:
    """It holds the best window, and so the sound that was scored. Under the threshold, boundaries are mostly noise."""
    if event.score < threshold:
        return best.start_s, best.end_s
    return min(event.start_s, best.start_s), max(event.end_s, best.end_s)
