"""Detection on soundscapes with known events. Usage: python benchmarks/detection.py [CASE...]"""

import csv
import logging
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import soundfile
import soxr
from common import HEARABOUTS, WORK, data, main, timed
from speed import report, two_hours

import hearabouts
from hearabouts.text import percent

logging.getLogger("hearabouts").setLevel(logging.ERROR)  # every run would repeat the same notes

DEFAULT = "dog,chainsaw,rooster,crying_baby,car_horn"
# ESC-50's other 45 classes in a random order. The last 20 were used for tuning, and these 25 were not.
OTHERS = (
    "brushing_teeth,sheep,cat,engine,hand_saw",
    "rain,cow,breathing,glass_breaking,fireworks",
    "frog,keyboard_typing,washing_machine,coughing,can_opening",
    "thunderstorm,door_wood_knock,pig,footsteps,laughing",
    "clock_alarm,siren,water_drops,drinking_sipping,airplane",
)


def soundscapes(targets=DEFAULT, seed=0):
    folder = WORK / "soundscapes" / f"{targets.split(',')[0]}-{seed}"
    if not folder.exists():
        timed(sys.executable, data("..") / "soundscapes.py", folder, "--targets", targets, "--seed", seed)
    return folder


def first_examples(folder, count):
    for own in (folder / "examples").iterdir():
        (folder / f"examples-{count}" / own.name).mkdir(parents=True, exist_ok=True)
        for path in sorted(own.iterdir())[:count]:
            shutil.copy(path, folder / f"examples-{count}" / own.name)
    return folder / f"examples-{count}"


def detector(folder, name="detector", examples=None, **more):
    source = examples or folder / "examples"
    return hearabouts.train(source, folder / name, background=[folder / "site"], overwrite=True, report=False, **more)


def true_events(path):
    rows = csv.reader(path.with_suffix(".txt").read_text().splitlines(), delimiter="\t")
    return [(float(start), float(end), label) for start, end, label in rows]


def measured(name, model, folder):
    events = hearabouts.evaluate(model, folder / "test", events=True).events
    print(
        f"{name}: F1 {events.f1:.3f}, precision {events.precision:.3f}, recall {events.recall:.3f}, "
        f"{events.found} found, {events.missed} missed, {events.false} false",
        flush=True,
    )
    return events


def seconds_error(model, folder):
    """The mean over the classes of how far `--summary` is from the true seconds."""
    timed(*HEARABOUTS, "detect", model.path, folder / "test", "--summary", folder / "summary.csv", "--overwrite")
    with (folder / "summary.csv").open() as file:
        found = {row["label"]: float(row["seconds"]) for row in csv.DictReader(file) if row["period"] == "total"}
    truth = dict.fromkeys(model.labels, 0.0)
    for path in (folder / "test").glob("*.wav"):
        for start, end, label in true_events(path):
            truth[label] += end - start
    return np.mean([abs(found[label] / seconds - 1) for label, seconds in truth.items()])


def with_background():
    for seed in range(3):
        folder = soundscapes(seed=seed)
        model = detector(folder)
        measured(f"seed {seed}", model, folder)
        strict = hearabouts.evaluate(model, folder / "test", events=True, iou=0.3).events
        print(f"  by DCASE's rule {strict.f1:.3f}; seconds are off by {percent(seconds_error(model, folder))}")


def other_targets():
    scores, errors = [], []
    for seed, targets in enumerate(OTHERS, 1):
        folder = soundscapes(targets, seed)
        model = detector(folder)
        scores.append(measured(targets, model, folder).f1)
        errors.append(seconds_error(model, folder))
    print(f"mean F1 {np.mean(scores):.3f}, worst {min(scores):.3f}; seconds are off by {percent(np.mean(errors))}")


