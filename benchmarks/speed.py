"""Hearabouts and its rivals, in turn, as whole processes. Usage: python benchmarks/speed.py [CASE...]

A ratio is the rival's time over ours: the median, then the range over the rounds. ROUNDS=N repeats the long cases.
"""

import os
import shutil
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import soundfile
from common import HEARABOUTS, WORK, data, esc10, esc50, main, model, table, timed, tiny

ROUNDS = int(os.environ.get("ROUNDS", 3))
PAPER, BROAD, EFFICIENTAT = (
    [sys.executable, Path(__file__).with_name(f"rival_{name}.py")] for name in ("paper", "broad", "efficientat")
)
BASE = ["--engine", "onnxruntime"]
API = [
    sys.executable,
    "-c",
    "import sys, hearabouts\nfor row in hearabouts.load(sys.argv[1]).predict_files(sys.argv[2]): print(row.label)",
]


def report(seconds, rivals, peaks=None, unit="s"):
    for name, own in seconds.items():
        line = f"  {name:22} {statistics.median(own):8.2f} {unit}" + (f" {peaks[name]:6.0f} MB" if peaks else "")
        for rival in () if name in rivals else rivals:
            ratios = [theirs / ours for theirs, ours in zip(seconds[rival], own, strict=True)]
            spread = f" ({min(ratios):.2f} to {max(ratios):.2f})" if ratios[1:] else ""
            line += f"   {statistics.median(ratios):.2f}x{spread} {rival}"
        print(line, flush=True)


def compare(title, rivals, ours, rounds=ROUNDS, cold=False):
    """`cold` empties our caches before each of our runs."""
    runs = {name: [] for name in rivals | ours}
    for _ in range(rounds):
        for name, command in (rivals | ours).items():
            shutil.rmtree(empty := WORK / "empty-cache", ignore_errors=True)
            runs[name].append(timed(*command, **({"HEARABOUTS_CACHE": str(empty)} if cold else {})))
    print(f"{title}, {rounds} round{'s' * (rounds > 1)}")
    report(
        {name: [r.seconds for r in own] for name, own in runs.items()},
        rivals,
        {name: max(r.peak_mb for r in own) for name, own in runs.items()},
    )


def recording(seconds):
    """Real sound as a recorder would store it: 48 kHz, 16 bits, without digital silence."""
    import soxr
    from rival_audio import load

    path = WORK / f"recording-{seconds}.wav"
    if not path.exists():
        sound = np.resize(np.concatenate([load(row["path"]) for row in esc50()[: seconds + 9]]), seconds * 16_000)
        soundfile.write(path, np.clip(0.5 * soxr.resample(sound, 16_000, 48_000), -1, 1), 48_000)
    return path


def predict_paper(title, path, rounds):
    folder = model("paper")
    timed(*HEARABOUTS, "predict", folder, recording(10))  # OpenVINO compiles a model once, and caches that
    ours = {
        "predict": [*HEARABOUTS, "predict", folder, path, *BASE],
        "predict, fast": [*HEARABOUTS, "predict", folder, path],
    }
    rivals = {"eager PyTorch": [*PAPER, "eager", folder, path], "plain ONNX Runtime": [*PAPER, "onnx", folder, path]}
    compare(title, rivals, ours | {"Python API, fast": [*API, folder, path]}, rounds)


def predict_broad(title, path, rounds, all_ways=True):
    folder = model("broad")
    timed(*HEARABOUTS, "predict", folder, recording(10))
    if not (WORK / "rival" / "head").exists():
        timed(*BROAD, "train", table("some.csv", esc10()[::10]), WORK / "rival")
    ours = {
        "predict, fast": [*HEARABOUTS, "predict", folder, path],
        "embed, fast": [*HEARABOUTS, "embed", folder, path, "-o", WORK / "e.npz", "--overwrite"],
    }
    if all_ways:
        ours |= {"predict": [*HEARABOUTS, "predict", folder, path, *BASE], "Python API, fast": [*API, folder, path]}
    # The script's classifier takes no measurable time, so its `predict` stands for its `embed` too.
    compare(title, {"transformers": [*BROAD, "predict", WORK / "rival", path]}, ours, rounds)


def two_hours():
    """Twelve files of ten minutes, so that the rival has a file for each core."""
    (folder := WORK / "two-hours").mkdir(exist_ok=True)
    for number in range(12):
        if not (folder / f"{number}.wav").exists():
            shutil.copy(recording(600), folder / f"{number}.wav")
    return folder


