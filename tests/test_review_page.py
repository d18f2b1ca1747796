"""The review page in Chromium, at a phone's and a desktop's size, and its server's guards."""

import csv
import json
import sys
from contextlib import contextmanager

import pytest
from browsing import MARKUP, SCREENS, chromium, touch, watched_page
from playwright.sync_api import expect
from reviewing import decisive_detector, reviewing
from serving import ask, eventually
from sounds import sound, write
from soundscape import soundscape

WITHOUT_TORCH = [
    sys.executable,
    "-c",
    "import sys; sys.modules['torch'] = None; from hearabouts.cli import main; main()",
]
EVENTS = [(("hum", "chirp")[number % 2], 4 + 8 * number, 7 + 8 * number) for number in range(6)]
JSON = {"Content-Type": "application/json"}


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(params=SCREENS)
def page(browser, request):
    with watched_page(browser, request.param) as page:
        yield page


@pytest.fixture
def project(tmp_path):
    decisive_detector(tmp_path)
    write(tmp_path / "site" / f"{MARKUP}.wav", soundscape(EVENTS, 52))
    return tmp_path


def decisions(project):
    with (project / "labels.csv").open() as file:
        return [(row["decision"], row["label"]) for row in csv.DictReader(file)]


def shown(page):
    expect(page.locator("#candidate")).to_be_visible()
    return page.locator("#candidate").get_attribute("data-id")


@contextmanager
def moving_on(page):
    """Gives the proposed label, and waits for another candidate."""
    before = shown(page)
    yield page.inner_text("#proposed")
    expect(page.locator("#candidate")).not_to_have_attribute("data-id", before)
    expect(page.locator("#last")).to_contain_text("Saved")


def press(page, key, button):
    """The key on a desktop, and a tap on a phone."""
    with moving_on(page) as proposed:
        if page.screen == "phone":
            page.get_by_role("button", name=button, exact=True).tap()
        else:
            page.keyboard.press(key)
    return proposed


def test_one_key_or_tap_decides_and_a_kill_loses_nothing(page, project):
    with reviewing(project, program=WITHOUT_TORCH) as server:
        page.goto(f"http://127.0.0.1:{server.port}/")
        expect(page.locator("#place")).to_contain_text(f"site/{MARKUP}.wav")
        for name in ("#confirm", "#label", "#play", "#undo", "canvas"):
            expect(page.locator(name)).to_be_in_viewport(ratio=1)
        confirmed = press(page, "y", "Yes")
        page.wait_for_function("() => document.getElementById('player').currentTime > 0")
        touch(page.locator("#play")) if page.screen == "phone" else page.keyboard.press("Space")
        expect(page.locator("#play-text")).to_have_text("Play")
        press(page, "n", "No, background")
        press(page, "2", "hiss")
        skipped = shown(page)
        press(page, "s", "Skip")
        assert decisions(project)[-1] == ("skipped", "")
        press(page, "u", "Undo")
        assert shown(page) == skipped
        with moving_on(page):
            touch(page.locator("#label")) if page.screen == "phone" else page.keyboard.press("l")
            page.keyboard.type(f"sunny {MARKUP}\n")  # its letters are keys too
        expect(page.locator("#others")).to_contain_text(MARKUP)
        expect(page.locator("#retrain")).to_be_hidden()
        expect(page.locator("#command")).to_be_visible()
        expect(page.locator("#command")).to_contain_text(f"hearabouts train {project / 'labels.csv'}")

        page.requests_may_fail = True
        unsaved = shown(page)
        server.kill()
        server.wait()
        touch(page.locator("#confirm"))
        expect(page.get_by_text("Not saved. The server does not answer")).to_be_visible()
        expect(page.locator("#candidate")).to_have_attribute("data-id", unsaved)
    made = [("confirmed", confirmed), ("rejected", "(background)"), ("relabelled", "hiss")]
    assert decisions(project) == [*made, ("relabelled", f"sunny {MARKUP}")]

    with reviewing(project, port=server.port, HEARABOUTS_TOKEN="secret"):
        page.get_by_label("Token").fill("secret")
        page.keyboard.press("Enter")
        expect(page.locator("#connection")).to_be_hidden()
        expect(page.locator("#decided")).to_have_text("4 reviewed, 2 to go")
        press(page, "y", "Yes")
        press(page, "y", "Yes")
        expect(page.locator("#empty")).to_contain_text("Every candidate has been reviewed")
        right = sum(verdict == "confirmed" and label == "hum" for verdict, label in decisions(project))
        expect(page.get_by_role("region", name="hum").locator(".precision")).to_contain_text(f"{right / 3 * 100:.0f} %")


