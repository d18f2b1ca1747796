"""Time and memory as the input grows, kills, and the server under load. Usage: python benchmarks/scale.py [CASE...]"""

import json
import random
import shutil
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import soundfile
from common import HEARABOUTS, WORK, data, esc10, esc50, main, model, table, timed
from speed import recording

import hearabouts

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from serving import ask, form, serving

NARROW = ["--recipe", "paper", "--set", "options.width=0.125", "--set", "crop_s=1"]


def narrow():
    """The paper's networks at an eighth of their width, where only the handling of audio matters."""
    if not (WORK / "narrow").exists():
        timed(*HEARABOUTS, "train", table("esc10.csv", esc10()), "-o", WORK / "narrow", *NARROW, "--set", "epochs=2")
    return WORK / "narrow"


def growth(name, small, large):
    print(f"{name}: {', then '.join(f'{run.seconds:.1f} s and {run.peak_mb:.0f} MB' for run in (small, large))}")
    print(f"  time x{large.seconds / small.seconds:.2f}, memory x{large.peak_mb / small.peak_mb:.2f}", flush=True)


def files():
    paths = [row["path"] for row in esc50()]
    timed(*HEARABOUTS, "predict", model("paper"), paths[0])
    growth(
        "200 and 2,000 clips",
        *(
            timed(*HEARABOUTS, "predict", model("paper"), *some, "-o", WORK / "out.csv", "--overwrite")
            for some in (paths[::10], paths)
        ),
    )


def hours():
    sound = soundfile.read(recording(300), dtype="int16")[0][::3]
    soundfile.write(WORK / "part.mp3", sound, 16_000)
    timed(*HEARABOUTS, "predict", narrow(), recording(10))
    for suffix in ("wav", "mp3"):
        runs, path = [], WORK / f"long.{suffix}"
        for count in (1, 10):
            if suffix == "mp3":
                path.write_bytes((WORK / "part.mp3").read_bytes() * 12 * count)
            else:
                with soundfile.SoundFile(path, "w", 16_000, 1) as out:
                    for _ in range(12 * count):
                        out.write(sound)
            runs.append(
                timed(*HEARABOUTS, "predict", narrow(), path, "--every", 10, "-o", WORK / "out.jsonl", "--overwrite")
            )
            end = json.loads((WORK / "out.jsonl").read_text().splitlines()[-1])["end_s"]
            assert abs(end / 3600 / count - 1) < 0.001, end
        path.unlink()
        growth(f"1 and 10 hours of {suffix}", *runs)


def killed(command, times, earliest, latest):
    """Kill the command at random moments, resuming each time, then let it end. Gives the number of kills."""
    rng, kills = random.Random(0), 0
    for _ in range(times):
        try:
            subprocess.run(
                [*map(str, command), "--resume"], capture_output=True, check=True, timeout=rng.uniform(earliest, latest)
            )
        except subprocess.TimeoutExpired:
            kills += 1
    timed(*command, "--resume")
    return kills


def kills():
    shutil.rmtree(place := WORK / "kills", ignore_errors=True)
    place.mkdir()
    predict = [*HEARABOUTS, "predict", narrow(), data("esc50/audio"), "--every", 2, "-o"]
    whole = timed(*predict, place / "whole.jsonl")
    count = killed([*predict, place / "killed.jsonl"], 20, 0.1, 0.4 + whole.seconds / 20)
    rows = [
        [json.loads(line) for line in (place / f"{name}.jsonl").read_text().splitlines()]
        for name in ("whole", "killed")
    ]
    same = [(r["file"], r["start_s"], r["label"]) for r in rows[0]] == [
        (r["file"], r["start_s"], r["label"]) for r in rows[1]
    ]
    print(f"predict: {count} kills, {len(rows[1])} rows, the same as unbroken: {same}", flush=True)
    train = [
        *HEARABOUTS,
        "train",
        table("some.csv", esc10()[::4]),
        *NARROW,
        "--set",
        "members=aclnet,vgg12",
        "--set",
        "epochs=70",
        "-o",
    ]
    whole = timed(*train, place / "whole")
    count = killed([*train, place / "killed"], 20, 1.0, 2.8 + whole.seconds / 20)
    same = all(
        path.read_bytes() == (place / "killed" / path.name).read_bytes() for path in place.glob("whole/*.safetensors")
    )
    print(f"train: {count} kills, the same weights as unbroken: {same}")


