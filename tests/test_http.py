import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest
from serving import FORM, ask, form, serving
from sounds import RATE, lines, sound, write


@pytest.fixture(scope="module")
def uploads(tmp_path_factory):
    return tmp_path_factory.mktemp("uploads")


@pytest.fixture(scope="module")
def port(model, uploads):
    with serving(model.path, "--max-mb", 1, "--max-minutes", 1, TMPDIR=str(uploads)) as port:
        yield port


@pytest.fixture
def clip(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write(tmp_path / "20240302_060000.wav", sound("hum", 4) + sound("hiss", 4))


def test_answers_equal_those_of_predict_and_no_upload_is_kept(port, model, clip, run, uploads):
    body = form(clip.read_bytes(), clip.name)
    assert [ask(port, "/v1/predict", body)[1]] == lines(run("predict", model.path, clip.name, "--format", "jsonl")[1])
    assert (
        ask(port, "/v1/timeline?every=2&format=csv", body)[1]
        == run("predict", model.path, clip.name, "--every", 2, "--format", "csv")[1]
    )
    assert not list(uploads.iterdir())


def test_health_and_description(port):
    assert ask(port, "/health") == (200, {"status": "ok"})
    assert set(ask(port, "/openapi.json")[1]["paths"]["/v1/predict"]["post"]["responses"]) >= {"200", "413", "503"}


def test_every_client_gets_its_own_answer(port, model, tmp_path):
    paths = [write(tmp_path / f"{n}.wav", sound("hum", 1, n) + sound("hiss", 1, n) * n / 40) for n in range(48)]
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(lambda path: ask(port, "/v1/predict", form(path.read_bytes(), path.name))[1], paths))
    for path, answer in zip(paths, answers, strict=True):
        assert (answer["file"], answer["scores"]) == (path.name, pytest.approx(model.predict(path).scores, abs=1e-6))


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example"},
        {"Origin": "http://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
    ],
)
def test_foreign_hosts_and_origins_are_refused(port, clip, headers):
    assert ask(port, "/v1/predict", form(clip.read_bytes()), **headers)[0] == 403


def test_what_is_not_audio_is_refused_and_a_named_path_is_not_read(port, clip):
    status, answer = ask(port, "/v1/predict", form(str(clip).encode(), str(clip)))
    assert status == 400 and "not audio" in answer["detail"]
    assert (
        ask(port, "/v1/predict", f"file={clip}".encode(), **{"Content-Type": "application/x-www-form-urlencoded"})[0]
        == 422
    )


def test_too_large_and_too_long_are_413(port, tmp_path):
    assert ask(port, "/v1/predict", b"", **{"Content-Length": "2000000"})[0] == 413
    assert ask(port, "/v1/predict", iter([form(bytes(1_000_100))]))[0] == 413
    long = bytearray(write(tmp_path / "a.flac", np.zeros(70 * RATE)).read_bytes())
    assert ask(port, "/v1/predict", form(long))[0] == 413
    long[22:26] = bytes(4)  # now its header gives no length
    assert ask(port, "/v1/predict", form(long)) == (
        413,
        {"detail": "The recording is longer than the limit of 1 minutes."},
    )


def test_an_overloaded_server_answers_503_and_recovers(port, clip):
    def becomes(status):
        return any(ask(port, "/v1/predict", form(b"x"))[0] == status or time.sleep(0.05) for _ in range(200))

    head = "POST /v1/predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999\r\n"
    head += f"Content-Type: {FORM['Content-Type']}\r\n\r\n"
    with ExitStack() as stack:
        for _ in range(70):
            stack.enter_context(socket.create_connection(("127.0.0.1", port))).sendall(head.encode())
        assert becomes(503) and ask(port, "/health")[0] == 200
    assert becomes(400)


def test_another_address_needs_a_token(model, run):
    status, _, err = run("serve", model.path, "--host", "0.0.0.0")
    assert status == 2 and "needs a token" in err


def test_a_token_is_checked(model, clip):
    with serving(model.path, HEARABOUTS_TOKEN="s3cret") as port:
        body = form(clip.read_bytes())
        found = [
            ask(port, "/v1/predict", body, Authorization=given)[0] for given in ("", "Bearer wrong", "Bearer s3cret")
        ]
        assert found == [401, 401, 200] and ask(port, "/health")[0] == 200
