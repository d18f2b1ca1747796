"""The page of `serve` in Chromium. A test that takes `page` runs at a phone's and at a desktop's size."""

import re
from contextlib import ExitStack

import numpy as np
import pytest
from browsing import MARKUP, SCREENS, chromium, fake_microphone, touch, watched_page
from playwright.sync_api import expect
from serving import STALLING, eventually, serving
from sounds import RATE, sound, write
from stored_models import FROZEN, at_32_khz, edited

import hearabouts
from hearabouts.jobs.palette import colour

LONG_NAME = "chirping birds"
SOUNDS = {"chirp": LONG_NAME, "hiss": MARKUP, "hum": "hum"}  # and the served model's labels for them


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    microphone = write(tmp_path_factory.mktemp("microphone") / "a.wav", sound("hum", 5, rate=48_000), 48_000)
    with chromium(*fake_microphone(microphone)) as browser:
        yield browser


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    def change(card):
        card["labels"] = list(SOUNDS.values())
        for ensemble in card["ensemble"]:
            ensemble["familiarity_weights"] = []  # nothing is unsure

    root = tmp_path_factory.mktemp("served")
    return edited(hearabouts.ensemble([FROZEN, FROZEN], root / "both").path, root / "model", change)


@pytest.fixture(scope="module")
def uploads(tmp_path_factory):
    return tmp_path_factory.mktemp("uploads")


@pytest.fixture(scope="module")
def url(model, uploads):
    with serving(model, program=STALLING, TMPDIR=str(uploads)) as port:
        yield f"http://127.0.0.1:{port}/"


@pytest.fixture(params=SCREENS)
def page(request, browser, url):
    with watched_page(browser, request.param) as page:
        page.goto(url)
        expect(page.locator("#drop")).to_be_visible()
        yield page


@pytest.fixture
def desktop(browser):
    with watched_page(browser, "desktop") as page:
        yield page


@pytest.fixture
def walk(tmp_path):
    return write(tmp_path / f"{MARKUP}.wav", np.concatenate([sound("hum", 4), np.zeros(2 * RATE), sound("hiss", 4)]))


@pytest.fixture(scope="module")
def three_minutes(tmp_path_factory):
    """36 sounds of 5 s each."""
    sounds = [sound(kind, 5) for kind in ("hum", "chirp")] * 18
    return write(tmp_path_factory.mktemp("long") / "long.wav", np.concatenate(sounds))


def choose(page, path):
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Choose a file").press("Enter")
    chooser.value.set_files(path)


def show(page, path):
    choose(page, path)
    expect(page.locator("#name")).to_have_text(path.name)


def answer(page, panel="#result"):
    return page.locator(f"{panel} .answer .name")


def bars(page, panel="#result"):
    return page.locator(f"{panel} .timeline button")


def position(page):
    return page.locator("#player").evaluate("player => player.currentTime")


def play_on_to(page, seconds):
    """Let playback run into `seconds`, without waiting for all that lies before."""
    page.locator("#player").evaluate("(player, at) => { player.currentTime = at; }", seconds - 0.2)
    page.wait_for_function("at => document.getElementById('player').currentTime > at + 0.3", arg=seconds)


def posts(page):
    """The paths that the page posts to from here on."""
    paths = []
    page.on("request", lambda request: request.method == "POST" and paths.append(request.url.split("/v1/")[1]))
    return paths


def edit_views(page, change):
    """Let `change` edit each view on its way from the server."""

    def on_route(route):
        view = route.fetch().json()
        change(view)
        route.fulfill(json=view)

    page.route("**/v1/uploads/*/view*", on_route)


def test_a_recording_is_shown_played_and_downloaded(page, walk):
    expect(page.locator("#class-list li")).to_have_text(list(SOUNDS.values()))
    show(page, walk)
    expect(bars(page)).to_have_text(["hum", "Silent", MARKUP])
    expect(page.locator("#result thead th")).to_have_text(["class", "ensemble", "1-cold", "2-cold"])
    expect(page.locator("#result .frequencies span")).to_have_text(["8 kHz", "4.5", "2", "0.5"])
    expect(page.locator("#result .legend h3")).to_have_text("Total time by class")
    expect(page.locator("#result .legend .total")).to_have_text(["4 s (40 %)", "4 s (40 %)", "2 s (20 %)"])
    touch(bars(page).last)
    expect(answer(page)).to_have_text(MARKUP)
    expect(page.locator("#result .when")).to_contain_text("0:06 to 0:10 · mean of 4 segments")
    page.wait_for_function("() => document.getElementById('player').played.length")
    assert page.locator("#player").evaluate("player => player.played.start(0)") == pytest.approx(6, abs=0.2)
    with page.expect_download() as download:
        touch(page.get_by_role("button", name="Audacity"))
    assert download.value.path().read_text().splitlines()[::4] == [
        "0.000000\t1.000000\thum",
        "4.000000\t5.000000\t(silent)",
        f"8.000000\t9.000000\t{MARKUP}",
    ]
    assert page.locator("img").count() == 0