def test_the_next_candidate_does_not_wait_for_the_server_and_lost_rows_are_offered_back(browser, project):
    with reviewing(project) as server, watched_page(browser, "desktop") as page:
        page.goto(f"http://127.0.0.1:{server.port}/")
        held = []
        page.route("**/decision", lambda route: held.append(route), times=1)
        for key in "ns":
            before = shown(page)
            page.keyboard.press(key)
            expect(page.locator("#candidate")).not_to_have_attribute("data-id", before)
        expect(page.locator("#last")).to_have_text("Saving…")
        held[0].continue_()
        expect(page.locator("#decided")).to_have_text("2 reviewed, 4 to go")
        (project / "labels.csv").unlink()
        expect(page.locator("#lost")).to_contain_text("labels.csv has lost 2 decisions")
        page.get_by_role("button", name="Write them again").click()
        expect(page.locator("#lost")).to_be_hidden()
    assert decisions(project) == [("rejected", "(background)"), ("skipped", "")]


def test_one_button_retrains_into_a_new_folder_and_refreshes_the_candidates(browser, project, frozen_recipe):
    pytest.importorskip("torch")
    import hearabouts

    for kind in ("chirp", "hum"):
        for take in range(3):
            write(project / "examples" / kind / f"{take}.wav", sound(kind, seed=take))
    small = ("members=one", "faster_forms=false", "min_window_s=1", "max_window_s=1", "views=0")
    options = {"settings": small, "background": [project / "site"], "overwrite": True}
    hearabouts.train(project / "examples", project / "finder", frozen_recipe, **options)
    card = (project / "finder" / "model.json").read_bytes()
    with (
        reviewing(project, "--data", "examples", "--background", "site") as server,
        watched_page(browser, "phone") as phone,
        watched_page(browser, "desktop") as desktop,
    ):
        for page in (phone, desktop):
            page.goto(f"http://127.0.0.1:{server.port}/")
        press(phone, "y", "Yes")
        (project / "examples").rename(project / "moved")
        touch(desktop.locator("#retrain"))
        expect(desktop.locator("#training-log")).to_contain_text("There is no file or folder")
        expect(phone.locator("#outcome")).to_contain_text("The training failed")
        (project / "moved").rename(project / "examples")
        earlier = shown(phone)
        touch(phone.locator("#retrain"))
        expect(phone.locator("#training .progress")).to_contain_text("Training for")
        for page in (phone, desktop):
            expect(page.locator("#model")).to_have_text("Reviewing finder-reviewed-1", timeout=240_000)
            expect(page.locator("#outcome")).to_contain_text(f"The new model is in {project / 'finder-reviewed-1'}")
            expect(page.locator("#candidate")).not_to_have_attribute("data-id", earlier)
        press(desktop, "y", "Yes")
    new = hearabouts.load(project / "finder-reviewed-1")
    assert (new.card.training.clips.train, new.sliding.window_s) == (7, 1)
    assert (project / "finder" / "model.json").read_bytes() == card


def test_the_server_has_the_guards_and_serves_only_its_candidates(project):
    with reviewing(project, "--token", "secret") as server:

        def call(path, body=None, **headers):
            return ask(server.port, path, body, **{"Authorization": "Bearer secret", **JSON, **headers})

        assert eventually(lambda: call("/v1/review")[1]["upcoming"])
        candidate = f"/v1/candidates/{call('/v1/review')[1]['upcoming'][0]['id']}"
        answer = json.dumps({"label": "hum"})
        assert ask(server.port, f"{candidate}/audio")[0] == 401
        assert call(f"{candidate}/decision", answer, Origin="http://other.test")[0] == 403
        assert call("/v1/review", Host="other.test")[0] == 403
        for name in ("labels.csv", "..%2Ffinder%2Fmodel.json", "0"):
            assert call(f"/v1/candidates/{name}/audio")[0] == 404
        for body in ({}, {"label": 1}, {"label": "a;b"}, {"label": "hum", "file": "other.wav"}):
            assert call(f"{candidate}/decision", json.dumps(body))[0] == 422
        assert not (project / "labels.csv").exists()
        assert [call(f"{candidate}/decision", answer)[0] for _ in range(2)] == [200, 404]
    assert sorted(path.name for path in project.iterdir()) == ["doubting", "finder", "labels.csv", "site"]
