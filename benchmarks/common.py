"""What the benchmarks share: the data, a work folder, and whole processes timed with their peak memory."""

import csv
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}

HEARABOUTS = [sys.executable, "-m", "hearabouts"]
WORK = Path(os.environ.get("HEARABOUTS_WORK") or Path(__file__).parents[1] / "build" / "benchmarks").resolve()
WORK.mkdir(parents=True, exist_ok=True)
os.environ["HEARABOUTS_CACHE"] = str(WORK / "cache")
if Path(os.environ.get("HEARABOUTS_DATA", ""), "efficientat").is_dir():
    os.environ.setdefault("HEARABOUTS_WEIGHTS", os.environ["HEARABOUTS_DATA"])


def data(name):
    if not os.environ.get("HEARABOUTS_DATA"):
        sys.exit("Set HEARABOUTS_DATA to a folder that holds esc50/ and microphones/. See docs/benchmarks.md.")
    return Path(os.environ["HEARABOUTS_DATA"]).resolve() / name


def esc50():
    """Its rows, each with the `path` of its clip."""
    with data("esc50/meta/esc50.csv").open() as file:
        return [row | {"path": data("esc50/audio") / row["filename"]} for row in csv.DictReader(file)]


def esc10():
    return [row for row in esc50() if row["esc10"] == "True"]


def table(name, rows):
    with (WORK / name).open("w", newline="") as file:
        body = ([row["path"], row["category"], row["fold"], row["src_file"]] for row in rows)
        csv.writer(file).writerows([["file", "label", "fold", "group"], *body])
    return WORK / name


@dataclass
class Run:
    seconds: float
    peak_mb: float
    out: str


def timed(*command, **environment):
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        # A small process starts the command: a child of this one would begin with this one's peak memory.
        done = subprocess.run(
            [sys.executable, "-S", "-c", _WATCH, *map(str, command)],
            stdout=out,
            stderr=err,
            env=os.environ | environment,
        )
        out.seek(0), err.seek(0)
        said = err.read()
        if done.returncode:
            sys.exit(f"{command} failed:\n{said[-3000:]}")
        seconds, peak_kb = said.split()[-2:]
        return Run(float(seconds), int(peak_kb) / 1024, out.read())


_WATCH = """
import os, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print("", time.perf_counter() - started, usage.ru_maxrss, file=sys.stderr)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def trained(name, *how):
    """A model without fold 1. It is trained if the work folder lacks it."""
    if not (WORK / name).exists():
        run = timed(*HEARABOUTS, "train", *how, "--test-fold", 1, "-o", WORK / name, "--overwrite")
        print(f"{run.out}Trained {name} in {run.seconds:.0f} s with {run.peak_mb:.0f} MB.", flush=True)
    return WORK / name


def model(name):
    """`paper` on ESC-10, or another recipe on ESC-50."""
    how = [table("esc10.csv", esc10()), "--minutes", 20] if name == "paper" else [data("esc50")]
    return trained(name, *how, "--recipe", name)


def student(name, *teacher):
    """`tiny` on ESC-50, for MINUTES."""
    return trained(name, data("esc50"), "--recipe", "tiny", "--minutes", os.environ.get("MINUTES", 40), *teacher)


def tiny():
    return student("tiny", "--teacher", model("broad"))


def main(cases, usage):
    """Run the cases that the command line names, or all."""
    names = sys.argv[1:] or list(cases)
    if not set(names) <= cases.keys():
        sys.exit(f"{usage}\nCases: {', '.join(cases)}")
    for name in names:
        print(f"\n== {name}", flush=True)
        cases[name]()