def on_64_hours(*how):
    """Train from empty caches on noise in TAU's layout."""
    shutil.rmtree(root := WORK / "tau", ignore_errors=True)
    (root / "audio").mkdir(parents=True)
    noise = np.random.default_rng(0).integers(-99, 99, 200_000, np.int16) * 256
    lines = ["filename\tscene_label\tidentifier"]
    for number in range(23_040):
        soundfile.write(root / f"audio/{number}.wav", noise[number : number + 160_000], 16_000, "PCM_U8")
        lines.append(f"audio/{number}.wav\tscene{number % 10}\tplace{number % 5000}")
    (root / "meta.csv").write_text("\n".join(lines))
    run = timed(*HEARABOUTS, "train", root, "-o", root / "model", *how, HEARABOUTS_CACHE=str(root / "cache"))
    print(f"64 hours: {run.peak_mb:.0f} MB at the peak, {run.seconds:.0f} s")
    shutil.rmtree(root)


def tau_paper():
    on_64_hours("--recipe", "paper", "--set", "test_share=0.002", "--set", "validation_share=0.002", "--minutes", 2)


def tau_quick():
    on_64_hours()


def http():
    library, sound = hearabouts.load(model("paper")), soundfile.read(recording(300), dtype="int16")[0]
    (WORK / "clips").mkdir(exist_ok=True)
    clips = [WORK / "clips" / f"{number:03}.wav" for number in range(200)]
    for number, path in enumerate(clips):
        soundfile.write(path, sound[number * 48_000 : (number + 10) * 48_000], 48_000)
    library.predict(clips[0])
    started = time.perf_counter()
    expected = [row.scores for row in library.predict_files(clips)]
    batch = len(clips) / (time.perf_counter() - started)
    bodies = [form(path.read_bytes()) for path in clips]

    def took(call, *args):
        started = time.perf_counter()
        call(*args)
        return time.perf_counter() - started

    with serving(model("paper")) as port:
        pairs = [(took(ask, port, "/v1/predict", bodies[n]), took(library.predict, clips[n])) for n in range(60)][10:]
        over, inside = (statistics.median(times) for times in zip(*pairs, strict=True))
        print(
            f"one 10 s clip: {1000 * over:.1f} ms by HTTP, {1000 * inside:.1f} ms in the library, x{over / inside:.2f}"
        )
        (server,), memory = psutil.Process().children(), []

        def request(number):
            status, answer = ask(port, "/v1/predict", bodies[number % len(clips)])
            if number % 500 == 499:
                memory.append(round(server.memory_info().rss / 2**20))
            wanted = expected[number % len(clips)]
            return (
                status
                if status != 200
                else "right"
                if all(abs(answer["scores"][k] - wanted[k]) < 1e-3 for k in wanted)
                else "wrong"
            )

        started = time.perf_counter()
        with ThreadPoolExecutor(32) as pool:
            results = list(pool.map(request, range(2000)))
        rate = results.count("right") / (time.perf_counter() - started)
    print(f"32 clients: { {kind: results.count(kind) for kind in set(results)} }; MB after each 500 requests: {memory}")
    print(f"{rate:.1f} clips a second, {100 * rate / batch:.0f} % of batch predict's {batch:.1f}")


if __name__ == "__main__":
    main({case.__name__: case for case in (files, hours, kills, tau_paper, tau_quick, http)}, __doc__)
