"""The page of `serve` for a detector, in Chromium."""

import pytest
from browsing import MARKUP, SCREENS, chromium, fake_microphone, touch, watched_page
from playwright.sync_api import expect
from serving import serving
from sounds import sound, write
from soundscape import soundscape, stored_detector
from stored_models import FROZEN, edited

import hearabouts


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    samples = soundscape([("hum", 3, 6)], seconds=6, rate=48_000)
    microphone = write(tmp_path_factory.mktemp("microphone") / "a.wav", samples, 48_000)
    with chromium(*fake_microphone(microphone)) as browser:
        yield browser


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    root, labels = tmp_path_factory.mktemp("served"), [MARKUP, "hiss", "hum"]
    return edited(stored_detector(root / "plain"), root / "model", lambda card: card.update(labels=labels))


@pytest.fixture(scope="module")
def url(detector):
    with serving(detector) as port:
        yield f"http://127.0.0.1:{port}/"


@pytest.fixture(params=SCREENS)
def page(request, browser, url):
    with watched_page(browser, request.param) as page:
        page.goto(url)
        yield page


@pytest.fixture
def desktop(browser):
    with watched_page(browser, "desktop") as page:
        yield page


@pytest.fixture
def recording(tmp_path):
    return write(tmp_path / "site.wav", soundscape())


def show(page, path):
    page.set_input_files("#file", path)
    expect(page.locator("#name")).to_have_text(path.name)


def test_events_are_drawn_listed_counted_played_and_downloaded(page, detector, recording, run):
    first, second, third = hearabouts.load(detector).detect(recording)
    rows, bars, player = page.locator(".rows button"), page.locator(".lanes button"), page.locator("#player")
    answer = page.locator("#result .answer .name")
    show(page, recording)
    expect(page.locator("#every")).to_be_hidden()
    expect(page.locator("#facts")).to_have_text("3 events in 30 s")
    expect(page.locator(".lane-names span")).to_have_text(["hum", MARKUP])
    expect(rows.locator(".name")).to_have_text(["hum", MARKUP, "hum"])
    expect(rows.nth(1).locator(".time")).to_have_text(f"0:{second.start_s:g} to 0:{second.end_s:g}")
    expect(rows.nth(1).locator(".score")).to_have_text(f"{100 * second.score:.0f} %")
    hum_s = first.end_s - first.start_s + third.end_s - third.start_s
    expect(page.locator(".counts tbody tr").first.locator("> *")).to_have_text(["hum", "2", f"{hum_s:g} s", "60 %"])
    expect(page.locator(".counts .absent")).to_have_text("Not found: hiss.")
    expect(answer).to_have_text("Background")
    track, bar = page.locator("#result .track").bounding_box(), bars.last.bounding_box()
    assert 30 * (bar["x"] - track["x"]) / track["width"] == pytest.approx(third.start_s, abs=0.1)

    touch(rows.nth(1))
    expect(answer).to_have_text(MARKUP)
    expect(page.locator("#result .answer")).to_be_in_viewport(ratio=0.99)
    page.wait_for_function("() => (player => player.played.length && player.paused)(document.querySelector('audio'))")
    played = player.evaluate("player => [player.played.start(0), player.currentTime]")
    assert played[0] == pytest.approx(second.start_s - 1, abs=0.2) and second.end_s + 1 <= played[1] < third.start_s
    touch(page.get_by_role("button", name="Follow playback"))
    expect(page.locator("#result .when")).to_have_text(f"0:{second.end_s:g} to 0:{third.start_s:g}")

    with page.expect_download() as download:
        touch(page.get_by_role("button", name="Audacity"))
    assert download.value.path().read_text() == run("detect", detector, recording, "--format", "audacity")[1]
    assert page.locator("img").count() == 0


def test_events_at_the_same_time_can_each_be_chosen_and_rare_classes_share_a_lane(page, recording):
    def with_more_events(route):
        view = route.fetch().json()
        more = [view["events"][-1] | {"label": f"bird {number}"} for number in range(8)]
        view["events"] += more
        view["thresholds"] |= {event["label"]: 0.5 for event in more}
        view["model"] |= {"labels": list(view["thresholds"]), "colours": ["#56b4e9"] * 11}
        route.fulfill(json=view)

    page.route("**/v1/uploads/*/events", with_more_events)
    show(page, recording)
    bars = page.locator(".lanes button")
    expect(page.locator(".lane-names span")).to_have_text(["hum", *(f"bird {n}" for n in range(6)), "Other classes"])
    touch(bars.nth(2))
    expect(page.locator("#result .answer .name")).to_have_text("hum")
    expect(page.locator("#result .when")).to_contain_text("overlaps bird 0; bird 1")
    touch(bars.nth(3))
    expect(page.locator(".rows [aria-current] .name")).to_have_text("bird 0")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#result .answer .name")).to_have_text("bird 1")


def test_a_recording_without_events_says_so_and_the_next_one_is_shown_in_full(page, recording, tmp_path):
    show(page, write(tmp_path / "quiet.wav", soundscape([], seconds=5)))
    expect(page.get_by_role("heading", name="No events found")).to_be_in_viewport()
    expect(page.locator("#result .columns > *").filter(visible=True)).to_have_count(0)
    show(page, recording)
    expect(page.locator(".rows button").filter(visible=True)).to_have_count(3)
    expect(page.locator(".nothing")).to_be_hidden()


def test_live_listening_names_a_class_or_the_background(desktop, url):
    desktop.goto(url)
    desktop.get_by_role("button", name="Listen live").click()
    for name in ("Background", "hum"):
        expect(desktop.locator("#live .legend")).to_contain_text(name)
    expect(desktop.locator("#live thead th")).to_have_text(["class", "score", "threshold"])


def test_an_open_page_follows_its_server_from_a_detector_to_a_classifier(desktop, detector, recording, tmp_path):
    with serving(detector) as port:
        desktop.goto(f"http://127.0.0.1:{port}/")
        show(desktop, recording)
    with serving(FROZEN, port=port):
        show(desktop, write(tmp_path / "hum.wav", sound("hum", 2)))
        expect(desktop.locator("#every")).to_be_visible()
        expect(desktop.locator(".segments h3")).to_have_text("Segments")
        expect(desktop.locator(".lanes, .counts")).to_have_count(0)
