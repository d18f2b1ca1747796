"""One data set from several sources."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hearabouts.data.clips import PARTS, Clip, Dataset, Omission, labels_of
from hearabouts.errors import some
from hearabouts.text import counted


def join(datasets: Sequence[Dataset]) -> Dataset:
    """Labels, groups and folds of one name are the same in all sources, and each source keeps its own split."""
    if len(datasets) == 1:
        return datasets[0]
    datasets = _split_by_names(datasets)
    joined = stack(datasets[0].source, datasets).with_notes(*_notes_on_splits(datasets))
    return replace(joined, further_sources=tuple(dataset.source for dataset in datasets[1:]))


def stack(source: Path, datasets: Sequence[Dataset]) -> Dataset:
    """All the clips, without those that an earlier one of the data sets has too."""
    clips: list[Clip] = []
    omissions = [omission for dataset in datasets for omission in dataset.omissions]
    earlier: set[object] = set()
    for dataset in datasets:
        keys = [_identity(clip) for clip in dataset.clips]
        for clip, key in zip(dataset.clips, keys, strict=True):
            if key in earlier:
                omissions.append(Omission("clip", "it is listed twice", str(clip)))
            else:
                clips.append(clip)
        earlier.update(keys)
    return Dataset(
        source=source,
        layout=" + ".join(dict.fromkeys(dataset.layout for dataset in datasets)),
        clips=clips,
        multi_label=any(dataset.multi_label for dataset in datasets),
        notes=[note for dataset in datasets for note in dataset.notes],
        vocabulary=[label for dataset in datasets for label in dataset.vocabulary],
        label_files=[path for dataset in datasets for path in dataset.label_files],
        omissions=omissions,
        columns=[use for dataset in datasets for use in dataset.columns],
        background=[clip for dataset in datasets for clip in dataset.background],
        eventless=[clip for dataset in datasets for clip in dataset.eventless],
        partial_sources=[path for dataset in datasets for path in dataset.partial_sources],
    )


def with_whole_vocabulary(dataset: Dataset) -> Dataset:
    """Put the labels that only other sources have after the vocabulary of those that list one."""
    if not dataset.vocabulary:
        return dataset
    return replace(dataset, vocabulary=list(dict.fromkeys([*dataset.vocabulary, *labels_of(dataset.clips)])))


def _identity(clip: Clip) -> object:
    return os.path.abspath(clip.path), clip.span, clip.channel, clip.labels, clip.part  # noqa: PTH100


def _split_by_names(datasets: Sequence[Dataset]) -> Sequence[Dataset]:
    """Sources such as train.csv and test.csv are a split, as folders of those names are."""
    parts = [PARTS.get(dataset.source.stem.casefold(), "") for dataset in datasets]
    has_train = "train" in parts or any(clip.part == "train" for dataset in datasets for clip in dataset.clips)
    if not has_train or not set(parts) - {"", "train"}:
        return datasets
    named = []
    for dataset, part in zip(datasets, parts, strict=True):
        if part and not any(clip.part for clip in dataset.clips):
            dataset = dataset.as_part(part).with_notes(f"By its name, {dataset.source} is the {part} part.")
        named.append(dataset)
    return named


def _notes_on_splits(datasets: Sequence[Dataset]) -> list[str]:
    notes = []
    sources_of = Counter(group for dataset in datasets for group in {clip.group for clip in dataset.clips} if group)
    if shared := sorted(group for group, sources in sources_of.items() if sources > 1):
        notes.append(
            f"Several sources have {counted(len(shared), 'group')} of the same name ({some(shared)}). "
            "One name is one group, which stays on one side of a split that is held back."
        )
    tested = [dataset.source for dataset in datasets if dataset.has_test_part]
    folded = [dataset.source for dataset in datasets if dataset.has_folds]
    if len(folded) > 1:
        notes.append(f"Folds of the same name in {some(folded)} are one fold.")
    for kind, sources in (("a test part", tested), ("folds", folded)):
        others = [dataset.source for dataset in datasets if dataset.source not in (*tested, *folded)]
        if sources and others:
            notes.append(f"The test clips come from {some(sources)}, with {kind}. None come from {some(others)}.")
    return notes
