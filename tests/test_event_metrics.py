"""Event metrics: the matching, what is counted, the intervals, and `evaluate --events`."""

import html
import json
import shutil
from pathlib import Path

import msgspec
import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from label_files import lines, save
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching
from sounds import RATE, sound, write, write_table
from stored_models import edited

import hearabouts
from hearabouts.data.annotated import AnnotatedRecording, annotated_recordings
from hearabouts.data.audio_cache import decode_clips
from hearabouts.data.clips import Clip
from hearabouts.data.formats.layouts import read_dataset
from hearabouts.errors import HearaboutsError
from hearabouts.evaluation.event_metrics import JudgedRecording, event_metrics, tally
from hearabouts.evaluation.events import SWEPT_THRESHOLDS, evaluate_events
from hearabouts.evaluation.matching import MatchRule, match
from hearabouts.evaluation.outcomes import Annotation, Outcome, Reference, Verdict
from hearabouts.evaluation.seen import record_seen
from hearabouts.inference.events import Event
from hearabouts.model.results import Results
from hearabouts.schema import parse, to_plain

STORED = Path(__file__).parent / "stored/format-2"


def counts_of(outcomes):
    return tuple(sum(outcome.verdict is verdict for outcome in outcomes) for verdict in Verdict)


def judged(events, detections, iou=None, excluded=()):
    """The counts found, missed and false, for (start, end, label) rows."""
    reference = Reference([Annotation(label, (start, end)) for start, end, label in events], 1000, excluded)
    return counts_of(reference.judge([Event(None, *row, 0.9, -20) for row in detections], MatchRule(iou)))


@pytest.mark.parametrize(
    ("events", "detections", "iou", "expected"),
    [
        ([(0, 2, "a")], [(1.9, 3, "a")], None, (1, 0, 0)),
        ([(0, 2, "a")], [(2, 3, "a")], None, (0, 1, 1)),
        ([(0, 2, "a")], [(0, 2, "b")], None, (0, 1, 1)),
        ([(0.1, 2.2, "a")], [(0.1, 12.2, "a")], None, (1, 0, 0)),
        ([(0, 2, "a")], [(0, 12.1, "a")], None, (0, 1, 1)),
        ([(0, 9, "a")], [(0, 2, "a"), (5, 6, "a")], None, (1, 0, 1)),
        ([(0, 2, "a"), (3, 4, "a")], [(0, 4, "a")], None, (1, 1, 0)),
        ([(0, 2, "a"), (3, 4, "a")], [(1, 4, "a"), (0, 0.5, "a")], None, (2, 0, 0)),
        ([(0, 10, "a")], [(0, 3, "a")], 0.3, (1, 0, 0)),
        ([(0, 10, "a")], [(0, 2.9, "a")], 0.3, (0, 1, 1)),
        ([(0, 40, "a")], [(0, 60, "a")], 0.3, (1, 0, 0)),
    ],
)
def test_a_detection_is_right_by_the_documented_rule(events, detections, iou, expected):
    assert judged(events, detections, iou) == expected


ROWS = st.lists(st.tuples(st.integers(0, 40), st.integers(1, 20), st.sampled_from("ab")), max_size=14, unique=True)


@settings(max_examples=300)
@given(ROWS, ROWS, st.sampled_from([None, 0.3]))
def test_counts_are_those_of_scipys_maximum_matching_on_sets_of_seconds(events, detections, iou):
    def is_allowed(detection, event):
        ours, theirs = (set(range(start, start + length)) for start, length, _ in (detection, event))
        fits = len(ours) - len(theirs) <= 10 if iou is None else 10 * len(ours & theirs) >= 3 * len(ours | theirs)
        return detection[2] == event[2] and bool(ours & theirs) and fits

    allowed = np.array([[is_allowed(detection, event) for event in events] for detection in detections])
    found = int((maximum_bipartite_matching(csr_array(allowed)) >= 0).sum()) if allowed.size else 0
    as_spans = ([(start, start + length, label) for start, length, label in rows] for rows in (events, detections))
    assert judged(*as_spans, iou) == (found, len(events) - found, len(detections) - found)


def test_a_chain_of_thousands_of_overlaps_is_matched_in_full():
    events = [(2 * n, 2 * n + 1) for n in range(5000)]
    detections = [*((2 * n + 0.5, 2 * n + 2.5) for n in range(4999)), (0, 0.2)]
    assert len(match(detections, events, MatchRule())) == 5000


def test_excluded_audio_gives_neither_events_nor_false_alarms():
    events = [(12, 14, "a"), (19, 25, "a"), (40, 42, "a"), (60, 62, "a")]
    detections = [(15, 16, "a"), (24, 30, "a"), (21, 24, "b"), (41, 49, "a"), (49, 55, "a")]
    excluded = [(10, 20), (42, 50)]
    assert judged(events, detections, excluded=excluded) == (1, 1, 1)
    reference = Reference([Annotation(label, (start, end)) for start, end, label in events], 100, excluded)
    assert reference.counted == [(0, 10), (25, 42), (50, 100)]