def test_every_name_and_time_can_be_read_and_the_view_follows_playback(page, three_minutes):
    page.select_option("#every", "5")
    show(page, three_minutes)
    rows, names = page.locator(".rows button"), page.locator("#result .timeline span")
    cut_off = """nodes => nodes.filter((node) =>
        node.scrollWidth > node.clientWidth || node.offsetWidth > node.parentNode.clientWidth).length"""
    expect(rows.locator(".name")).to_have_text(["hum", LONG_NAME] * 18)
    expect(rows.last.locator(".time")).to_have_text("2:55 to 3:00")
    expect(names.filter(visible=True)).to_have_count(36)
    assert names.evaluate_all(cut_off) == rows.locator("span").evaluate_all(cut_off) == 0

    # Playback runs out of the view, with no seek that could have moved it.
    expect(bars(page).nth(10)).not_to_be_in_viewport()
    page.locator("#player").evaluate("player => { player.playbackRate = 16; player.muted = true; player.play(); }")
    page.wait_for_function("() => document.getElementById('player').currentTime > 52")
    page.locator("#player").evaluate("player => player.pause()")
    expect(page.locator("#result .playhead")).to_be_in_viewport()
    expect(page.locator(".rows [data-playing]")).to_be_in_viewport(ratio=0.9)
    expect(bars(page).first).not_to_be_in_viewport()

    touch(page.get_by_role("button", name="Fit"))
    expect(bars(page).first).to_be_in_viewport()
    expect(bars(page).last).to_be_in_viewport()
    expect(names.nth(1)).to_be_hidden()  # rather than "c…"
    for _ in range(4):
        touch(page.get_by_role("button", name="Zoom in"))
    expect(names.nth(1)).to_be_visible()
    overview = page.locator(".overview")
    touch(overview, position={"x": overview.bounding_box()["width"] - 2, "y": 10})
    expect(bars(page).last).to_be_in_viewport()


def test_the_answer_to_a_tap_is_on_the_screen_and_stays_while_playback_goes_on(page, three_minutes):
    show(page, three_minutes)
    page.locator(".rows button").first.evaluate("row => row.scrollIntoView({block: 'end'})")
    page.locator(".rows button").first.press("Enter")
    row, panel = (page.locator(part).first.bounding_box() for part in (".rows button", "#result .answer"))
    assert row["y"] + row["height"] <= panel["y"] or row["x"] + row["width"] <= panel["x"]  # it is not covered
    page.evaluate("scrollTo(0, 0)")
    for target, name in [(bars(page).nth(1), LONG_NAME), (page.locator(".rows button").nth(2), "hum")]:
        touch(target)
        expect(answer(page)).to_have_text(name)
        expect(page.locator("#result .answer")).to_be_in_viewport(ratio=0.99)
    play_on_to(page, 15)
    page.locator("#player").evaluate("player => player.pause()")
    expect(page.locator("#result .when")).to_contain_text("0:10 to 0:15")
    page.locator("#player").evaluate("player => { player.currentTime = 16.5; }")
    touch(page.get_by_role("button", name="Follow playback"))
    expect(page.locator("#result .when")).to_contain_text("0:16 to 0:17")
    expect(answer(page)).to_have_text(LONG_NAME)


def test_enter_plays_the_focused_segment_and_space_pauses(page, three_minutes):
    show(page, three_minutes)
    player = page.locator("#player")
    for group in (bars(page), page.locator(".rows button")):
        group.first.focus()
        page.keyboard.press("ArrowRight")
        expect(group.nth(1)).to_be_focused()
        expect(page.locator("#keys")).to_contain_text("Space plays or pauses")
        expect(page.locator("#keys")).to_be_visible()
        page.keyboard.press("Enter")
        play_on_to(page, 100)
        page.keyboard.press("Space")
        expect(player).to_have_js_property("paused", True)
        assert position(page) > 100
        page.keyboard.press("Enter")
        expect(player).to_have_js_property("paused", False)
        page.keyboard.press("Space")
        assert 5 <= position(page) < 50
        expect(page.locator("#result .when")).to_contain_text("0:05 to 0:10")
    page.keyboard.press("Shift+ArrowLeft")
    expect(page.locator("#result .when")).to_contain_text("0:04 to 0:05")
    page.keyboard.press("End")
    expect(page.locator("#result .when")).to_contain_text("2:55 to 3:00")
    expect(bars(page).last).to_be_in_viewport(ratio=0.9)


