"""A real server in another process, on a free loopback port."""

import http.client
import json
import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager

from sounds import COMMAND

# A server that takes minutes over a file named slow.wav, on any machine: it stalls after the first 300 s.
_STALLING = """
import time
from hearabouts.cli import main
from hearabouts.web import uploads

def stalling(path, name, native_blocks=uploads.native_blocks):
    done_s = 0
    for block, rate in native_blocks(path, name):
        if name == "slow.wav" and done_s > 300:
            for start in range(0, len(block), rate // 50):
                time.sleep(0.02)
                yield block[start : start + rate // 50], rate
        else:
            yield block, rate
        done_s += len(block) / rate

uploads.native_blocks = stalling
main()
"""
STALLING = [sys.executable, "-c", _STALLING]


@contextmanager
def serving(model, *options, port=0, program=COMMAND, **environment):
    command = [*program, "serve", str(model), "--port", str(port), *map(str, options)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | environment) as process:
        try:
            yield int(re.search(r"http://.*:(\d+)/", process.stderr.readline())[1])
        finally:
            process.terminate()
        assert "Traceback" not in process.stderr.read()


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True


FORM = {"Content-Type": "multipart/form-data; boundary=edge-of-the-part"}


def form(content, name="a.wav", fields=()):
    """A multipart body with the file, and further (name, text) fields. A field of bytes is another file."""

    def part(field, value):
        is_file = not isinstance(value, str)
        head = f'Content-Disposition: form-data; name="{field}"' + (f'; filename="{name}"' if is_file else "")
        return f"--edge-of-the-part\r\n{head}\r\n\r\n".encode() + (value if is_file else value.encode()) + b"\r\n"

    return b"".join(part(*field) for field in [("file", content), *fields]) + b"--edge-of-the-part--\r\n"


def ask(port, path, body=None, method=None, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request(method or ("GET" if body is None else "POST"), path, body, FORM | headers)
        response = connection.getresponse()
        text = response.read().decode()
        return response.status, json.loads(text) if text and "json" in response.headers["Content-Type"] else text
    finally:
        connection.close()