def short_clips():
    """ESC-50 as it is published: 2,000 WAV files of 5 s at 44.1 kHz."""
    import soxr

    (folder := WORK / "short-clips").mkdir(exist_ok=True)
    for row in esc50():
        if not (path := folder / f"{row['path'].stem}.wav").exists():
            soundfile.write(path, np.clip(soxr.resample(*soundfile.read(row["path"]), 44_100), -1, 1), 44_100)
    return folder


def predict_quick(title, folder, hours, *options):
    """Our whole process against the rival once it is loaded. `broad` runs once."""
    quick = [*HEARABOUTS, "predict", model("quick"), folder, *options]
    timed(*HEARABOUTS, "predict", model("quick"), recording(10))
    seconds = {"EfficientAT, loaded": [], "predict, fast": [], "predict": []}
    for _ in range(ROUNDS):
        seconds["EfficientAT, loaded"].append(float(timed(*EFFICIENTAT, folder).out))
        seconds["predict, fast"].append(timed(*quick).seconds)
        seconds["predict"].append(timed(*quick, *BASE).seconds)
    print(f"{title}, {ROUNDS} rounds")
    report(seconds, ["EfficientAT, loaded"])
    print("  times real time:", {name: round(3600 * hours / statistics.median(own)) for name, own in seconds.items()})
    timed(*HEARABOUTS, "predict", model("broad"), recording(10))
    broad = timed(*HEARABOUTS, "predict", model("broad"), folder, *options).seconds
    print(f"  broad, fast: {broad:.0f} s, {broad / statistics.median(seconds['predict, fast']):.0f}x quick's time")


def evaluate():
    folder, rows = model("paper"), [row for row in esc10() if row["fold"] == "1"]
    shutil.rmtree(clips := WORK / "fold1", ignore_errors=True)
    clips.mkdir()
    for row in rows:
        (clips / row["filename"]).symlink_to(row["path"])
    command = [*HEARABOUTS, "evaluate", folder, table("fold1.csv", rows)]
    compare(
        "evaluate, 80 clips, empty caches",
        {"eager PyTorch": [*PAPER, "eager", folder, clips]},
        {"evaluate": command + BASE},
        cold=True,
    )


def steps():
    """The training loop alone, on the GPU if there is one: a batch for each network."""
    from hearabouts.training.hardware import open_hardware  # before torch, as in a real run

    # isort: split
    import torch
    from rival_paper import Trainer

    from hearabouts.data.clips import Classes
    from hearabouts.labelling import SINGLE_LABEL
    from hearabouts.training.loop.augmentation import WaveformAugmentation
    from hearabouts.training.loop.losses import Objective, Targets
    from hearabouts.training.loop.step import TrainingStep
    from hearabouts.training.member_plan import MemberPlan
    from hearabouts.training.recipes.loading import load_recipe

    rng, classes = np.random.default_rng(0), Classes(tuple("0123456789"), SINGLE_LABEL)
    seconds = {"eager PyTorch": np.zeros(ROUNDS), "hearabouts": np.zeros(ROUNDS)}
    with open_hardware(None, bfloat16=True) as hardware:
        device = hardware.device
        size, repeats = (16, 1) if hardware.is_cpu else (64, 50)
        sound = torch.from_numpy(soundfile.read(recording(600), 80_000 * size, dtype="float32")[0]).reshape(size, -1)
        labels = torch.eye(10, device=device)[torch.arange(size) % 10]

        def steps_of(name, recipe):
            rival = Trainer(name, 10)
            rival.net.to(device)
            network = MemberPlan(name, recipe, classes, 16_000, seed=0).build().network
            step = TrainingStep(Objective(network, recipe, SINGLE_LABEL), recipe, hardware, size)
            augment, crops = WaveformAugmentation(recipe, 16_000, device), sound[:, : rival.crop].to(device)
            return {
                "eager PyTorch": lambda: rival.step(crops, labels),
                "hearabouts": lambda: step(*augment(crops, Targets(labels), rival.crop, rng), recipe.rate),
            }

        for name, recipe in load_recipe("paper").recipe.members.items():
            contenders = steps_of(name, recipe)
            for number in range(-2, ROUNDS):  # two rounds warm up
                for who, step in contenders.items():
                    started = time.perf_counter()
                    for _ in range(repeats):
                        step()
                    getattr(torch, device.type).synchronize()
                    if number >= 0:
                        seconds[who][number] += time.perf_counter() - started
        print(f"training steps of the three networks on {hardware}, batch {size}, {ROUNDS} rounds")
    report({who: list(values) for who, values in seconds.items()}, ["eager PyTorch"])


