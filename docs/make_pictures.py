"""Makes the README's pictures from the demo. Usage: make demo && .venv/bin/python docs/make_pictures.py [DEMO]"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from playwright.sync_api import expect, sync_playwright

DOCS = Path(__file__).parent
sys.path.append(str(DOCS.parent / "tests"))
from reviewing import reviewing  # noqa: E402
from serving import serving  # noqa: E402
from soundscape import soundscape, stored_detector  # noqa: E402


def review_picture(page, project):
    """The tests' detector on generated events, after some decisions."""
    stored_detector(project / "finder")
    events = [(("chirp", "hum")[number % 2], 5 + 14 * number, 7 + 14 * number) for number in range(20)]
    (project / "site").mkdir()
    soundfile.write(project / "site" / "synthetic.wav", soundscape(events, 290), 16_000)
    with reviewing(project) as server:
        page.goto(f"http://127.0.0.1:{server.port}/")
        page.wait_for_selector("#candidate")
        decided = 0
        while decided < 20 or page.inner_text("#proposed") != "chirp":
            page.keyboard.press("y" if page.inner_text("#threshold").startswith("over") else "n")
            decided += 1
            expect(page.locator("#decided")).to_contain_text(f"{decided} reviewed")
        page.screenshot(path=DOCS / "review.png", full_page=True)


demo = Path(sys.argv[1] if sys.argv[1:] else "hearabouts-demo").resolve()
tests = [line.split() for line in (demo / "data/evaluation_setup/fold1_evaluate.csv").read_text().splitlines()[1:]]
walk = [
    soundfile.read(demo / "data" / name)[0]
    for scene in ("park", "street_traffic", "metro", "shopping_mall")
    for name in [name for name, label in tests if label == scene and name.endswith("-a.wav")][:3]
]

with tempfile.TemporaryDirectory() as folder, serving(demo / "model") as port, sync_playwright() as playwright:
    soundfile.write(Path(folder) / "synthetic-walk.wav", np.concatenate(walk), 16_000)
    page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(
        viewport={"width": 1100, "height": 885}
    )
    page.goto((demo / "model.report.html").as_uri())
    page.screenshot(path=DOCS / "report.png")
    page.goto(f"http://127.0.0.1:{port}/")
    page.select_option("#every", "5")
    page.set_input_files("#file", Path(folder) / "synthetic-walk.wav")
    page.wait_for_selector("#result .scores td")
    page.evaluate("scrollTo(0, 0)")
    page.wait_for_timeout(500)  # for the player to read the length
    page.screenshot(path=DOCS / "page.png")
    review_picture(page, Path(folder))