def test_unsure_and_background_are_named_and_explained(page, walk):
    def change(view):
        for row in [*view["predictions"], *view["segments"]]:
            if row["label"] == "hum":
                row |= {"status": "unsure", "score": 1.0, "unsure_because": "unfamiliar"}
            elif row["label"]:
                row |= {"status": "background", "label": None, "score": None, "labels": []}

    edit_views(page, change)
    show(page, walk)
    expect(bars(page)).to_have_text(["hum?", "Silent", "Background"])
    expect(page.locator(".rows .name")).to_have_text(["Unsure: hum?", "Silent", "Background"])
    expect(page.locator("#result .legend .name")).to_have_text(["Unsure", "Background", "Silent"])
    expect(page.locator("#result .answer h3")).to_have_text("Unsure")
    explanation = page.locator("#result .explanation")
    expect(explanation).to_have_text(re.compile("unlike the training clips, so even a high score .* guess is hum"))
    touch(bars(page).last)
    expect(page.locator("#result .answer h3")).to_have_text("Background")
    expect(explanation).to_have_text("None of the model's classes is heard here.")
    expect(explanation).to_be_in_viewport()


def test_a_folder_a_renamed_file_and_what_is_not_audio_each_get_their_own_error(page, walk, tmp_path):
    page.requests_may_fail = True
    error, devtools = page.locator(".error"), page.context.new_cdp_session(page)

    def drop(path):
        data = {"items": [], "files": [str(path)], "dragOperationsMask": 1}
        for step in ("dragEnter", "dragOver", "drop"):
            devtools.send("Input.dispatchDragEvent", {"type": step, "x": 100, "y": 120, "data": data})

    (tmp_path / "recordings").mkdir()
    drop(tmp_path / "recordings")
    expect(error).to_contain_text("recordings is a folder")
    (tmp_path / "notes.txt").write_text("hello")
    drop(tmp_path / "notes.txt")
    expect(error).to_have_text(re.compile("notes.txt: .*not audio"))

    paths = []
    page.on("response", lambda response: paths.append(response.url))
    drop(walk)
    expect(bars(page)).to_have_count(3)
    walk.rename(tmp_path / "renamed.wav")
    # With the server's copy gone too, the page has to read the file again.
    page.request.delete(next(path for path in reversed(paths) if path.endswith("/view")).removesuffix("/view"))
    page.select_option("#every", "2")
    expect(error).to_contain_text("cannot be read. If it has been renamed")
    expect(error).to_be_in_viewport()
    expect(page.locator("#every")).to_have_value("")


def test_the_token_form_stays_until_it_is_right_and_the_page_follows_a_restart(browser, model, walk):
    def enter(page, token):
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")

    with ExitStack() as stack:
        pages = [stack.enter_context(watched_page(browser, screen)) for screen in SCREENS]
        with serving(model, HEARABOUTS_TOKEN="first-token") as port:
            for page in pages:
                page.requests_may_fail = True
                page.goto(f"http://127.0.0.1:{port}/")
                for token, problem in [("first–token", "contains “–”"), ("5€", "contains “€”"), ("x", "token.")]:
                    enter(page, token)
                    expect(page.locator("#login .problem")).to_have_text(re.compile(f"That is not the .*{problem}"))
                enter(page, " first-token ")
                show(page, walk)
        for page in pages:
            page.select_option("#every", "5")
            expect(page.locator(".error")).to_contain_text("The server does not answer")
        with serving(FROZEN, port=port, HEARABOUTS_TOKEN="second-token"):
            for page in pages:
                page.select_option("#every", "2")
                expect(page.locator("#login")).to_contain_text("The server's token has changed")
                expect(page.locator("#login")).to_be_in_viewport()
                enter(page, "second-token")
                expect(page.locator("#result thead th")).to_have_text(["class", "score"])
                expect(page.locator("#result tbody tr").first.locator("td")).to_have_count(1)
                expect(page.locator("#class-list li")).to_have_text(list(SOUNDS))
                expect(page.locator("#model")).to_contain_text(FROZEN.name)
                expect(page.locator("#login, .error").filter(visible=True)).to_have_count(0)


def test_a_file_is_uploaded_once_for_all_segment_lengths_and_deleted_on_leaving(page, walk, uploads):
    before, posted, waiting = set(uploads.iterdir()), posts(page), []
    page.route("**/v1/uploads", lambda route: waiting.append(route))
    choose(page, walk)
    expect(page.locator(".progress")).to_contain_text("Uploading")
    page.select_option("#every", "5")  # while the upload is under way
    assert eventually(lambda: page.evaluate("1") and waiting)  # events arrive only during a call to the page
    waiting[0].continue_()
    expect(page.locator("#facts")).to_have_text("10 s in segments of 5 s")
    page.select_option("#every", "2")
    expect(page.locator("#facts")).to_have_text("10 s in segments of 2 s")
    assert [path.split("/")[-1] for path in posted] == ["uploads", "view?every=5", "view?every=2"]
    (folder,) = set(uploads.iterdir()) - before
    page.unroute_all()
    page.reload()
    assert eventually(lambda: not folder.exists())