def without_background():
    for seed, targets in enumerate((DEFAULT, *OTHERS)):
        folder = soundscapes(targets, seed)
        model = hearabouts.train(folder / "examples", folder / "classifier", overwrite=True, report=False)
        measured(targets, model, folder)
        eventless, found = [], []
        for path in sorted((folder / "test").glob("*.wav")):
            rows, events = list(model.timeline(path, 5)), true_events(path)
            during = [[row for row in rows if row.start_s < end and row.end_s > start] for start, end, _ in events]
            for own, (*_, label) in zip(during, events, strict=True):
                found.append(any(row.status == "ok" and row.label == label for row in own))
            eventless += [row.status == "ok" for row in rows if not any(row in own for own in during)]
        print(f"  ok: {percent(np.mean(eventless))} of the time without events, {percent(np.mean(found))} of events")


def few_examples():
    folder = soundscapes()
    for count in (1, 3, 8):
        measured(f"{count} a class", detector(folder, "few", first_examples(folder, count)), folder)
    measured("8 a class and annotated/", detector(folder, "few", [folder / "examples", folder / "annotated"]), folder)


def distilled():
    folder, minutes = soundscapes(), float(os.environ.get("MINUTES", 5))
    student = detector(folder, "tiny", recipe="tiny", teacher=detector(folder), minutes=minutes)
    measured(f"tiny after {minutes:g} minutes", student, folder)


def speed():
    """Whole processes. The long recordings are the test's, repeated at 48 kHz."""
    folder = soundscapes()
    shutil.rmtree(cache := WORK / "empty-cache", ignore_errors=True)
    for name, more in (("detector", ["--background", folder / "site"]), ("classifier", [])):
        command = [*HEARABOUTS, "train", folder / "examples", *more, "-o", folder / name, "--overwrite"]
        run = timed(*command, HEARABOUTS_CACHE=str(cache / name))
        print(f"training the {name} from empty caches: {run.seconds:.1f} s, {run.peak_mb:.0f} MB")
    half_hour = np.concatenate([soundfile.read(path, dtype="float32")[0] for path in folder.glob("test/*.wav")])
    half_hour = soxr.resample(half_hour, 16_000, 48_000)
    for hours, names in ((1, ("detector", "classifier")), (10, ("detector",))):
        with soundfile.SoundFile(WORK / "long.wav", "w", 48_000, 1, "PCM_16", format="RF64") as file:
            for _ in range(2 * hours):
                file.write(half_hour)
        for name in names:
            run = timed(*HEARABOUTS, "detect", folder / name, WORK / "long.wav", "--format", "csv")
            print(f"{name}, {hours} h: {3600 * hours / run.seconds:.0f} times real time, {run.peak_mb:.0f} MB")
    (WORK / "long.wav").unlink()


def against_efficientat():
    """Two hours of 48 kHz WAV in 12 files. The rival only scores the same windows, and is timed once it is loaded."""
    model, folder = detector(soundscapes()), two_hours()
    rival = [sys.executable, Path(__file__).with_name("rival_efficientat.py"), folder, *model.sliding]
    seconds = {"EfficientAT": [], "ours": []}
    for _ in range(3):
        seconds["EfficientAT"].append(float(timed(*rival).out))
        seconds["ours"].append(timed(*HEARABOUTS, "detect", model.path, folder, "--format", "csv").seconds)
    report(seconds, ["EfficientAT"])


def stream():
    """Blocks of a tenth of a second, against the whole file."""
    folder = soundscapes()
    model, delays, is_same = detector(folder), [], True
    for path in sorted((folder / "test").glob("*.wav")):
        samples, rate = soundfile.read(path, dtype="float32")
        live, streamed = model.stream(rate), []
        for start in range(0, len(samples), rate // 10):
            for event in live.push(samples[start : start + rate // 10]):
                delays.append(start / rate + 0.1 - event.end_s)
                streamed.append(event)
        streamed += live.finish()
        both = [[(each.start_s, each.end_s, each.label) for each in own] for own in (streamed, model.detect(path))]
        is_same &= both[0] == both[1]
    print(f"the same events as the files: {is_same}; each came at most {max(delays):.2f} s of audio after its end")


CASES = (
    with_background,
    other_targets,
    without_background,
    few_examples,
    distilled,
    speed,
    against_efficientat,
    stream,
)

if __name__ == "__main__":
    main({case.__name__: case for case in CASES}, __doc__)
