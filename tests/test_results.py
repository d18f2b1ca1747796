"""Results as objects, text, tables of clips and reports."""

import csv
import json
import os
import sys
from dataclasses import replace

import numpy as np
import pytest
from msgspec import structs
from sounds import KINDS, sound, write, write_table
from stored_models import ENSEMBLE, FROZEN, TINY, edited

import hearabouts
from hearabouts.data.splits import BY_FILE, OFFICIAL, Caveat
from hearabouts.evaluation.results import measure
from hearabouts.evaluation.summary import summary
from hearabouts.model.card import ClipCounts
from hearabouts.model.folder import read_card
from hearabouts.report import write_report


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Twelve clips, of which three have no device. The last has a wrong label."""
    root = tmp_path_factory.mktemp("results")
    rows = [
        (write(root / f"{kind}{number}.wav", sound(kind, seed=number)), kind, device)
        for kind in KINDS
        for number, device in enumerate(["a", "a", "b", ""])
    ]
    rows[-1] = (rows[-1][0], "hiss", "")
    return write_table(root / "clips.csv", [("file", "label", "device"), *rows])


@pytest.fixture(scope="module")
def result(table):
    return hearabouts.evaluate(ENSEMBLE, table)


def first_cells(text):
    return [line.split("  ")[0] for line in text.splitlines()]


def test_the_json_has_the_documented_keys_and_a_cards_results_hold_no_path(result, table):
    plain = json.loads(json.dumps(result.to_dict()))
    assert plain.keys() == {
        *("clips", "accuracy", "macro_accuracy", "log_loss", "calibration_error"),
        *("accuracy_interval", "macro_accuracy_interval", "log_loss_interval", "members", "by_class", "by_device"),
        *("split", "split_kind", "optimistic", "caveats", "unheard_devices", "left_out", "unreadable"),
    }
    assert plain["accuracy"] == pytest.approx(11 / 12) and table.parent.name not in repr(result.results())


def test_only_a_typed_caveat_makes_a_result_optimistic(result):
    named = Caveat("Not measured, for lack of clips: optimistic.")
    assert [measure(result.scored, OFFICIAL, [each]).optimistic for each in (named, BY_FILE)] == [False, True]


def test_clips_without_a_device_have_a_row_and_are_not_an_unheard_device(result):
    found = measure(result.scored, OFFICIAL, [], trained_devices=["a"])
    assert {name: row.clips for name, row in found.by_device.items()} == {"a": 6, "b": 3, "": 3}
    assert found.unheard_devices == ["b"] and {"a", "b (unheard)", "(no device)"} <= set(first_cells(str(found)))


def test_folds_get_their_mean_and_deviation(result):
    whole = result.scored
    folds = {
        name: replace(whole, sounds=whole.sounds[rows], scores=whole.scores[rows], members={})
        for name, rows in (("1", slice(8)), ("2", slice(8, None)))
    }
    found = measure(whole, OFFICIAL, [], folds=folds)
    assert (found.to_dict()["accuracy_mean"], found.to_dict()["accuracy_std"]) == pytest.approx((0.875, 0.25 / 2**0.5))
    assert "Mean of the folds 87.5 %, standard deviation 17.7." in str(found)


def test_members_are_shown_on_request_and_a_single_one_takes_one_line(result, table):
    assert "member" not in first_cells(str(result))
    assert {"member", "1-cold", "2-tiny", "ensemble"} <= set(first_cells(result.describe(by_member=True)))
    single = first_cells(hearabouts.evaluate(FROZEN, table).describe(by_member=True))
    assert "cold" in single and "ensemble" not in single


def test_the_summary_of_a_search_shows_the_papers_two_tables(result):
    card = read_card(TINY)
    (member,) = card.members
    two = structs.replace(card.ensemble[0], members=[member, structs.replace(member, name="other")])
    card = structs.replace(card, ensemble=[two], recipe=card.recipe | {"checkpoints": "combination"})

    def text(**accuracies):
        tables = {name: structs.replace(result.results(), accuracy=value) for name, value in accuracies.items()}
        return summary(structs.replace(card, training=structs.replace(card.training, **tables)))

    def ensemble_rows(text):
        return [line.split()[2] for line in text.splitlines() if line.startswith("ensemble")]

    differing = text(test=0.71, each_best=0.62, best_combination=0.73)
    assert ensemble_rows(differing) == ["62.0", "73.0"] and differing.count("scored by torch in float32") == 2
    assert "Accuracy 71.0 %" in differing
    assert ensemble_rows(text(test=0.71)) == ["71.0", "71.0"] and "torch" not in text(test=0.71)
    assert ensemble_rows(text(test=0.71, each_best=0.62)) == ["62.0", "71.0"]


def test_the_summary_of_one_member_has_no_table_and_suggests_a_refit_only_for_few_clips():
    card = read_card(TINY)
    assert "member" not in first_cells(summary(card)) and "tiny (epoch 30)" in summary(card, by_member=True)
    assert "--refit" in summary(card)
    for change in ({"refit": True}, {"clips": ClipCounts(train=200, test=50)}):
        assert "--refit" not in summary(structs.replace(card, training=structs.replace(card.training, **change)))


@pytest.mark.parametrize(
    ("labelled", "expected"), [(0, "tagger on 15 unlabelled"), (30, "tagger, also on 15 unlabelled")]
)
def test_the_summary_says_what_a_student_was_taught_on(labelled, expected):
    card = read_card(TINY)
    training = structs.replace(card.training, teacher="tagger", clips=ClipCounts(train=labelled, unlabelled=15))
    assert expected in summary(structs.replace(card, training=training))


@pytest.mark.parametrize("write_to", [lambda result, *a, **k: result.write_clips(*a, **k), write_report])
def test_outputs_replace_their_own_kind_but_no_input_and_no_foreign_file(
    result, table, tmp_path, monkeypatch, write_to
):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    write_to(result, "~/out")
    write_to(result, "~/out")
    (tmp_path / "out").write_text("mine")
    with pytest.raises(hearabouts.HearaboutsError, match="--overwrite"):
        write_to(result, tmp_path / "out")
    with pytest.raises(hearabouts.HearaboutsError, match="one of the inputs"):
        write_to(result, table, overwrite=True)
    assert (tmp_path / "out").read_text() == "mine"
    write_to(result, tmp_path / "out", overwrite=True)
    assert "hum3.wav" in (tmp_path / "out").read_text(encoding="utf-8")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such name")
def test_file_names_that_are_not_utf_8_reach_the_table_of_clips_and_the_report(tmp_path):
    for label in ("hum", "hiss"):
        write(tmp_path / "data" / label / "a.wav", sound("hum", seed=len(label))).rename(
            tmp_path / "data" / label / os.fsdecode(b"caf\xe9.wav")
        )
    result = hearabouts.evaluate(FROZEN, tmp_path / "data")
    result.write_clips(tmp_path / "clips.csv")
    write_report(result, tmp_path / "report.html")
    rows = list(csv.DictReader((tmp_path / "clips.csv").read_text().splitlines()))
    assert [(row["label"], row["predicted"], row["correct"]) for row in rows] == [
        ("hiss", "hum", "0"),
        ("hum", "hum", "1"),
    ]
    assert r"caf\udce9.wav" in rows[0]["file"] and r"caf\udce9.wav" in (tmp_path / "report.html").read_text()


def test_a_model_at_a_rate_that_mp3_lacks_gets_its_report(table, tmp_path):
    def at_20_khz(card):
        card["sample_rate"] = 20_000
        card["ensemble"][0]["members"][0] |= {"min_window_s": 0.8, "max_window_s": 0.8}

    result = hearabouts.evaluate(edited(FROZEN, tmp_path / "model", at_20_khz), table)
    assert np.unique([sound.sample_rate for sound in result.scored.sounds]) == [20_000]
    write_report(result, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "up to 10 kHz" in page and "data:audio/mpeg" in page
