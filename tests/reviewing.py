"""A detector without doubts, and a real `review` server in another process."""

import os
import re
import subprocess
from contextlib import contextmanager

from sounds import COMMAND
from soundscape import stored_detector
from stored_models import edited


def decisive_detector(folder):
    """The stored detector with three times its logits, so that a soundscape's events are its only candidates."""

    def change(card):
        (ensemble,) = card["ensemble"]
        ensemble.update(temperature=ensemble["temperature"] / 3, offset=3 * ensemble["offset"])

    return edited(stored_detector(folder / "doubting"), folder / "finder", change)


@contextmanager
def reviewing(project, *options, port=0, program=COMMAND, **environment):
    """Reviews the model `finder` on `site/` in a project folder. Gives the process, with its `port`."""
    command = [*program, "review", "finder", "site", "--labels", "labels.csv", "--port", str(port), *options]
    with subprocess.Popen(command, cwd=project, stderr=subprocess.PIPE, text=True, env=os.environ | environment) as run:
        try:
            run.port = int(re.search(r"http://.*:(\d+)/", run.stderr.readline())[1])
            yield run
        finally:
            run.terminate()
        assert "Traceback" not in run.stderr.read()
