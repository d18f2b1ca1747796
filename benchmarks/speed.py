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
PAPER, QUICK = ([sys.executable, Path(__file__).with_name(f"rival_{name}.py")] for name in ("paper", "quick"))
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


def predict_quick(title, path, rounds, all_ways=True):
    folder = model("quick")
    timed(*HEARABOUTS, "predict", folder, recording(10))
    if not (WORK / "rival" / "head").exists():
        timed(*QUICK, "train", table("some.csv", esc10()[::10]), WORK / "rival")
    ours = {
        "predict, fast": [*HEARABOUTS, "predict", folder, path],
        "embed, fast": [*HEARABOUTS, "embed", folder, path, "-o", WORK / "e.npz"],
    }
    if all_ways:
        ours |= {"predict": [*HEARABOUTS, "predict", folder, path, *BASE], "Python API, fast": [*API, folder, path]}
    # The script's classifier takes no measurable time, so its `predict` stands for its `embed` too.
    compare(title, {"transformers": [*QUICK, "predict", WORK / "rival", path]}, ours, rounds)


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
    from hearabouts.training.augment import Augment  # before torch, as in a real run

    # isort: split
    import torch
    from rival_paper import Trainer

    from hearabouts.training.hardware import choose_device, hardware
    from hearabouts.training.recipe import load_recipe
    from hearabouts.training.step import Step
    from hearabouts.training.task import Task

    recipe, rng, device = load_recipe("paper"), np.random.default_rng(0), choose_device(None)
    size, repeats = (16, 1) if device.type == "cpu" else (64, 50)
    sound = (
        torch.from_numpy(soundfile.read(recording(600), 80_000 * size, dtype="float32")[0]).reshape(size, -1).to(device)
    )
    targets = torch.eye(10, device=device)[torch.arange(size) % 10]
    seconds = {"eager PyTorch": np.zeros(ROUNDS), "hearabouts": np.zeros(ROUNDS)}
    with hardware(None, bfloat16=True) as machine:
        task = Task(recipe, list("0123456789"), False, 0, machine)
        for name, spec in recipe.members.items():
            rival, step, augment = (
                Trainer(name, 10),
                Step(task.network(name)[0], spec, machine, False, set()),
                Augment(spec, device),
            )
            rival.net.to(device)
            crops = sound[:, : rival.crop]
            for round_ in range(-2, ROUNDS):  # two rounds warm up
                for who in seconds:
                    started = time.perf_counter()
                    for _ in range(repeats):
                        step(
                            *augment(crops, targets, rival.crop, rng), spec.rate
                        ) if who == "hearabouts" else rival.step(crops, targets)
                    getattr(torch, device.type).synchronize()
                    seconds[who][max(round_, 0)] += (time.perf_counter() - started) * (round_ >= 0)
        print(f"training steps of the three networks on {machine}, batch {size}, {ROUNDS} rounds")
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


def train_quick():
    rows = table("esc10.csv", esc10())
    ours = [*HEARABOUTS, "train", rows, "-o", WORK / "trained", "--test-fold", 1, "--overwrite"]
    compare(
        "train, quick, ESC-10",
        {"transformers": [*QUICK, "train", rows, WORK / "rival"]},
        {"train, fast": ours},
        cold=True,
    )


def exported():
    """`tiny` against the `paper` ensemble: their exported files, then `predict` and `export` as whole processes."""
    import hearabouts
    from hearabouts.inference.runtimes import open_runner
    from hearabouts.progress import quickest

    folders = {"paper": model("paper"), "tiny": tiny()}
    files = {name: hearabouts.export(folder, WORK / f"{name}.onnx", overwrite=True) for name, folder in folders.items()}
    print(files["tiny"], hearabouts.export(folders["tiny"], WORK / "window.onnx", window_s=1, overwrite=True), sep="\n")
    sound = soundfile.read(recording(300), dtype="float32")[0][::3]
    for engine in ("onnxruntime", "openvino"):
        runners = {name: open_runner(engine, lambda file=file: file.path) for name, file in files.items()}
        for rows, seconds in ((1, 1), (1, 10), (16, 5)):
            batch = np.ascontiguousarray(sound[: rows * seconds * 16_000].reshape(rows, -1))
            taken = {name: [] for name in runners}
            for _ in range(5):
                for name, run in runners.items():
                    taken[name].append(1000 * quickest(lambda run=run, batch=batch: run(batch), 3))
            print(f"exported files on {engine}, {rows} x {seconds} s")
            report(taken, ["paper"], unit="ms")
    for title, path in (("one file of 5 minutes", recording(300)), ("2,000 clips", data("esc50/audio"))):
        paper, small = ([*HEARABOUTS, "predict", folder, path, *BASE] for folder in folders.values())
        compare(f"predict, {title}", {"paper": paper}, {"tiny": small}, 1)
    for name, folder in (folders | {"quick": model("quick")}).items():
        run = timed(*HEARABOUTS, "export", folder, "-o", WORK / f"{name}.onnx", "--overwrite")
        print(f"export {name}: {run.seconds:.1f} s, {run.peak_mb:.0f} MB")


CASES = {
    "paper_clip": lambda: predict_paper("paper, one clip of 10 s", recording(10), 5),
    "paper_long": lambda: predict_paper("paper, one file of 5 minutes", recording(300), ROUNDS),
    "paper_many": lambda: predict_paper("paper, 2,000 clips", data("esc50/audio"), ROUNDS),
    "quick_clip": lambda: predict_quick("quick, one clip of 10 s", recording(10), 3),
    "quick_long": lambda: predict_quick("quick, one file of 5 minutes", recording(300), ROUNDS),
    "quick_many": lambda: predict_quick("quick, 2,000 clips", data("esc50/audio"), ROUNDS, all_ways=False),
    "evaluate": evaluate,
    "exported": exported,
    "steps": steps,
    "train_paper": train_paper,
    "train_quick": train_quick,
}

if __name__ == "__main__":
    main(CASES, __doc__)