def test_metrics_follow_from_the_counts_and_nothing_over_nothing_is_none():
    metrics = event_metrics(np.array([[5, 1, 0], [1, 1, 4]]), np.array([1.5, 0.5]))
    assert (metrics.precision, metrics.recall, metrics.f1, metrics.false_per_hour) == (0.6, 0.75, 12 / 18, 2)
    assert metrics.f1_interval[0] < metrics.f1 < metrics.f1_interval[1]
    nothing = event_metrics(np.array([[0, 3, 0], [0, 0, 0]]), np.ones(2))
    assert (nothing.precision, nothing.precision_interval, nothing.recall, nothing.f1) == (None, None, 0, 0)


def simulated_coverage(units, spread, trials, events_per_unit=13):
    """How often each interval holds the true value, and the mean width of F1's.

    Recall is 0.85, and there are 18 false alarms per hour. The higher `spread`, the more the units differ in both.
    """
    rng, hours = np.random.default_rng(units), np.full(units, 1 / 12)
    found, false = 0.85 * events_per_unit, 1.5
    truth = {
        "precision": found / (found + false),
        "recall": 0.85,
        "f1": 2 * found / (found + events_per_unit + false),
        "false_per_hour": 18,
    }
    held, widths = dict.fromkeys(truth, 0), []
    for _ in range(trials):
        events = rng.poisson(events_per_unit, units)
        hits = rng.binomial(events, rng.beta(8.5 / spread, 1.5 / spread, units))
        alarms = rng.poisson(rng.gamma(2 / spread, false * spread / 2, units))
        metrics = event_metrics(np.stack([hits, events - hits, alarms], 1), hours)
        for name, value in truth.items():
            low, high = getattr(metrics, f"{name}_interval")
            held[name] += low <= value <= high
        widths.append(metrics.f1_interval[1] - metrics.f1_interval[0])
    return {name: count / trials for name, count in held.items()}, np.mean(widths)


def test_six_short_recordings_give_intervals_that_hold_and_are_of_use():
    coverage, width = simulated_coverage(units=6, spread=1, trials=300)
    assert min(coverage.values()) > 0.92
    assert width < 0.25


def test_a_flawless_result_has_a_narrower_interval_than_one_with_a_miss():
    flawless, flawed = (event_metrics(np.array([[13, 0, 0]] * 5 + [[13 - n, n, 0]]), np.ones(6)) for n in (0, 1))
    assert flawed.recall_interval[0] < flawless.recall_interval[0] < flawless.recall_interval[1] == 1


@pytest.mark.parametrize(
    ("groups", "unit", "units"), [("aabcde", "group", 5), ("aaaaaa", "recording", 6), ("ab", "block", 10)]
)
def test_intervals_rest_on_the_largest_units_of_which_there_are_enough(groups, unit, units):
    outcomes = [Outcome(Verdict.FOUND, "dog", (start, start + 1), 0.9) for start in (10, 70, 230, 290, 350)]
    recordings = [
        JudgedRecording(AnnotatedRecording(Path(), "", 400, [], group), str(n), [(0, 100), (200, 400)], outcomes)
        for n, group in enumerate(groups)
    ]
    found = tally(recordings, ["dog"])
    assert (found.unit, len(found.hours)) == (unit, units)
    assert found.hours.sum() == pytest.approx(len(groups) / 12)
    assert found.counts[:, 0, Verdict.FOUND] == pytest.approx(60 * found.hours)


def record(path, sounds, events, seed=0):
    """A minute of digital silence with 4 s of each (start, kind), and a label track of (start, label) events."""
    samples = np.zeros(60 * RATE, np.float32)
    for start, kind in sounds:
        samples[start * RATE : (start + 4) * RATE] = sound(kind, 4, seed + start)
    save(path.with_suffix(".txt"), lines((start, start + 4, label) for start, label in events))
    return write(path, samples)


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    """The stored model, which here takes no sound for unfamiliar."""
    folder = tmp_path_factory.mktemp("events") / "model"
    return edited(STORED, folder, lambda card: card["ensemble"][0].update(familiarity_weights=[]))


@pytest.fixture
def site(tmp_path):
    """Two hums to find, one hum that is a hiss, and two false alarms, of which one is in a recording without events."""
    sounds = [(5, "hum"), (20, "hum"), (35, "hiss"), (50, "hum")]
    record(tmp_path / "site/a.wav", sounds, [(5, "Hum"), (20, "Hum"), (35, "Hum")])
    record(tmp_path / "site/b.wav", [(30, "hum")], [], seed=100)
    return tmp_path / "site"


