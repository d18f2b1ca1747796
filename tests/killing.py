"""Stopping the command at a chosen point of its work."""

import signal
import subprocess
import time

from sounds import COMMAND


def kill_when(command, reached, how=signal.SIGKILL):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would pass on that it ignores Ctrl-C
    with subprocess.Popen(
        [*COMMAND, *map(str, command)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:
        while not reached():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.002)
        process.send_signal(how)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode
