"""Chromium, and pages in it at a phone's and a desktop's size."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

MARKUP = "<img src=x onerror=alert(1)>"
SCREENS = {
    "phone": {"viewport": {"width": 390, "height": 664}, "has_touch": True, "is_mobile": True},
    "desktop": {"viewport": {"width": 1280, "height": 720}},
}
expect.set_options(timeout=20_000)


@contextmanager
def chromium(*arguments):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[*arguments, "--disable-quic"])


def fake_microphone(recording):
    """Chromium's arguments for a microphone that plays this file, and needs no permission."""
    return [
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={recording}",
    ]


@contextmanager
def watched_page(browser, screen):
    """A page that may log no error, open no dialog, ask no other host and be no wider than its screen.

    A test that provokes failed requests, which the browser logs, sets `page.requests_may_fail`.
    """
    problems = []

    def on_console(message):
        is_expected = page.requests_may_fail and message.text.startswith("Failed to load resource")
        if message.type == "error" and not is_expected:
            problems.append(message.text)

    def on_request(request):
        if not request.url.startswith(("http://127.0.0.1:", "data:", "blob:", "file:")):
            problems.append(request.url)

    def on_dialog(dialog):
        problems.append("dialog")
        dialog.dismiss()

    with browser.new_page(**SCREENS[screen]) as page:
        page.screen, page.requests_may_fail = screen, False
        page.on("console", on_console)
        page.on("request", on_request)
        page.on("dialog", on_dialog)
        page.on("pageerror", lambda error: problems.append(str(error)))
        yield page
        assert page.evaluate("document.documentElement.scrollWidth") <= SCREENS[screen]["viewport"]["width"]
    assert problems == []


def touch(locator, **options):
    """Tap on a phone, click on a desktop."""
    (locator.tap if locator.page.screen == "phone" else locator.click)(**options)
