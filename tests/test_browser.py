"""The page and the report in Chromium."""

import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from serving import serving
from sounds import RATE, sound, write
from stored_models import FROZEN, TINY, at_32_khz, edited

import hearabouts
from hearabouts.data.audio_cache import decode_clips
from hearabouts.data.clips import Classes, Clip
from hearabouts.data.splits import OFFICIAL
from hearabouts.evaluation.results import ScoredClips, measure
from hearabouts.jobs.palette import colour
from hearabouts.labelling import labelling_of
from hearabouts.report import write_report

MARKUP = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    microphone = write(tmp_path_factory.mktemp("microphone") / "a.wav", sound("hum", 5, rate=48_000), 48_000)
    fake = [
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={microphone}",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[*fake, "--disable-quic"])


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    def change(card):
        card["labels"][1] = MARKUP  # in place of hiss
        for ensemble in card["ensemble"]:
            ensemble["familiarity_weights"] = []  # nothing is unsure

    root = tmp_path_factory.mktemp("served")
    both = hearabouts.ensemble([FROZEN, FROZEN], root / "both")
    with serving(edited(both.path, root / "model", change)) as port:
        yield f"http://127.0.0.1:{port}/"


@pytest.fixture
def page(browser, url):
    """A page that may log no error, open no dialog and ask no other host."""
    page = browser.new_page()
    page.problems = []
    page.on("console", lambda message: message.type == "error" and page.problems.append(message.text))
    page.on("pageerror", lambda error: page.problems.append(str(error)))
    page.on("dialog", lambda dialog: (page.problems.append("dialog"), dialog.dismiss()))
    page.on("request", lambda r: r.url.startswith((url, "data:", "blob:", "file:")) or page.problems.append(r.url))
    yield page
    page.close()
    assert page.problems == []


@pytest.fixture
def walk(tmp_path):
    return write(tmp_path / f"{MARKUP}.wav", np.concatenate([sound("hum", 4), np.zeros(2 * RATE), sound("hiss", 4)]))


def upload(page, url, path):
    page.goto(url)
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Choose a file").press("Enter")
    chooser.value.set_files(path)


def test_a_recording_is_shown_played_and_downloaded(page, url, walk):
    upload(page, url, walk)
    expect(page.locator("#timeline button")).to_have_text(["hum", "silent", MARKUP])
    expect(page.locator("#name")).to_have_text(walk.name)
    expect(page.locator("#scores thead th")).to_have_text(["class", "ensemble", "1-cold", "2-cold"])
    expect(page.locator("#frequencies span")).to_have_text(["8 kHz", "4.5", "2", "0.5"])
    page.locator("#timeline button").last.click()
    expect(page.locator("#answer")).to_have_text(MARKUP)
    expect(page.locator("#player")).to_have_js_property("paused", False)
    started_at = page.locator("#player").evaluate("p => p.played.length ? p.played.start(0) : p.currentTime")
    assert started_at == pytest.approx(8, abs=0.2)
    with page.expect_download() as download:
        page.get_by_role("button", name="Audacity").click()
    assert download.value.path().read_text().splitlines()[::4] == [
        "0.000000\t1.000000\thum",
        "4.000000\t5.000000\t(silent)",
        f"8.000000\t9.000000\t{MARKUP}",
    ]
    assert page.locator("img").count() == 0


def test_it_works_by_keyboard_at_a_phones_width(page, url, walk):
    page.set_viewport_size({"width": 360, "height": 700})
    upload(page, url, walk)
    page.locator("#timeline button").first.focus()
    for _ in range(4):
        page.keyboard.press("ArrowRight")
    expect(page.locator("#answer")).to_have_text("Silent")
    page.keyboard.press("Enter")
    expect(page.locator("#player")).to_have_js_property("paused", False)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_dropped_file_that_is_not_audio_gets_an_error(page, url):
    page.goto(url)
    expect(page.locator("#drop")).to_be_visible()
    files = page.evaluate_handle(
        "() => { const t = new DataTransfer(); t.items.add(new File(['hello'], 'notes.txt')); return t; }"
    )
    page.dispatch_event("#drop", "drop", {"dataTransfer": files})
    expect(page.get_by_role("alert")).to_have_text(re.compile("notes.txt: .*not audio"))


def test_live_mode_classifies_the_microphone(page, url):
    page.goto(url)
    page.get_by_role("button", name="Listen live").click()
    expect(page.locator("#answer")).to_contain_text("hum")
    expect(page.locator("#when")).to_contain_text(re.compile(r"to 0:0[3-9]|to 0:1"))
    page.get_by_role("button", name="Stop listening").click()
    expect(page.get_by_role("button", name="Listen live")).to_be_visible()


def test_the_axis_and_the_microphone_follow_the_models_rate(browser, tmp_path):
    headset = """
        window.AudioContext = class extends AudioContext {
          constructor(options) { super({ sampleRate: 16000, ...options }); }
          createMediaStreamSource(stream) {
            window.capturedAt = this.sampleRate;
            return super.createMediaStreamSource(stream);
          }
        };"""
    with serving(edited(FROZEN, tmp_path / "model", at_32_khz)) as port, browser.new_page() as page:
        page.add_init_script(headset)
        page.goto(f"http://127.0.0.1:{port}/")
        page.get_by_role("button", name="Listen live").click()
        expect(page.locator("#when")).to_contain_text("dBFS")
        expect(page.locator("#frequencies span")).to_have_text(["16 kHz", "9", "4", "1"])
        assert page.evaluate("window.capturedAt") == 32_000


def test_several_labels_stay_apart_though_one_has_a_comma(browser, tmp_path, walk):
    def change(card):
        card |= {"multi_label": True, "labels": ["Chirp, tweet", "Hiss", "Hum"]}
        card["ensemble"][0] |= {"offset": 10.0, "familiarity_weights": []}  # every class is detected

    with serving(edited(FROZEN, tmp_path / "model", change)) as port, browser.new_page() as page:
        upload(page, f"http://127.0.0.1:{port}/", walk)
        expect(page.locator("#result")).to_be_visible()
        assert sorted(page.locator("#answer").inner_text().split("; ")) == ["Chirp, tweet", "Hiss", "Hum"]


def test_a_model_of_one_member_has_one_column_of_scores(browser, walk):
    with serving(FROZEN) as port, browser.new_page() as page:
        upload(page, f"http://127.0.0.1:{port}/", walk)
        expect(page.locator("#scores thead th")).to_have_text(["class", "score"])
        expect(page.locator("#scores tbody tr").first.locator("td")).to_have_count(1)


def test_a_recordings_classes_differ_in_colour_when_the_model_has_more_classes_than_colours(page, url, walk):
    def with_more_classes(route):
        model = route.fetch().json()
        labels = [f"class {number}" for number in range(30)]
        labels[::10] = model["labels"]  # places that share a colour
        route.fulfill(json=model | {"labels": labels, "colours": [colour(index) for index in range(30)]})

    page.route("**/v1/model", with_more_classes)
    upload(page, url, walk)
    expect(page.locator("#timeline .ok")).to_have_count(2)
    backgrounds = "nodes => nodes.map((node) => getComputedStyle(node).backgroundColor)"
    colours = set(page.locator("#timeline .ok").evaluate_all(backgrounds))
    assert len(colours) == 2 and colours == set(page.locator("#legend .ok").evaluate_all(backgrounds))


@pytest.mark.parametrize(("classes", "multi_label"), [(2, False), (50, False), (527, False), (527, True)])
def test_the_report_stays_small_readable_and_text(page, tmp_path, classes, multi_label):
    rng = np.random.default_rng(0)
    labels = [MARKUP, *(f"class number {n}" for n in range(1, classes))]
    (source,) = decode_clips([Clip(write(tmp_path / "a.wav", sound("hum")), "a.wav", ())]).sounds
    true, sounds = np.arange(max(200, 4 * classes)) % classes, []
    for number, column in enumerate(true):
        clip = replace(
            source.clip, name=f"{MARKUP}{number}", labels=(labels[column],), device=["a", "b", ""][number % 3]
        )
        sounds.append(replace(source, clip=clip, fingerprint=str(number), sources=()))
    guesses = np.where(rng.random(len(true)) < 0.7, true, (true + 1) % classes)
    scores = 0.9 * np.eye(classes)[guesses] + 0.1 / classes
    members = {"x": scores, "y": scores[::-1] * (true[:, None] % 2) + scores / 2}
    scored = ScoredClips(Classes(tuple(labels), labelling_of(multi_label)), sounds, scores, members)
    evaluation = measure(scored, OFFICIAL, [], trained_devices=["a"])
    write_report(evaluation, tmp_path / "r.html", hearabouts.load(TINY))
    assert (tmp_path / "r.html").stat().st_size < 10_000_000
    page.goto((tmp_path / "r.html").as_uri())
    metric = evaluation.mean_average_precision if multi_label else np.mean(guesses == true)
    expect(page.locator(".headline .main strong")).to_have_text(f"{100 * metric:.1f} %")
    expect(page.locator("#devices tbody th")).to_have_text(["a", "b unheard", "(no device)"])
    expect(page.locator("#classes")).to_contain_text(MARKUP)
    expect(page.locator("#suspects figure").first).to_contain_text(MARKUP)
    assert page.locator(".matrix tbody tr").count() == (30 if classes > 50 else classes)
    assert page.locator("#curves svg").count() == 1 and page.locator("img[src=x]").count() == 0
    assert page.evaluate(
        "async () => { const a = document.querySelector('audio'); a.muted = true; await a.play(); return a.duration; }"
    ) == pytest.approx(1.5, abs=0.2)
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