def summary(events):
    return events.found, events.missed, events.false, round(3600 * events.hours, 1)


def having_seen(classifier, tmp_path, *clips):
    seen = record_seen(decode_clips(clips).sounds)
    return edited(classifier, tmp_path / "model", lambda card: card.update(seen=to_plain(seen)))


def as_detector(card):
    card.update(multi_label=True, is_detector=True)


def test_the_command_counts_what_detect_finds(classifier, site, run):
    status, out, _ = run("evaluate", classifier, site, "--events", "--json")
    events = json.loads(out)["events"]
    assert status == 0
    expected = {"found": 2, "missed": 1, "false": 2, "precision": 0.5, "false_per_hour": pytest.approx(60)}
    for metrics in (events, events["by_class"]["hum"]):
        assert {key: metrics[key] for key in expected} == expected
    assert list(events["by_class"]) == ["hum"]
    assert "of hiss (1)" in events["caveats"][0]
    model = hearabouts.load(classifier)
    assert sum(len(list(model.detect(path, only="hum"))) for path in site.glob("*.wav")) == 4


def test_plain_evaluate_adds_the_events_and_the_option_puts_them_first(classifier, site, run):
    plain, first = run("evaluate", classifier, site)[1], run("evaluate", classifier, site, "--events")[1]
    assert plain.index("Accuracy") < plain.index("Found 2 of 3, with 2 false alarms")
    assert first.index("Found 2 of 3, with 2 false alarms") < first.index("Accuracy")


def test_results_with_events_survive_a_card(classifier, site):
    results = hearabouts.evaluate(classifier, site).results()
    assert parse(Results, json.loads(msgspec.json.encode(results))).events == results.events


def test_only_threshold_and_iou_are_applied(classifier, site, run):
    options = ["--only", "hum", "--only", "hiss", "--threshold", "hiss=0.4", "--iou", "1"]
    events = json.loads(run("evaluate", classifier, site, "--json", *options)[1])["events"]
    assert (events["thresholds"]["hiss"], events["iou"], events["caveats"]) == (0.4, 1, [])
    assert events["by_class"]["hiss"]["false"] == 1
    assert events["by_class"]["hiss"]["recall"] is None
    with pytest.raises(HearaboutsError, match="at most 1, not 30"):
        hearabouts.evaluate(classifier, site, iou=30)


def test_the_sweep_gives_what_each_threshold_would(classifier, site):
    detections = hearabouts.evaluate(classifier, site).detections
    for index in (0, -1):
        events = hearabouts.evaluate(classifier, site, threshold=SWEPT_THRESHOLDS[index]).events
        assert detections.sweep[index, 0].tolist() == [events.found, events.missed, events.false]


def test_data_without_event_annotations_is_refused_only_with_the_option(classifier, tmp_path, run):
    write(tmp_path / "hum/a.wav", sound("hum", seed=12345))
    assert "events" not in json.loads(run("evaluate", classifier, tmp_path, "--json")[1])
    status, _, err = run("evaluate", classifier, tmp_path, "--events")
    assert status
    assert "is not annotated with events" in err


def test_labels_that_the_model_lacks_are_named_and_not_measured(classifier, site):
    save(site / "b.txt", lines([(10, 12, "owl"), (30, 34, "owl;hum")]))
    evaluation = hearabouts.evaluate(classifier, site)
    assert (evaluation.clips, summary(evaluation.events)) == (4, (3, 1, 1, 120))
    assert "no such class: owl" in str(evaluation)
    save(site / "a.txt", "")
    save(site / "b.txt", lines([(10, 12, "owl")]))
    with pytest.raises(HearaboutsError, match="none of the labels owl"):
        hearabouts.evaluate(classifier, site)


def test_an_event_within_another_has_only_its_own_label(classifier, tmp_path):
    record(tmp_path / "a.wav", [(5, "hum")], [])
    save(tmp_path / "a.txt", lines([(4, 12, "hum"), (6, 7, "chirp")]))
    by_class = hearabouts.evaluate(classifier, tmp_path).events.by_class
    assert {label: own.found + own.missed for label, own in by_class.items()} == {"chirp": 1, "hum": 1}


def test_all_of_a_detectors_classes_count_and_its_background_clips_are_scored(classifier, site, tmp_path):
    detector = edited(classifier, tmp_path / "detector", as_detector)
    evaluation = hearabouts.evaluate(detector, site)
    assert list(evaluation.events.by_class) == ["chirp", "hiss", "hum"]
    assert "No event is annotated as chirp, hiss" in str(evaluation)
    rows = [("site/a.wav", 5, 9, "hum", ""), *(("site/a.wav", n, n + 4, "(background)", "") for n in (6, 35))]
    review = write_table(tmp_path / "review.csv", [("file", "start_s", "end_s", "label", "decision"), *rows])
    assert [sound.clip.span for sound in hearabouts.evaluate(detector, review).scored.sounds] == [(5, 9), (35, 39)]


