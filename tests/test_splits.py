from collections import Counter
from dataclasses import replace
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from hearabouts.data.cache import Sound
from hearabouts.data.clips import Clip, Dataset
from hearabouts.data.splits import BY_FILE, assign_folds, split_off_test, split_off_validation, unmeasured
from hearabouts.storage import digest

CLIPS = st.lists(
    st.tuples(st.sampled_from("abcd"), st.sampled_from(["", *"ghijklmnop"]), st.integers(0, 150)),
    min_size=1,
    max_size=60,
)


def sounds_of(rows, fold=lambda index: ""):
    return [
        Sound(Clip(Path(f"{i}.wav"), "", (label,), group, fold=fold(i)), Path(), digest(audio)[:16], 1, 1.0, False, 0.0)
        for i, (label, group, audio) in enumerate(rows)
    ]


def split_of(sounds, seed=0, test_fold=None):
    split = split_off_test(Dataset(Path(), "", [sound.clip for sound in sounds]), sounds, test_fold, 0.2, seed)
    split_off_validation(split, 0.1, seed)
    return split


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


def test_each_class_gives_its_share_and_a_split_by_file_is_marked():
    split = split_of(
        sounds_of([(label, "", (label, n)) for label, count in (("a", 100), ("b", 20)) for n in range(count)])
    )
    assert Counter(sound.clip.labels[0] for sound in split.test) == {"a": 20, "b": 4}
    assert (split.method, split.caveats) == ("held back by file", [BY_FILE])


def test_the_seed_changes_the_split():
    sounds = sounds_of([("a", "", n) for n in range(50)])
    assert keys(split_of(sounds, 0).test) != keys(split_of(sounds, 1).test)


def test_a_class_too_small_to_split_is_named():
    split = split_of(sounds_of([("rare", "g", 0), ("rare", "g", 1), *(("common", f"h{n}", n) for n in range(2, 12))]))
    assert "rare" in unmeasured(split)[0] and "common" not in unmeasured(split)[0]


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
