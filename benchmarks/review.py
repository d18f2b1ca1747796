"""What a review gains, and how fast its page is. Usage: python benchmarks/review.py [CASE...]"""

import re
import shutil
import subprocess
import time

import numpy as np
import soundfile
import soxr
from common import HEARABOUTS, WORK, main
from detection import detector, first_examples, measured, soundscapes, true_events
from playwright.sync_api import sync_playwright

from hearabouts.data import BACKGROUND
from hearabouts.review.session import Review
from hearabouts.text import percent

DECISIONS = 50
# From the key press until the next candidate's sound can play and its spectrogram is drawn.
NEXT_READY = """async () => {
    const started = performance.now(), view = document.getElementById("candidate"), before = view.dataset.id;
    document.body.dispatchEvent(new KeyboardEvent("keydown", {key: "n", bubbles: true}));
    do await new Promise(requestAnimationFrame);
    while ([before, ""].includes(view.dataset.id) || document.getElementById("player").readyState < 3);
    return performance.now() - started;
}"""


def true_answer(candidate, folder):
    """The class of the event that most of the marked span holds, or that lies mostly within it."""
    start_s, end_s = candidate.span
    shared_s = {}
    for start, end, label in true_events(folder / "annotated" / candidate.path.name):
        seconds = min(end, end_s) - max(start, start_s)
        if seconds >= min(end - start, end_s - start_s) / 2:
            shared_s[label] = seconds
    return candidate.label if candidate.label in shared_s else max(shared_s, key=shared_s.get, default=BACKGROUND)


def reviewed(model, examples, folder):
    """The model that the page's button trains, after the truth has answered the first candidates."""
    (table := folder / "decisions.csv").unlink(missing_ok=True)
    shutil.rmtree(folder / f"{model.path.name}-reviewed-1", ignore_errors=True)
    with Review(model, [folder / "site"], table, [examples], [folder / "site"]) as review:
        review.round.finished.wait()
        while len(review.steps) < DECISIONS and (upcoming := review.upcoming()):
            review.decide(upcoming[0].id, true_answer(upcoming[0], folder))
        verdicts = [step.decision.verdict for step in review.steps]
        print(", ".join(f"{verdicts.count(verdict)} {verdict}" for verdict in sorted(set(verdicts))))
        review.retrain()
        review.retraining.join()
        assert review.retraining.status == "done", review.retraining.lines
        return review.round.model


def errors_removed(folder):
    examples = first_examples(folder, 3)
    first = detector(folder, "three", examples)
    before = measured("three examples a class", first, folder)
    after = measured("and the decisions", reviewed(first, examples, folder), folder)
    return before.missed + before.false, after.missed + after.false


def gain():
    for seed in range(3):
        before, after = errors_removed(soundscapes(seed=seed))
        print(f"seed {seed}: from {before} errors to {after}, which removes {percent(1 - after / before)}\n")


def hundred_hours(folder, suffix):
    """Links to one hour at 48 kHz: the test recordings, twice."""
    hour, card = WORK / f"hour{suffix}", WORK / f"card-{suffix[1:]}"
    if not card.exists():
        with soundfile.SoundFile(hour, "w", 48_000, 1) as file:
            for path in 2 * sorted(folder.glob("test/*.wav")):
                file.write(soxr.resample(soundfile.read(path, dtype="float32")[0], 16_000, 48_000))
        card.mkdir()
        for number in range(100):
            (card / f"{number:03}{suffix}").hardlink_to(hour)
    return card


def time_page(model, card, page):
    """The search is still running while the decisions are made, two a second."""
    (table := WORK / "timed.csv").unlink(missing_ok=True)
    started = time.perf_counter()
    command = [*HEARABOUTS, "review", model.path, card, "--labels", table, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            page.goto(re.search(r"http://\S+", process.stderr.readline())[0])
            page.wait_for_function("() => document.getElementById('player').readyState > 2")
            first_s = time.perf_counter() - started
            delays_ms = []
            for _ in range(DECISIONS):
                page.wait_for_timeout(500)
                delays_ms.append(page.evaluate(NEXT_READY))
            print(
                f"{card.name}: the first candidate {first_s:.1f} s after the command; the next in "
                f"{np.median(delays_ms):.0f} ms (median), at most {max(delays_ms):.0f} ms. {page.inner_text('#search')}"
            )
        finally:
            process.terminate()


def speed():
    folder = soundscapes()
    model = detector(folder)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for suffix in (".wav", ".mp3"):
            with browser.new_page() as page:
                time_page(model, hundred_hours(folder, suffix), page)


if __name__ == "__main__":
    main({case.__name__: case for case in (gain, speed)}, __doc__)