def test_seen_spans_are_not_counted_under_any_name(classifier, site, tmp_path):
    spans = [(5, 9), (45, 60)]  # an event, and background with a false alarm in it
    model = having_seen(classifier, tmp_path, *(Clip(site / "a.wav", "", (), span=span) for span in spans))
    soundfile.write(site / "copy.flac", soundfile.read(site / "a.wav", dtype="int16")[0], RATE)
    (site / "a.wav").unlink()
    (site / "a.txt").rename(site / "copy.txt")
    kept = hearabouts.evaluate(model, site, keep_seen_groups=True).events
    assert summary(kept) == (1, 1, 1, 120 - 19)
    assert kept.optimistic
    assert kept.left_out_hours["seen"] == pytest.approx(19 / 3600)
    strict = evaluate_events(hearabouts.load(model), annotated_recordings(read_dataset(site))).results
    assert summary(strict) == (0, 0, 1, 60)
    assert not strict.optimistic


@pytest.mark.parametrize("keep_seen_groups", [False, True])
def test_a_background_recording_without_events_is_recognised(classifier, site, tmp_path, keep_seen_groups):
    model = having_seen(classifier, tmp_path, Clip(Path(shutil.copy(site / "b.wav", tmp_path / "noise.wav")), "", ()))
    assert summary(hearabouts.evaluate(model, site, keep_seen_groups=keep_seen_groups).events) == (2, 1, 1, 60)


def test_an_event_that_was_cut_out_as_an_example_is_recognised(classifier, site, tmp_path):
    samples = soundfile.read(site / "a.wav", dtype="int16")[0]
    model = having_seen(
        classifier, tmp_path, Clip(write(tmp_path / "cut.wav", samples[5 * RATE : 9 * RATE]), "", ("hum",))
    )
    assert summary(hearabouts.evaluate(model, site, keep_seen_groups=True).events) == (1, 1, 2, 116)


def test_only_the_test_part_or_fold_is_counted(classifier, site, tmp_path):
    record(site / "c.wav", [(5, "hum"), (20, "hum")], [], seed=200)
    rows = [("a", 5, 1, "train"), ("a", 20, 1, "train"), ("c", 5, 2, "test"), ("c", 20, 3, "train")]
    table = write_table(
        tmp_path / "t.csv",
        [
            ("file", "start", "end", "label", "fold", "split"),
            *((f"site/{name}.wav", start, start + 4, "hum", *rest) for name, start, *rest in rows),
            ("site/b.wav", 0, 60, "(background)", 1, "test"),
        ],
    )
    assert summary(hearabouts.evaluate(classifier, table).events) == (1, 0, 1, 116)
    assert summary(hearabouts.evaluate(classifier, table, test_fold=1).events) == (2, 0, 2, 120)


def test_an_unreadable_recording_is_reported_and_the_rest_is_counted(classifier, site, run):
    (site / "b.wav").write_bytes(b"no audio")
    status, out, _ = run("evaluate", classifier, site, "--events", "--json")
    found = json.loads(out)
    assert (status, found["events"]["found"], found["events"]["false"]) == (1, 2, 1)
    [problem] = found["unreadable"]
    assert "b.wav" in problem


def test_only_the_events_are_written_to_the_cache(classifier, site, tmp_path, monkeypatch):
    monkeypatch.setenv("HEARABOUTS_CACHE", str(tmp_path / "cache"))
    hearabouts.evaluate(classifier, site, events=True)
    samples = sum(path.stat().st_size for path in (tmp_path / "cache/audio").iterdir()) / 4
    assert samples / hearabouts.load(classifier).sample_rate == pytest.approx(12, abs=0.1)


def test_the_report_has_a_curve_and_plays_false_alarms_and_misses(classifier, site, tmp_path, run):
    name = "<b>&"
    for path in list(site.glob("a.*")):
        path.rename(path.with_stem(name))
    assert run("evaluate", classifier, site, "--events", "--report", tmp_path / "report.html")[0] == 0
    text = (tmp_path / "report.html").read_text(encoding="utf-8")
    sections = {part.split('"')[0]: part for part in text.split('<section id="')[1:]}
    assert sections["precision-recall"].count('class="chosen"') == 1
    assert (sections["false-alarms"].count("<audio"), sections["misses"].count("<audio")) == (2, 1)
    assert f"{html.escape(name)}.wav, 35.0 to 39.0 s" in sections["misses"]
    assert str(tmp_path) not in text
