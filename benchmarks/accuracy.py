"""Accuracy on ESC-50. Usage: python benchmarks/accuracy.py [CASE...]"""

import json
import shutil

import numpy as np
import soundfile
import soxr
from common import HEARABOUTS, WORK, data, esc10, esc50, main, model, student, table, timed, tiny, trained

import hearabouts
from hearabouts.text import percent


def train(name, rows, recipe=None, **more):
    return hearabouts.train(
        table(f"{name}.csv", rows), WORK / name, recipe, test_fold=1, overwrite=True, report=False, **more
    )


def paper():
    print(hearabouts.evaluate(model("paper"), table("esc10.csv", esc10()), test_fold=1).describe(by_member=True))


def taught_paper():
    clips = table("esc10.csv", esc10())
    teacher = trained("quick-ten", clips)
    folder = trained("paper-taught", clips, "--recipe", "paper", "--minutes", 20, "--teacher", teacher)
    print(hearabouts.evaluate(folder, clips, test_fold=1).describe(by_member=True))


def cross_validate(source, *how, empty_caches=False):
    if empty_caches:
        shutil.rmtree(WORK / "cache", ignore_errors=True)
    run = timed(*HEARABOUTS, "crossval", source, *how, "--json")
    found = json.loads(run.out)
    low, high = found["accuracy_interval"]
    print(
        f"{' '.join(how) or 'default'}: {percent(found['accuracy'])} ({100 * low:.1f} to {100 * high:.1f}), "
        f"class mean {percent(found['macro_accuracy'])}, in {run.seconds:.0f} s and {run.peak_mb:.0f} MB"
    )
    print("  folds:", {name: percent(fold["accuracy"]) for name, fold in found["folds"].items()})
    print("  members:", {name: percent(member["accuracy"]) for name, member in found["members"].items()})
    print(f"  calibration error {found['calibration_error']:.3f}, log loss {found['log_loss']:.3f}", flush=True)


def crossval():
    cross_validate(data("esc50"), empty_caches=True)


def best():
    cross_validate(data("esc50"), "--recipe", "best", empty_caches=True)


def broad():
    cross_validate(data("esc50"), "--recipe", "broad")


def plain_efficientat():
    """As it is commonly used: a linear classifier on its usual embedding, at the audio's own level."""
    settings = ("options.layers=0", "options.gain=1", "normalise=false", "views=0")
    cross_validate(data("esc50"), *(f"--set={setting}" for setting in settings))


def scenes():
    for recipe in ("quick", "broad", "best"):
        cross_validate(data("tau-clips"), "--recipe", recipe)


def short_clips():
    """Unbalanced classes, and the loudest 0.05 to 4 s of each clip."""
    rng, rows = np.random.default_rng(0), []
    kept_fraction = {label: rng.uniform(0.2, 0.8) for label in sorted({row["category"] for row in esc50()})}
    (WORK / "short").mkdir(exist_ok=True)
    for row in esc50():
        if rng.random() < kept_fraction[row["category"]]:
            samples, rate = soundfile.read(row["path"])
            size = round(rate * (4 if rng.random() < 0.4 else np.exp(rng.uniform(np.log(0.05), np.log(4)))))
            energy = np.concatenate([[0], np.cumsum(samples**2)])
            start = int(np.argmax(energy[size:] - energy[:-size]))
            rows.append(row | {"path": WORK / "short" / f"{len(rows)}.wav"})
            soundfile.write(rows[-1]["path"], samples[start : start + size], rate, "FLOAT")
    print(f"{len(rows)} clips")
    for recipe in ("quick", "broad"):
        cross_validate(table("short.csv", rows), "--recipe", recipe)


def ten_classes():
    """Time from empty caches, time to retrain, and `unsure` on fold 1."""
    shutil.rmtree(cache := WORK / "empty-cache", ignore_errors=True)
    command = [*HEARABOUTS, "train", table("esc10.csv", esc10()), "-o", WORK / "ten", "--test-fold", 1, "--overwrite"]
    first, again = (timed(*command, HEARABOUTS_CACHE=str(cache)) for _ in range(2))
    print(f"{first.out}{first.seconds:.0f} s from empty caches, {again.seconds:.0f} s again, {first.peak_mb:.0f} MB")
    print(f"the folder takes {sum(path.stat().st_size for path in (WORK / 'ten').iterdir()) / 1e6:.1f} MB")
    ten = hearabouts.load(WORK / "ten")
    for name, own in (("its own classes", "True"), ("the other 40 classes", "False")):
        rows = ten.predict_files(row["path"] for row in esc50() if (row["fold"], row["esc10"]) == ("1", own))
        print(f"unsure, {name}: {percent(np.mean([row.status == 'unsure' for row in rows]))}")


