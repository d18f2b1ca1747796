"""A real server in another process, on a free loopback port."""

import http.client
import json
import os
import re
import subprocess
from contextlib import contextmanager

from sounds import COMMAND


@contextmanager
def serving(model, *options, program=COMMAND, **environment):
    command = [*program, "serve", str(model), "--port", "0", *map(str, options)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | environment) as process:
        try:
            yield int(re.search(r"http://.*:(\d+)/", process.stderr.readline())[1])
        finally:
            process.terminate()
        assert "Traceback" not in process.stderr.read()


FORM = {"Content-Type": "multipart/form-data; boundary=edge-of-the-part"}


def form(content, name="a.wav", fields=()):
    """A multipart body with the file, and further (name, text) fields. A field of bytes is another file."""

    def part(field, value):
        is_file = not isinstance(value, str)
        head = f'Content-Disposition: form-data; name="{field}"' + (f'; filename="{name}"' if is_file else "")
        return f"--edge-of-the-part\r\n{head}\r\n\r\n".encode() + (value if is_file else value.encode()) + b"\r\n"

    return b"".join(part(*field) for field in [("file", content), *fields]) + b"--edge-of-the-part--\r\n"


def ask(port, path, body=None, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request("GET" if body is None else "POST", path, body, FORM | headers)
        response = connection.getresponse()
        text = response.read().decode()
        return response.status, json.loads(text) if "json" in response.headers["Content-Type"] else text
    finally:
        connection.close()
