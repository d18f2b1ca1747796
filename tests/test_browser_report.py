"""The report in Chromium. A test that takes `page` runs at a phone's and at a desktop's size."""

from dataclasses import replace

import numpy as np
import pytest
from browsing import MARKUP, SCREENS, chromium, touch, watched_page
from playwright.sync_api import expect
from sounds import sound, write
from stored_models import TINY

import hearabouts
from hearabouts.data.audio_cache import decode_clips
from hearabouts.data.clips import Classes, Clip
from hearabouts.data.splits import OFFICIAL
from hearabouts.evaluation.results import ScoredClips, measure
from hearabouts.labelling import labelling_of
from hearabouts.report import write_report


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(params=SCREENS)
def page(request, browser):
    with watched_page(browser, request.param) as page:
        yield page


def report(folder, true, guesses, confidences, multi_label=False):
    """Write the report of two members that agree on the wrong `guesses`. Gives the evaluation and the file."""
    classes = true.max() + 1
    labels = [MARKUP, *(f"class number {n}" for n in range(1, classes))]
    (source,) = decode_clips([Clip(write(folder / "a.wav", sound("hum")), "a.wav", ())]).sounds
    sounds = []
    for number, column in enumerate(true):
        name, device = f"{MARKUP}{number}.wav", ["a", "b", ""][number % 3]
        clip = replace(source.clip, name=name, labels=(labels[column],), device=device)
        sounds.append(replace(source, clip=clip, fingerprint=str(number), sources=()))
    scores = confidences[:, None] * np.eye(classes)[guesses] + (1 - confidences[:, None]) / classes
    members = {"x": scores, "y": scores[::-1] * (true[:, None] % 2) * (guesses == true)[:, None] + scores / 2}
    scored = ScoredClips(Classes(tuple(labels), labelling_of(multi_label)), sounds, scores, members)
    evaluation = measure(scored, OFFICIAL, [], trained_devices=["a"])
    write_report(evaluation, folder / "r.html", hearabouts.load(TINY))
    return evaluation, folder / "r.html"


@pytest.fixture(scope="module")
def thirty_classes(tmp_path_factory):
    """Of 300 clips, the first 25 are wrong with confidence, and the next 4 without."""
    numbers = np.arange(300)
    true = numbers % 30
    guesses = np.where(numbers < 29, (true + 1) % 30, true)
    return report(tmp_path_factory.mktemp("report"), true, guesses, np.where(numbers < 25, 0.9, 0.5))


@pytest.mark.parametrize(("classes", "multi_label"), [(2, False), (50, False), (527, False), (527, True)])
def test_the_report_stays_small_readable_and_text(browser, tmp_path, classes, multi_label):
    true = np.arange(max(200, 4 * classes)) % classes
    guesses = np.where(np.random.default_rng(0).random(len(true)) < 0.7, true, (true + 1) % classes)
    evaluation, path = report(tmp_path, true, guesses, np.full(len(true), 0.9), multi_label)
    assert path.stat().st_size < 10_000_000
    with watched_page(browser, "phone") as page:
        page.goto(path.as_uri())
        metric = evaluation.mean_average_precision if multi_label else np.mean(guesses == true)
        expect(page.locator(".headline .main strong")).to_have_text(f"{100 * metric:.1f} %")
        expect(page.locator("#devices tbody th")).to_have_text(["a", "b unheard", "(no device)"])
        expect(page.locator("#classes")).to_contain_text(MARKUP)
        expect(page.locator("#suspects figure").first).to_contain_text(MARKUP)
        assert page.locator(".matrix tbody tr").count() == (30 if classes > 50 else classes)
        assert page.locator("#confusion .hint").is_visible() == (classes > 2)
        assert page.locator("#curves svg").count() == 1 and page.locator("img[src=x]").count() == 0
        play = "async (audio) => { audio.muted = true; await audio.play(); return audio.duration; }"
        assert page.locator("audio").first.evaluate(play) == pytest.approx(1.5, abs=0.2)


def test_a_matrix_that_does_not_fit_says_so_and_keeps_its_labels_in_view(page, thirty_classes):
    page.goto(thirty_classes[1].as_uri())
    scroller, hint = page.get_by_role("group", name="Confusion matrix"), page.locator("#confusion .hint")
    overflows = scroller.evaluate("node => node.scrollWidth > node.clientWidth")
    assert hint.is_visible() == overflows == (page.screen == "phone")
    expect(hint).to_contain_text("Scroll sideways to see all 30 columns")
    last_row = page.locator(".matrix tbody tr").last
    last_row.locator("td").last.scroll_into_view_if_needed()
    expect(last_row.locator("th")).to_be_in_viewport(ratio=0.9)


def test_intervals_are_shown_and_explained(page, thirty_classes):
    evaluation, path = thirty_classes
    page.goto(path.as_uri())
    expect(page.locator("#intervals")).to_contain_text("In 95 of 100 tests")
    edges = [metrics.accuracy_interval for metrics in evaluation.by_device.values()]
    shown = page.locator("#devices tbody .interval").filter(visible=True)
    expect(shown).to_have_text([f"{100 * low:.1f} to {100 * high:.1f} %" for low, high in edges])
    expect(page.locator("#classes tbody .interval").filter(visible=True)).to_have_count(30)
    assert page.locator("#classes .scroll").evaluate("node => node.scrollWidth <= node.clientWidth")


def test_likely_wrong_labels_are_counted_listed_and_not_among_the_mistakes(page, thirty_classes):
    page.goto(thirty_classes[1].as_uri())
    names = [f"{MARKUP}{number}.wav" for number in range(29)]
    expect(page.locator("header a")).to_have_text("25 of them are likely to have a wrong label.")
    expect(page.locator("#suspects > p")).to_contain_text("25 of the 300 clips are likely to have a wrong label")
    expect(page.locator("#suspects figure .small")).to_contain_text(names[:9])
    touch(page.get_by_text("List the other 16"))
    expect(page.locator("#suspects td:first-child").filter(visible=True)).to_have_text(names[9:25])
    expect(page.locator("#mistakes > p")).to_contain_text("the model is wrong on 4 of the 300 clips")
    expect(page.locator("#mistakes figure")).to_have_count(4)
    expect(page.locator("#mistakes figure .small")).to_contain_text(names[25:])
