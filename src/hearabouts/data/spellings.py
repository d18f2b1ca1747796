"""Labels and recording devices that differ only in letter case or spacing are the same."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

from hearabouts.data.clips import Clip, Dataset
from hearabouts.errors import HearaboutsError, some
from hearabouts.text import label_key

MAX_CLASSES = 20_000


def unify_spellings(dataset: Dataset) -> Dataset:
    """Write each label and device in its commonest spelling."""
    labels, label_notes = _choose((label for clip in dataset.clips for label in clip.labels), "labels", "class")
    devices, device_notes = _choose((clip.device for clip in dataset.all_clips), "devices", "device")
    if (classes := len(set(labels.values()))) > MAX_CLASSES:
        raise HearaboutsError(
            f"{dataset.name} has {classes:,} classes, more than the limit of {MAX_CLASSES:,}. "
            "Is the label column the right one?"
        )
    if all(written == chosen for written, chosen in (*labels.items(), *devices.items())):
        return dataset

    def respelt(clip: Clip) -> Clip:
        own = tuple(dict.fromkeys(labels[label] for label in clip.labels))
        return replace(clip, labels=own, device=devices[clip.device])

    return dataset.with_each_clip(respelt).with_notes(*label_notes, *device_notes)


def _choose(texts: Iterable[str], plural: str, kind: str) -> tuple[dict[str, str], list[str]]:
    """The spelling to use for each text, and a note on each that has several."""
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for text, count in Counter(texts).items():
        spellings[label_key(text)][text] = count
    chosen: dict[str, str] = {}
    notes = []
    for counts in spellings.values():
        best = " ".join(max(counts, key=lambda text: (counts[text], text == text.strip(), text)).split())
        chosen |= dict.fromkeys(counts, best)
        if len(counts) > 1:
            notes.append(f"The {plural} {some(map(repr, sorted(counts)))} are taken as one {kind}, '{best}'.")
    return chosen, notes
