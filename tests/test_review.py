"""The search, the queue, the table and the estimates of a review."""

import csv
import shlex
from collections import Counter

import numpy as np
import pytest
import soundfile
from reviewing import decisive_detector
from sounds import RATE, write
from soundscape import EVENTS, assert_found, soundscape
from stored_models import FROZEN

import hearabouts
from hearabouts.audio.chunks import Sliding, read_chunks
from hearabouts.data import BACKGROUND
from hearabouts.data.formats.layouts import read_dataset
from hearabouts.errors import HearaboutsError, UsageError
from hearabouts.review import queue, sections, table
from hearabouts.review.bands import Bands
from hearabouts.review.candidates import Candidate
from hearabouts.review.decisions import Decision, DecisionIndex
from hearabouts.review.estimates import BandCounts, precision_at, suggest_threshold
from hearabouts.review.session import NotOffered, Review

NAME = "REC1_20240301_060000.wav"
HEADER = "file,start_s,end_s,label,decision,proposed\n"
BANDS = Bands({"hum": 0.8, "chirp": 0.8})


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return hearabouts.load(decisive_detector(tmp_path_factory.mktemp("review")))


@pytest.fixture
def labels(tmp_path):
    write(tmp_path / "site" / NAME, soundscape())
    return tmp_path / "labels.csv"


def searched(model, labels, **more):
    review = Review(model, [labels.parent / "site"], labels, **more)
    review.round.finished.wait()
    return review


def decide_next(review, label=...):
    candidate = review.upcoming()[0]
    review.decide(candidate.id, candidate.label if label is ... else label)
    return candidate


def confirm_all(review):
    decided = []
    while review.upcoming():
        decided.append(decide_next(review))
        review.round.finished.wait()
    return sorted(decided, key=lambda candidate: (candidate.path, candidate.span))


def rows_of(labels, delimiter=","):
    with labels.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, delimiter=delimiter))


def candidate_with(number, score, label="hum"):
    span = (10.0 * number, 10.0 * number + 2)
    return Candidate(str(number), "a.wav", label, score, BANDS.of(label, score), span, span, span)