def test_an_analysis_shows_its_progress_and_cancel_stops_the_server(page, walk, uploads, tmp_path):
    show(page, walk)
    before = set(uploads.iterdir())
    choose(page, write(tmp_path / "slow.wav", np.zeros(600 * 1000), 1000))
    expect(page.locator(".progress")).to_have_text(re.compile(r"Analysing slow.wav[1-9]\d\s%"))
    expect(page.locator(".progress")).to_be_in_viewport()
    (folder,) = set(uploads.iterdir()) - before
    touch(page.get_by_role("button", name="Cancel"))
    expect(page.locator(".progress")).to_be_hidden()
    assert eventually(lambda: not folder.exists())  # the file stays for as long as it is being read
    expect(page.locator("#name")).to_have_text(walk.name)
    expect(page.locator(".error")).to_be_hidden()


def test_live_mode_keeps_the_files_result_and_the_focus_and_notices_a_lost_microphone(page, walk):
    page.evaluate(
        """() => {
          const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
          navigator.mediaDevices.getUserMedia = async (options) => (window.stream = await open(options));
        }"""
    )
    show(page, walk)
    touch(page.get_by_role("button", name="Listen live"))
    expect(answer(page, "#live")).to_have_text("hum")
    bar = bars(page, "#live").first
    bar.focus()
    when = page.locator("#live .when")
    expect(when).not_to_have_text(when.inner_text())
    expect(bar).to_be_focused()
    expect(bars(page)).to_have_text(["hum", "Silent", MARKUP])

    if page.screen == "desktop":  # it takes seconds, and the width plays no part
        page.evaluate("stream.getTracks()[0].enabled = false")
        expect(page.locator("#live-state")).to_contain_text("gives no signal")
    page.evaluate("stream.getTracks()[0].stop()")
    expect(page.locator(".error")).to_contain_text("The microphone has been disconnected")
    expect(page.locator("#live")).not_to_contain_text("Silent")
    expect(page.get_by_role("button", name="Listen live")).to_be_visible()
    touch(page.get_by_role("button", name="Close"))
    touch(bars(page).last)
    expect(answer(page)).to_have_text(MARKUP)


def test_the_axis_and_the_microphone_follow_the_models_rate(desktop, tmp_path):
    headset = """
        window.AudioContext = class extends AudioContext {
          constructor(options) { super({ sampleRate: 16000, ...options }); }
          createMediaStreamSource(stream) {
            window.capturedAt = this.sampleRate;
            window.stream = stream;
            return super.createMediaStreamSource(stream);
          }
        };"""
    with serving(edited(FROZEN, tmp_path / "model", at_32_khz)) as port:
        desktop.add_init_script(headset)
        desktop.goto(f"http://127.0.0.1:{port}/")
        desktop.get_by_role("button", name="Listen live").click()
        expect(desktop.locator("#live .when")).to_contain_text("dBFS")
        expect(desktop.locator("#live .frequencies span")).to_have_text(["16 kHz", "9", "4", "1"])
        desktop.get_by_role("button", name="Stop listening").click()
        assert desktop.evaluate("[capturedAt, stream.active]") == [32_000, False]


def test_several_labels_stay_apart_though_one_has_a_comma(desktop, tmp_path, walk):
    def change(card):
        card |= {"multi_label": True, "labels": ["Chirp, tweet", "Hiss", "Hum"]}
        card["ensemble"][0] |= {"offset": 10.0, "familiarity_weights": []}  # every class is detected

    with serving(edited(FROZEN, tmp_path / "model", change)) as port:
        desktop.goto(f"http://127.0.0.1:{port}/")
        show(desktop, walk)
        assert sorted(answer(desktop).inner_text().split("; ")) == ["Chirp, tweet", "Hiss", "Hum"]


def test_a_recordings_classes_differ_in_colour_when_the_model_has_more_classes_than_colours(desktop, url, walk):
    def with_more_classes(view):
        labels = [f"class {number}" for number in range(30)]
        labels[::10] = view["model"]["labels"]  # places that share a colour
        view["model"] |= {"labels": labels, "colours": [colour(index) for index in range(30)]}

    def colours(part):
        backgrounds = "nodes => nodes.map((node) => getComputedStyle(node).backgroundColor)"
        return set(desktop.locator(f"#result {part} [data-status=ok]").evaluate_all(backgrounds))

    edit_views(desktop, with_more_classes)
    desktop.goto(url)
    show(desktop, walk)
    assert len(colours(".timeline")) == 2 and colours(".timeline") == colours(".legend") == colours(".rows")
