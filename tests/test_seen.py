"""Audio that a model has seen is recognised in any cut, and never counts towards a result."""

import shutil

import numpy as np
import pytest
import soundfile
from msgspec.structs import replace
from sounds import KINDS, RATE, sound, write, write_table
from stored_models import FROZEN, TINY, at_32_khz, edited

import hearabouts
from hearabouts.data.audio_cache import decode_clips
from hearabouts.data.clips import Clip
from hearabouts.data.fingerprints import source_comment
from hearabouts.data.formats.layouts import read_dataset
from hearabouts.evaluation.evaluate import SELECTED_ON_TEST
from hearabouts.evaluation.seen import SeenIndex, record_seen
from hearabouts.model.card import Seen
from hearabouts.model.folder import read_card, write_card
from hearabouts.storage import digest

HEAD = ("file", "label", "start", "end")


def sounds_in(data, rate=RATE):
    return decode_clips(read_dataset(data).clips, rate).sounds


def having_seen(seen, folder):
    write_card(replace(read_card(shutil.copytree(FROZEN, folder)), seen=seen), folder)
    return folder


def whole_files(root, seed, count, rate=RATE):
    for kind in KINDS:
        for number in range(count):
            write(root / kind / f"{number}.wav", sound(kind, seed=seed + number, rate=rate), rate, subtype="PCM_16")
    return root


def parts_of(root):
    """A table of 0.1 to 1.4 s of each file in class folders."""
    rows = [(path, path.parent.name, 0.1, 1.4) for path in sorted(root.glob("*/*.wav"))]
    return write_table(root.with_suffix(".csv"), [HEAD, *rows])


def test_parts_of_the_files_that_a_model_was_trained_on_are_seen(tmp_path):
    data = whole_files(tmp_path / "data", 1, 3)
    model = having_seen(record_seen(sounds_in(data)), tmp_path / "model")
    with pytest.raises(hearabouts.HearaboutsError, match="trained or selected on all 9 clips"):
        hearabouts.evaluate(model, parts_of(data), keep_seen_groups=True)
    write(data / "hum/new.wav", sound("hum", seed=77))
    result = hearabouts.evaluate(model, parts_of(data))
    assert (result.clips, result.left_out["seen"], result.optimistic) == (1, 9, True)


def test_recordings_that_training_clips_were_cut_from_are_seen(tmp_path):
    samples = np.concatenate([sound(kind, 2, seed=5) for kind in KINDS])
    walk, other = write(tmp_path / "walk.wav", samples), write(tmp_path / "other.wav", sound("hum", 2, seed=6))
    (recording,) = decode_clips([Clip(walk, "walk.wav", ())]).sounds
    with soundfile.SoundFile(tmp_path / "clip.wav", "w", RATE, 1) as file:
        file.comment = source_comment([source.part(0, 2) for source in recording.sources])
        file.write(samples[: 2 * RATE] / 2)  # other samples, so that only the comment can tell
    trained_on = decode_clips([Clip(tmp_path / "clip.wav", "clip.wav", ("chirp",))]).sounds
    model = having_seen(record_seen(trained_on), tmp_path / "model")

    whole = write_table(tmp_path / "whole.csv", [HEAD[:2], (walk, "chirp"), (other, "hum")])
    assert hearabouts.evaluate(model, whole).left_out["seen"] == 1
    rows = [(walk, "chirp", 0.5, 1.5), (walk, "hiss", 2, 4), (walk, "hum", 4, 6), (other, "hum", 0, 2)]
    parts = write_table(tmp_path / "parts.csv", [HEAD, *rows])
    strict, lenient = (hearabouts.evaluate(model, parts, keep_seen_groups=keep) for keep in (False, True))
    assert (strict.clips, strict.left_out["seen"], strict.left_out["seen_group"]) == (1, 1, 2)
    assert (lenient.clips, lenient.left_out["seen"], lenient.optimistic) == (3, 1, True)


def test_what_was_seen_is_recorded_without_the_recordings_and_found_at_another_rate(tmp_path):
    data = whole_files(tmp_path / "data", 1, 2)
    sounds, at_another_rate = sounds_in(parts_of(data)), sounds_in(data, 32_000)
    shutil.rmtree(data)
    index = SeenIndex(record_seen(sounds[:4], selected_on_test=sounds[5:]))
    assert index.unseen(at_another_rate) == index.unrelated(at_another_rate) == at_another_rate[4:]
    assert index.not_selected_on(at_another_rate) == at_another_rate[:5]


