"""Recording which audio and which groups a model has seen, and recognising them later."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from hearabouts.data.clips import Clip
from hearabouts.data.fingerprints import FINGERPRINT_DIGITS, Coverage, Excerpt
from hearabouts.data.fingerprints_format1 import Format1Prints, format1_prints
from hearabouts.data.sounds import Sound, coverage_of
from hearabouts.data.spans import Span
from hearabouts.errors import AudioError, some
from hearabouts.machine import cpu_count, map_ahead
from hearabouts.model.card import Seen
from hearabouts.progress import Progress, log
from hearabouts.storage import digest

_NO_PRINTS = Format1Prints([], "")


def record_seen(sounds: Sequence[Sound], selected_on_test: Sequence[Sound] = ()) -> Seen:
    """This reads no file, since the recordings may have been unplugged after they were decoded."""
    return Seen(
        clips=str(coverage_of(sounds)),
        groups=" ".join(sorted(_name_digests(*{sound.clip.group for sound in sounds}))),
        selected_on_test=str(coverage_of(selected_on_test)),
    )


class SeenIndex:
    """Tells which sounds a model has met. Lists of sounds keep their order."""

    def __init__(self, seen: Seen) -> None:
        self._seen = seen
        self._clips = Coverage.parse(seen.clips)
        self._groups = set(seen.groups.split())
        self._format_1: dict[Clip, Format1Prints] = {}

    def unseen(self, sounds: Sequence[Sound]) -> list[Sound]:
        """Those that share no audio with what the model learnt from."""
        return self._outside(self._clips, sounds)

    def not_selected_on(self, sounds: Sequence[Sound]) -> list[Sound]:
        """Those that share no audio with test clips on which its checkpoints were chosen."""
        if not self._seen.selected_on_test:
            return list(sounds)
        return self._outside(Coverage.parse(self._seen.selected_on_test), sounds)

    def unrelated(self, sounds: Sequence[Sound]) -> list[Sound]:
        """Those from no group and no recording that the model has seen."""
        self._read_format_1(sound.clip for sound in sounds)
        return [sound for sound in sounds if not self.is_related(sound.clip, sound.excerpts)]

    def is_related(self, clip: Clip, excerpts: Iterable[Excerpt]) -> bool:
        """A recorder's day counts as a group even if the clip's data alone has too few days to be grouped by."""
        self._read_format_1([clip])
        names = {*_name_digests(clip.group, clip.day), self._format_1.get(clip, _NO_PRINTS).file}
        return not self._groups.isdisjoint(names) or self._clips.shares_recording(self._excerpts(clip, excerpts))

    def seen_spans(self, whole: Clip, identities: Iterable[Excerpt]) -> list[Span]:
        """The seconds of a whole recording that the model learnt from."""
        self._read_format_1([whole])
        return [span for excerpt in self._excerpts(whole, identities) for span in self._clips.spans_in(excerpt)]

    def _outside(self, coverage: Coverage, sounds: Sequence[Sound]) -> list[Sound]:
        self._read_format_1(sound.clip for sound in sounds)
        return [sound for sound in sounds if not coverage.overlaps(self._excerpts(sound.clip, sound.excerpts))]

    def _excerpts(self, clip: Clip, own: Iterable[Excerpt]) -> list[Excerpt]:
        return [*own, *self._format_1.get(clip, _NO_PRINTS).excerpts]

    def _read_format_1(self, clips: Iterable[Clip]) -> None:
        """Compute the older fingerprints that are lacking. They need the recordings themselves."""
        if not self._seen.format_1:
            return
        by_file: dict[Path, list[Clip]] = defaultdict(list)
        for clip in dict.fromkeys(clip for clip in clips if clip not in self._format_1):
            by_file[clip.path].append(clip)
        unreadable = []
        with ThreadPoolExecutor(cpu_count()) as pool, Progress("Recognising clips", len(by_file)) as progress:
            found = map_ahead(pool, _prints_if_readable, by_file.values(), 4 * cpu_count())
            for (path, own), prints in zip(by_file.items(), found, strict=True):
                self._format_1 |= prints or dict.fromkeys(own, _NO_PRINTS)
                if not prints:
                    unreadable.append(path)
                progress.advance()
        if unreadable:
            log.warning("Could not read %s again, to check whether the model has seen them.", some(unreadable, 3))


def _prints_if_readable(clips: list[Clip]) -> dict[Clip, Format1Prints] | None:
    try:
        return format1_prints(clips)
    except (OSError, AudioError):
        return None


def _name_digests(*names: str) -> set[str]:
    """Each name as it is written and in lower case, so that `Park` and `park` match. A card holds no name itself."""
    return {digest(spelling)[:FINGERPRINT_DIGITS] for name in names if name for spelling in (name, name.casefold())}