def few_clips():
    """The first clips of each class in a seeded order. 32 is all that folds 2 to 5 have."""
    rows = esc10()
    pool = [rows[index] for index in np.random.default_rng(0).permutation(len(rows)) if rows[index]["fold"] != "1"]
    for count in (5, 10, 32):
        chosen = [
            row
            for label in {row["category"] for row in rows}
            for row in [r for r in pool if r["category"] == label][:count]
        ]
        fitted = train("few", [*chosen, *(row for row in rows if row["fold"] == "1")], settings={"faster_forms": False})
        print(f"{count} clips a class: {percent(fitted.evaluation.accuracy)} on fold 1", flush=True)


def microphones():
    """Fold 1 with each clip through one real microphone, taken in turn."""
    rows = [row for row in esc50() if row["fold"] == "1"]
    responses = []
    for path in sorted(data("microphones").glob("*.wav")):
        response, rate = soundfile.read(path, always_2d=True)
        responses.append(soxr.resample(response[:, 0], rate, 16_000))
    (WORK / "microphones").mkdir(exist_ok=True)
    played = []
    for number, row in enumerate(rows):
        samples, rate = soundfile.read(row["path"])
        samples, size = soxr.resample(samples, rate, 16_000), 1 << 18
        heard = np.fft.irfft(np.fft.rfft(samples, size) * np.fft.rfft(responses[number % len(responses)], size))[
            : len(samples)
        ]
        played.append(WORK / "microphones" / f"{number}.wav")
        soundfile.write(played[-1], heard * np.abs(samples).max() / np.abs(heard).max(), 16_000, "FLOAT")
    truth, clean = np.array([row["category"] for row in rows]), [row["path"] for row in rows]

    opened = hearabouts.load(model("quick"))
    for name, paths in (("as recorded", clean), (f"through {len(responses)} microphones", played)):
        print(f"{name}: {percent(np.mean(np.array([row.label for row in opened.predict_files(paths)]) == truth))}")


def pretraining():
    """Vgg12 at a quarter of its width, so that two cores can pretrain it in minutes."""
    network = {"members": "vgg12", "options.width": 0.25, "crop_s": 2, "max_window_s": 2, "faster_forms": False}
    network |= {"schedule": "cosine", "warmup_share": 0.05, "rate": 2e-3, "batch_size": 32}
    others = table(
        "others.csv", [row | {"fold": ""} for row in esc50() if row["fold"] != "1" and row["esc10"] != "True"]
    )
    parent = hearabouts.train(
        others, WORK / "others", "paper", settings=network | {"epochs": 20, "test_share": 0}, overwrite=True
    )
    taught = hearabouts.train(  # the tagger does not know these labels, so only the audio is used
        others,
        WORK / "taught",
        "paper",
        settings=network | {"epochs": 20, "test_share": 0},
        teacher=hearabouts.download("tagger", WORK),
        overwrite=True,
    )
    for name, start in (("random weights", None), ("pretrained on labels", parent), ("taught by the tagger", taught)):
        runs = [
            train("tuned", esc10(), "paper", settings=network | {"epochs": 8}, init=start, seed=seed)
            for seed in range(3)
        ]
        print(f"{name}: {', '.join(percent(run.evaluation.accuracy) for run in runs)} on fold 1", flush=True)


def distilled():
    _on_fold_1(tiny())


def distilled_from_quick():
    _on_fold_1(student("tiny-from-quick", "--teacher", model("quick")))


def undistilled():
    _on_fold_1(student("tiny-alone"))


def _on_fold_1(folder):
    """Whole clips, and single seconds: each clip's loudest, and every one that is not digital silence."""
    rows = [row for row in esc50() if row["fold"] == "1"]
    truth = np.array([row["category"] for row in rows])
    clips = [soxr.resample(*soundfile.read(row["path"], dtype="float32"), 16_000) for row in rows]
    seconds = np.stack([clip[:80_000].reshape(5, -1) for clip in clips])
    heard, loudest = np.abs(seconds).max(2) >= 1e-6, seconds.var(2).argmax(1)
    print(f"{folder.name}: {hearabouts.load(folder).card.members[0].epoch} epochs")
    for precision in ("int8", "float32"):
        opened = hearabouts.load(folder, precision, "onnxruntime")
        whole = hearabouts.evaluate(opened, data("esc50"), test_fold=1)
        right = np.array([[opened.predict(each, 16_000).label for each in clip] for clip in seconds]) == truth[:, None]
        print(
            f"  {opened.precisions}: {percent(whole.accuracy)}, log loss {whole.log_loss:.3f}; "
            f"the loudest second {percent(right[np.arange(len(rows)), loudest].mean())}; "
            f"any second {percent(np.mean((right & heard).sum(1) / heard.sum(1)))}"
        )


CASES = (
    *(crossval, best, broad, plain_efficientat, scenes, short_clips, ten_classes, few_clips, microphones),
    *(paper, taught_paper, pretraining, distilled, distilled_from_quick, undistilled),
)

if __name__ == "__main__":
    main({case.__name__: case for case in CASES}, __doc__)