def train_paper():
    rows, epochs = table("esc10.csv", esc10()), int(os.environ.get("EPOCHS", 10))
    ours = [
        *HEARABOUTS,
        "train",
        rows,
        "-o",
        WORK / "trained",
        "--recipe",
        "paper",
        "--test-fold",
        1,
        "--set",
        f"epochs={epochs}",
        "--overwrite",
    ]
    compare(
        f"train, paper, ESC-10, {epochs} epochs",
        {"eager PyTorch": [*PAPER, "train", rows, epochs, WORK / "eager"]},
        {"train": ours},
        cold=True,
    )


def train_broad():
    rows = table("esc10.csv", esc10())
    ours = [*HEARABOUTS, "train", rows, "-o", WORK / "trained", "--recipe", "broad", "--test-fold", 1, "--overwrite"]
    compare(
        "train, broad, ESC-10",
        {"transformers": [*BROAD, "train", rows, WORK / "rival"]},
        {"train, fast": ours},
        cold=True,
    )


def exported():
    """`tiny` against the `paper` ensemble: their exported files, then `predict` and `export` as whole processes."""
    import hearabouts
    from hearabouts.inference.runtimes import open_runner
    from hearabouts.progress import fastest_time

    folders = {"paper": model("paper"), "tiny": tiny()}
    files = {name: hearabouts.export(folder, WORK / f"{name}.onnx", overwrite=True) for name, folder in folders.items()}
    print(files["tiny"], hearabouts.export(folders["tiny"], WORK / "window.onnx", window_s=1, overwrite=True), sep="\n")
    sound = soundfile.read(recording(300), dtype="float32")[0][::3]
    for engine in ("onnxruntime", "openvino"):
        runners = {name: open_runner(engine, file.path.read_bytes) for name, file in files.items()}
        for rows, seconds in ((1, 1), (1, 10), (16, 5)):
            batch = np.ascontiguousarray(sound[: rows * seconds * 16_000].reshape(rows, -1))
            taken = {name: [] for name in runners}
            for _ in range(5):
                for name, run in runners.items():
                    taken[name].append(1000 * fastest_time(lambda run=run, batch=batch: run(batch), 3))
            print(f"exported files on {engine}, {rows} x {seconds} s")
            report(taken, ["paper"], unit="ms")
    for title, path in (("one file of 5 minutes", recording(300)), ("2,000 clips", data("esc50/audio"))):
        paper, small = ([*HEARABOUTS, "predict", folder, path, *BASE] for folder in folders.values())
        compare(f"predict, {title}", {"paper": paper}, {"tiny": small}, 1)
    for name, folder in (folders | {name: model(name) for name in ("quick", "broad")}).items():
        run = timed(*HEARABOUTS, "export", folder, "-o", WORK / f"{name}.onnx", "--overwrite")
        print(f"export {name}: {run.seconds:.1f} s, {run.peak_mb:.0f} MB")


CASES = {
    "paper_clip": lambda: predict_paper("paper, one clip of 10 s", recording(10), 5),
    "paper_long": lambda: predict_paper("paper, one file of 5 minutes", recording(300), ROUNDS),
    "paper_many": lambda: predict_paper("paper, 2,000 clips", data("esc50/audio"), ROUNDS),
    "quick_long": lambda: predict_quick("quick, two hours of 48 kHz WAV", two_hours(), 2, "--every", 5),
    "quick_many": lambda: predict_quick("quick, 2,000 WAV clips", short_clips(), 2000 * 5 / 3600),
    "broad_clip": lambda: predict_broad("broad, one clip of 10 s", recording(10), 3),
    "broad_long": lambda: predict_broad("broad, one file of 5 minutes", recording(300), ROUNDS),
    "broad_many": lambda: predict_broad("broad, 2,000 clips", data("esc50/audio"), ROUNDS, all_ways=False),
    "evaluate": evaluate,
    "exported": exported,
    "steps": steps,
    "train_paper": train_paper,
    "train_broad": train_broad,
}

if __name__ == "__main__":
    main(CASES, __doc__)
