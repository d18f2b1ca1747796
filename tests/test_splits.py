from collections import Counter
from dataclasses import replace
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st
from sounds import KINDS, sound, write, write_table

import hearabouts
from hearabouts.data.audio_cache import decode_clips
from hearabouts.data.clips import Clip, Dataset
from hearabouts.data.formats.layouts import read_dataset
from hearabouts.data.groups import assign_folds
from hearabouts.data.sounds import Sound
from hearabouts.data.splits import BY_FILE, split_off_test, split_off_validation, untested_classes
from hearabouts.storage import digest

CLIPS = st.lists(
    st.tuples(st.sampled_from("abcd"), st.sampled_from(["", *"ghijklmnop"]), st.integers(0, 150)),
    min_size=1,
    max_size=60,
)


def sounds_of(rows, fold=lambda index: ""):
    return [
        Sound(Clip(Path(f"{i}.wav"), "", (label,), group, fold=fold(i)), Path(), 16_000, 1, digest(audio)[:16])
        for i, (label, group, audio) in enumerate(rows)
    ]


def split_of(sounds, seed=0, test_fold=None):
    split = split_off_test(Dataset(Path(), "", [sound.clip for sound in sounds]), sounds, test_fold, 0.2, seed)
    return split_off_validation(split, 0.1, seed)


def keys(sounds):
    return {key for sound in sounds for key in (sound.fingerprint, sound.clip.group) if key}


@given(CLIPS, st.integers(0, 99))
def test_no_group_or_audio_is_on_two_sides_and_every_class_trains(rows, seed):
    split = split_of(sounds_of(rows), seed)
    train, validation, test = map(keys, (split.train, split.validation, split.test))
    assert not (train & validation or train & test or validation & test)
    assert len(split.train + split.validation + split.test) == len(rows)
    assert {sound.clip.labels[0] for sound in split.train} == {row[0] for row in rows}


@given(CLIPS, st.integers(0, 99))
def test_no_group_or_audio_is_in_two_folds(rows, seed):
    sounds = sounds_of(rows)
    folds = assign_folds(sounds, 3, seed)
    counts = Counter(
        key for fold in range(3) for key in keys(s for s, f in zip(sounds, folds, strict=True) if f == fold)
    )
    assert set(counts.values()) == {1}


def test_each_class_gives_its_fraction_and_a_split_by_file_is_marked():
    split = split_of(
        sounds_of([(label, "", (label, n)) for label, count in (("a", 100), ("b", 20)) for n in range(count)])
    )
    assert Counter(sound.clip.labels[0] for sound in split.test) == {"a": 20, "b": 4}
    assert (split.method.text, split.caveats) == ("held back by file", (BY_FILE,))


def test_the_seed_changes_the_split():
    sounds = sounds_of([("a", "", n) for n in range(50)])
    assert keys(split_of(sounds, 0).test) != keys(split_of(sounds, 1).test)


def test_a_class_too_small_to_split_is_named():
    split = split_of(sounds_of([("rare", "g", 0), ("rare", "g", 1), *(("common", f"h{n}", n) for n in range(2, 12))]))
    (caveat,) = untested_classes(split)
    assert "rare" in caveat.text and "common" not in caveat.text


def test_the_datas_test_part_is_not_trained_on_when_a_fold_is_tested():
    sounds = sounds_of([("a", "", n) for n in range(10)], lambda index: str(index % 2))
    sounds[0] = replace(sounds[0], clip=replace(sounds[0].clip, part="test", fold=""))
    split = split_of(sounds, test_fold=1)
    assert len(split.test) == 5 and len(split.train + split.validation) == 4


def test_a_copy_of_a_test_clip_is_not_trained_on():
    split = split_of(
        sounds_of([("a", "", n % 9) for n in range(10)], lambda index: "1" if index == 0 else "2"), test_fold=1
    )
    assert len(split.test) == 1 and len(split.train + split.validation) == 8
    assert not keys(split.test) & keys(split.train + split.validation)


def test_identical_recordings_with_shifted_labels_are_one_group(tmp_path):
    for number in range(6):
        for folder, shift in (("first", 0), ("copy", 0.2)):
            path = write(tmp_path / folder / f"{folder}{number}.wav", sound("hiss", 3, number))
            path.with_suffix(".txt").write_text(f"{shift}\t{1 + shift}\towl\n{1.5 + shift}\t{2.5 + shift}\tfox\n")
    sounds = decode_clips(read_dataset(tmp_path).clips).sounds
    for seed in range(10):
        split = split_of(sounds, seed)
        sides = [{each.clip.path.stem[-1] for each in side} for side in (split.train, split.validation, split.test)]
        assert all(sides) and sum(map(len, sides)) == 6
    assert hearabouts.inspect(tmp_path).groups == 6


def test_time_columns_do_not_make_groups_of_ungrouped_clips(tmp_path):
    rows = [
        (write(tmp_path / f"{kind}{n}.wav", sound(kind, seed=n)), kind, 0.1, 1.2) for kind in KINDS for n in range(5)
    ]
    table = write_table(tmp_path / "t.csv", [("file", "label", "start", "end"), *rows])
    assert split_of(decode_clips(read_dataset(table).clips).sounds).caveats == (BY_FILE,)
    assert BY_FILE.text in hearabouts.inspect(table).problems