@pytest.mark.parametrize("suffix", [".wav", ".flac", ".mp3"])
def test_sections_cover_a_recording_once_with_the_samples_of_a_whole_decode(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(sections, "_SECTION_S", 7)
    soundfile.write(path := tmp_path / f"a{suffix}", soundscape(rate=22_050), 22_050)
    whole = np.concatenate([chunk.samples for chunk in read_chunks(path, RATE)])
    reader = sections.SectionReader(RATE, Sliding(1, 0.5), 2, on_error=pytest.fail)
    found = sorted(reader.read([path]), key=lambda section: section.start_s)
    assert [section.start_s for section in found] == [0, 7, 14, 21, 28]
    assert [section.end_s for section in found] == [7, 14, 21, 28, len(whole) / RATE]
    for section in found:
        expected = whole[round(section.offset_s * RATE) : round((section.end_s + 2) * RATE)]
        np.testing.assert_allclose(section.samples[400:-400], expected[400:-400], atol=2e-3)


def test_recordings_take_turns_and_an_unreadable_one_is_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(sections, "_SECTION_S", 7)
    paths = [write(tmp_path / name, soundscape()) for name in ("a.wav", "b.wav", "c.ogg")]
    (tmp_path / "broken.wav").write_text("no sound")
    errors = []
    found = sections.SectionReader(RATE, Sliding(1, 0.5), 2, errors.append).read([*paths, tmp_path / "broken.wav"])
    order = [section.path for section in found]
    assert set(order[:3]) == set(paths) and len(order) == 15
    assert len(errors) == 1 and "broken.wav" in str(errors[0])


def test_the_sound_before_a_cut_is_searched(tmp_path, monkeypatch):
    monkeypatch.setattr(sections, "_SECTION_S", 7)
    soundfile.write(path := tmp_path / "a.flac", soundscape([], 70), RATE)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    errors = []
    found = sections.SectionReader(RATE, Sliding(1, 0.5), 2, errors.append).read([path])
    assert sorted(section.start_s for section in found) == [0, 7, 14, 21]
    assert len(errors) == 1 and "a.flac" in str(errors[0])


def test_candidates_over_the_threshold_are_the_events_of_detect_also_across_sections(model, labels, monkeypatch):
    monkeypatch.setattr(sections, "_SECTION_S", 7.5)
    with searched(model, labels) as review:
        samples, rate = review.excerpt((first := review.upcoming()[0]).id)
        found = confirm_all(review)
    for candidate, event in zip(found, model.detect(labels.parent / "site" / NAME), strict=True):
        assert (candidate.label, candidate.score) == (event.label, pytest.approx(event.score, abs=1e-4))
        assert candidate.span == pytest.approx((event.start_s, event.end_s), abs=0.5)
    assert first.excerpt == (first.span[0] - 1.5, first.span[1] + 1.5)
    original = soundscape()[round(first.excerpt[0] * rate) : round(first.excerpt[1] * rate)]
    assert np.corrcoef(samples, original)[0, 1] > 0.999


def test_a_doubtful_candidate_under_the_threshold_is_the_window_that_scored_best(model, labels):
    with searched(hearabouts.load(model.path.with_name("doubting")), labels) as review:
        doubtful = [each for each in confirm_all(review) if each.score < 0.6]
    assert ("hiss", (10, 11)) in [(each.label, each.span) for each in doubtful]


def test_a_classifier_can_be_reviewed_for_one_class_and_a_long_event_is_cut(labels):
    write(labels.parent / "site" / NAME, soundscape([("hum", 2, 22), ("chirp", 24, 28)]))
    with searched(hearabouts.load(FROZEN), labels, only=["HUM"]) as review:
        found = confirm_all(review)
    assert {each.label for each in found} == {"hum"}
    assert max(each.span[1] - each.span[0] for each in found) == pytest.approx(8)


def test_train_reads_each_kind_of_decision_from_any_folder(model, labels, monkeypatch):
    write(labels.parent / "site" / NAME, soundscape([*EVENTS, ("chirp", 32, 34)], 40))
    monkeypatch.chdir(labels.parent)
    with searched(model, type(labels)("labels.csv")) as review:
        decided = [decide_next(review, label) for label in (..., BACKGROUND, '=cmd "x", y', None)]
    monkeypatch.chdir("/")
    assert [row["decision"] for row in rows_of(labels)] == ["confirmed", "rejected", "relabelled", "skipped"]
    assert rows_of(labels)[2]["label"] == '\'=cmd "x", y'
    dataset = read_dataset(labels)
    clips = [(clip.path, clip.span, clip.labels, clip.group) for clip in dataset.clips]
    path, group = labels.parent / "site" / NAME, "rec1 2024-03-01"
    assert clips == [
        (path, decided[0].span, (decided[0].label,), group),
        (path, decided[2].span, ('=cmd "x", y',), group),
    ]
    assert [clip.span for clip in dataset.background] == [decided[1].span]


def test_a_second_run_goes_on_where_the_first_stopped_and_keeps_its_counts(model, labels):
    with searched(model, labels) as review:
        first = decide_next(review)
        counts = review.round.counts()
        with pytest.raises(HearaboutsError, match="Another run is writing"):
            searched(model, labels)
        with pytest.raises(NotOffered):
            review.decide(first.id, "hum")
    with searched(model, labels) as review:
        assert review.round.counts() == counts
        assert first not in confirm_all(review)
    assert_found(sorted(rows_of(labels), key=lambda row: float(row["start_s"])))
    assert sorted(path.name for path in labels.parent.iterdir()) == ["labels.csv", "site"]


def test_another_models_rows_decide_shifted_events_but_do_not_count_for_this_one(model, labels):
    labels.write_text(
        "file,start_s,end_s,label,decision,proposed,proposed_score,sampled,proposed_by\n"
        f"site/{NAME},7.5,9,hum,confirmed,hum,0.9,random,model-0\n"
        f"site/{NAME},13,16,(background),rejected,hiss,0.9,random,model-0\n"
    )
    with searched(model, labels) as review:
        assert [round(each.span[0]) for each in review.upcoming()] == [22]
        assert [sum(band.total for band in own) for own in review.round.counts().values()] == [1]


def test_a_second_class_on_a_confirmed_sound_is_still_asked_but_not_on_background():
    hum = candidate_with(1, 0.9)
    confirmed = Decision("a.wav", hum.span, "chirp", "chirp", 0.9, "ours", is_random=True)
    assert DecisionIndex([confirmed], "ours").deciding(hum) is None
    assert DecisionIndex([confirmed], "retrained").deciding(hum) == confirmed
    rejected = confirmed._replace(label=BACKGROUND, proposed="hiss")
    assert DecisionIndex([rejected], "ours").deciding(hum) == rejected
    assert DecisionIndex([rejected, confirmed], "ours").deciding(hum) is None


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252", "utf-16"])
def test_a_spreadsheets_layout_and_the_users_rows_survive(model, labels, encoding):
    with searched(model, labels) as review:
        decide_next(review)
        edited = (
            "label;note;decision;file;end_s;start_s\r\n"
            f'hüm;"two\nlines; =1";confirmed;site\\{NAME};8,0;5,0\r\n'
            "owl;'=not run;;elsewhere.wav;soon;\r\n"
        )
        labels.write_bytes(edited.encode(encoding))
        before = rows_of_text(edited)
        review.refresh()
        decide_next(review, "HÜM")
        decide_next(review)
        review.undo()
    rows = rows_of(labels, ";")
    assert [{key: row[key] for key in before[0]} for row in rows[:2]] == before
    assert len(rows) == 3 and (rows[2]["label"], rows[2]["file"]) == ("hüm", f"site/{NAME}")
    assert "," in rows[2]["start_s"] and labels.read_bytes().endswith(b"\r\n")


def rows_of_text(text):
    return list(csv.DictReader(text.splitlines(keepends=True), delimiter=";"))


def test_undo_offers_the_candidate_again_but_keeps_an_edited_row(model, labels):
    with searched(model, labels) as review:
        first, second = decide_next(review), decide_next(review, None)
        review.undo()
        assert review.upcoming()[0] == second and len(rows_of(labels)) == 1
        labels.write_text(labels.read_text().replace(f",{first.label},", ",owl,", 1))
        with pytest.raises(HearaboutsError, match="edited in the table"):
            review.undo()
    assert [row["label"] for row in rows_of(labels)] == ["owl"]


def test_decisions_that_an_older_copy_replaced_can_be_written_again(model, labels):
    with searched(model, labels) as review:
        decide_next(review)
        older = labels.read_text()
        second = decide_next(review)
        labels.write_text(f"{older}mine.wav,1,2,owl\n")
        review.refresh()
        assert [step.candidate for step in review.lost_steps()] == [second] and second in review.upcoming()
        review.settle_lost(restore=True)
        assert not review.lost_steps() and second not in review.upcoming()
    assert [row["label"] for row in rows_of(labels)][1:] == ["owl", second.label]


def test_a_save_during_the_write_survives(model, labels, monkeypatch):
    labels.write_text(HEADER)
    saves = [f"{HEADER}mine.wav,1,2,owl,,\n"]
    monkeypatch.setattr(table.shutil, "copymode", lambda *_: saves and labels.write_text(saves.pop()))
    with searched(model, labels) as review:
        decided = decide_next(review)
    assert [row["label"] for row in rows_of(labels)] == ["owl", decided.label]


def test_a_locked_table_loses_neither_its_rows_nor_the_candidate(model, labels, monkeypatch):
    def locked(*_):
        raise PermissionError(13, "Permission denied")

    with searched(model, labels) as review:
        decide_next(review)
        before, candidate = labels.read_bytes(), review.upcoming()[0]
        with monkeypatch.context() as patch, pytest.raises(HearaboutsError, match="close it and try again"):
            patch.setattr(type(labels), "replace", locked)
            decide_next(review)
        assert labels.read_bytes() == before and decide_next(review) == candidate


@pytest.mark.parametrize(
    "content", [b"file,label\na.wav,dog\n", b"Dear all,\n", b"\0\1\2" * 99, f'{HEADER}"a.wav,1,2\nb.wav,1,2\n'.encode()]
)
def test_a_file_that_is_no_table_of_decisions_is_left_alone(model, labels, content):
    labels.write_bytes(content)
    with pytest.raises(HearaboutsError, match=r"labels\.csv"):
        searched(model, labels)
    assert labels.read_bytes() == content


@pytest.mark.parametrize("label", ["", " ", "a;b", "[a]", "(silent)", "a\x1b", "a" * 101])
def test_a_label_that_train_would_misread_is_refused(model, labels, label):
    with searched(model, labels) as review, pytest.raises(UsageError, match="label"):
        decide_next(review, label)
    assert not labels.exists()


def test_the_training_command_names_a_new_folder_and_keeps_the_recipe_and_window(model, labels):
    (examples := labels.parent / "Bob's $examples").mkdir()
    model.path.with_name("finder-reviewed-1").mkdir()
    with searched(model, labels, data=[examples], background=[labels.parent / "site"]) as review:
        command = str(review.training_command())
    assert shlex.split(command) == [
        *("hearabouts", "train", str(examples), str(labels), "--background", str(labels.parent / "site")),
        *("--init", str(model.path), "--set", "min_window_s=1", "--set", "max_window_s=1", "--set", "crop_s=1"),
        *("-o", f"{model.path}-reviewed-2"),
    ]


def test_a_cancelled_training_leaves_the_model_and_no_folder(model, labels):
    pytest.importorskip("torch")
    with searched(model, labels) as review:
        with pytest.raises(HearaboutsError, match="nothing to learn"):
            review.retrain()
        decide_next(review)
        review.retrain()
        review.cancel_retraining()
        review.retraining.join()
        assert review.retraining.status == "cancelled" and review.round.model is model
    assert not list(model.path.parent.glob(f"{review.retraining.command.output.name}*"))


def test_the_queue_holds_a_bounded_fair_sample_and_begins_with_doubtful_candidates_of_each_class(monkeypatch):
    monkeypatch.setattr(queue, "MOST_HELD", 400)
    waiting = queue.Queue(10, DecisionIndex([], "ours"))
    for number in range(4000):
        score = (0.05, 0.7, 0.85, 0.97, 0.999)[number % 5]
        waiting.add(candidate_with(number, score, ("hum", "chirp")[number % 2]), np.ones(5, np.float32))
    held = [number for number in range(4000) if str(number) in waiting.excerpts]
    assert len(held) == 400 and np.mean(held) == pytest.approx(2000, abs=150)
    assert list(waiting.open_counts().values()) == [400] * 10
    first = [(each.label, each.score) for each in waiting.upcoming({})]
    assert sorted(first) == [("chirp", 0.7), ("chirp", 0.85), ("hum", 0.7), ("hum", 0.85)]
    decisions, drawn = [], Counter()
    for _ in range(30):
        each = waiting.upcoming(drawn)[0]
        decisions.append(Decision(each.path, each.span, "", each.label, each.score, "ours", is_random=True))
        drawn[each.band] += 1
        waiting.follow(DecisionIndex(decisions, "ours"))
    assert len(drawn) == 10
    waiting.excerpts.close()


def test_candidates_beyond_the_held_sample_are_searched_for_again(model, labels, monkeypatch):
    monkeypatch.setattr(queue, "MOST_HELD", 1)
    with searched(model, labels) as review:
        for _ in EVENTS:
            assert len(confirm_all(review)) == 1
            review.round.finished.wait()
    assert_found(sorted(rows_of(labels), key=lambda row: float(row["start_s"])))


def test_precision_weighs_bands_by_their_candidates_and_its_interval_holds_the_truth():
    rng = np.random.default_rng(0)
    bands = [band for band in BANDS.by_label["hum"] if band.low >= 0.8]
    populations = [rng.random(size) < right for size, right in ((900, 0.3), (200, 0.7), (100, 0.95))]
    truth = np.concatenate(populations).mean()
    estimates = []
    for _ in range(200):
        samples = [rng.choice(population, 12, replace=False) for population in populations]
        triples = zip(bands, samples, populations, strict=True)
        counts = [BandCounts(band, 12, int(own.sum()), unknown=len(whole) - 12) for band, own, whole in triples]
        estimates.append(precision_at(0.8, counts))
    assert np.mean([each.value for each in estimates]) == pytest.approx(truth, abs=0.02)
    assert 0.9 <= np.mean([each.low <= truth <= each.high for each in estimates]) < 1


def test_a_threshold_is_suggested_only_once_every_band_is_sampled():
    bands = BANDS.by_label["hum"]
    counts = [BandCounts(band, 5, 5 if band.low > 0.8 else 0, unknown=50) for band in bands]
    suggested = suggest_threshold(0.8, counts)
    assert (suggested.threshold, suggested.value) == (0.947, 1)
    assert suggest_threshold(0.8, [BandCounts(bands[0], unknown=9), *counts[1:]]) is None
    assert precision_at(0.8, [*counts[:-1], BandCounts(bands[-1], unknown=9)]) is None