def test_test_clips_that_chose_the_checkpoints_are_scored_but_marked_optimistic(tmp_path):
    data = whole_files(tmp_path / "data", 1, 2)
    selected = hearabouts.evaluate(having_seen(record_seen([], sounds_in(data)), tmp_path / "a"), parts_of(data))
    assert selected.clips == 6 and selected.optimistic and SELECTED_ON_TEST.text in selected.caveats
    assert not hearabouts.evaluate(having_seen(Seen(), tmp_path / "b"), parts_of(data)).optimistic


def test_groups_and_recorders_days_match_in_any_letter_case(tmp_path):
    def made(number, **where):
        path = write(tmp_path / f"{number}.wav", sound("hum", seed=number))
        return decode_clips([Clip(path, path.name, ("hum",), **where)]).sounds[0]

    seen = record_seen([made(0, group="Park"), made(1, group="unit 2024-03-02")])
    new = [made(2, group="Park"), made(3, group="PARK"), made(4, day="unit 2024-03-02"), made(5, group="beach")]
    assert SeenIndex(seen).unrelated(new) == new[3:] and SeenIndex(seen).unseen(new) == new
    assert SeenIndex(Seen(groups=digest("Park")[:16])).unrelated(new[:1]) == []  # as format 1 wrote it


@pytest.fixture(scope="module")
def frozens_data(tmp_path_factory):
    return whole_files(tmp_path_factory.mktemp("frozen") / "data", 4400, 8, 44_100)


@pytest.mark.parametrize("kind", ["as stored", "at 32 kHz", "in an ensemble"])
def test_files_that_a_format_1_model_saw_stay_recognised_and_so_do_their_parts(frozens_data, tmp_path, kind):
    model = FROZEN
    if kind == "at 32 kHz":
        model = edited(FROZEN, tmp_path / "model", at_32_khz)
    elif kind == "in an ensemble":
        model = hearabouts.ensemble([FROZEN, having_seen(Seen(), tmp_path / "new")], tmp_path / "model")
    for data in (frozens_data, parts_of(frozens_data)):
        result = hearabouts.evaluate(model, data)
        assert (result.clips, result.left_out["seen"]) == (6, 18)


def test_spans_that_a_format_1_model_saw_stay_recognised_and_their_recordings_are_seen_groups(tmp_path):
    for number in range(10):
        samples = np.concatenate([sound(kind, 2, 4800 + number, 48_000) for kind in KINDS])
        write(tmp_path / f"{number}.wav", samples, 48_000, subtype="PCM_16")

    def left_out(margin_s):
        spans = [(kind, 2 * place + margin_s, 2 * place + 2 - margin_s) for place, kind in enumerate(KINDS)]
        rows = [(f"{number}.wav", *span) for number in range(10) for span in spans]
        found = hearabouts.evaluate(TINY, write_table(tmp_path / "spans.csv", [HEAD, *rows])).left_out
        return found["seen"], found["seen_group"]

    assert (left_out(0.25), left_out(0.5)) == ((24, 0), (0, 24))


def test_a_file_that_vanishes_before_the_format_1_check_is_named(frozens_data, tmp_path, caplog):
    sounds = sounds_in(shutil.copytree(frozens_data, tmp_path / "data"))
    index = SeenIndex(read_card(FROZEN).seen)
    new = SeenIndex(read_card(FROZEN).seen).unseen(sounds)
    new[0].clip.path.unlink()
    assert index.unseen(sounds) == new and len(new) == 6 and str(new[0].clip.path) in caplog.text


def test_a_model_trained_on_whole_files_has_seen_their_parts(frozen, data, tmp_path):
    rows = [(path, path.parts[-3], 0.1, 1.4) for path in sorted(data.glob("*/*/*.wav"))]
    result = hearabouts.evaluate(frozen, write_table(tmp_path / "parts.csv", [HEAD, *rows]))
    scored, held_back = ({each.clip.path for each in own.scored.sounds} for own in (result, frozen.evaluation))
    assert scored == held_back and result.left_out["seen"] == len(rows) - len(held_back)


def test_a_model_trained_on_the_clips_of_predict_has_seen_their_recordings(frozen_recipe, tmp_path, run):
    recordings = whole_files(tmp_path / "recordings", 900, 4, 44_100)
    assert run("predict", FROZEN, recordings, "--every", 1, "--clips", tmp_path / "clips")[0] == 0
    settings = ["members=two", "faster_forms=false", "test_share=0"]
    model = hearabouts.train(tmp_path / "clips", tmp_path / "model", frozen_recipe, settings=settings, report=False)
    for data in (recordings, parts_of(recordings)):
        with pytest.raises(hearabouts.HearaboutsError, match="trained or selected on all 12 clips"):
            hearabouts.evaluate(model, data)
