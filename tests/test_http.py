import base64
import http.client
import io
import socket
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import numpy as np
import pytest
import uvicorn
from fastapi import HTTPException, UploadFile
from PIL import Image
from serving import FORM, STALLING, ask, eventually, form, serving
from sounds import RATE, lines, sound, write
from soundscape import assert_found, soundscape, stored_detector
from stored_models import ENSEMBLE, FROZEN, at_32_khz, edited

import hearabouts
from hearabouts.inference.recording import Recording
from hearabouts.web import events
from hearabouts.web.access import Access
from hearabouts.web.app import create_app
from hearabouts.web.guard import Limits
from hearabouts.web.kept import KeptUploads


@pytest.fixture(scope="module")
def model():
    return hearabouts.load(ENSEMBLE)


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


def test_form_fields_work_like_query_parameters(port, clip):
    content = clip.read_bytes()
    by_query = ask(port, "/v1/timeline?every=2&format=csv&min_score=1", form(content))
    assert by_query[1].count("unsure") == 2
    assert ask(port, "/v1/timeline?every=2", form(content, fields=[("format", "csv"), ("min_score", "1")])) == by_query
    assert len(ask(port, "/v1/view", form(content, fields=[("every", "0.5")]))[1]["predictions"]) == 8


@pytest.mark.parametrize(
    ("path", "fields", "named"),
    [
        ("/v1/predict?every=2", [], "every"),
        ("/v1/predict", [("every", "2")], "every"),
        ("/v1/view?minscore=0.5", [], "minscore"),
        ("/v1/uploads?every=2", [], "every"),
        ("/v1/uploads/any/view", [], "file"),
        ("/v1/timeline", [("format", "xml")], "format"),
        ("/v1/timeline", [("every", "nan")], "every"),
        ("/v1/timeline", [("every", b"2")], "every"),
        ("/v1/timeline?every=1", [("every", "2")], "every"),
        ("/v1/timeline?every=1&every=2", [], "every"),
        ("/v1/predict", [("file", b"another recording")], "file"),
        ("/v1/predict", [("file2", b"another recording")], "file2"),
        ("/v1/detect?every=2", [], "every"),
        ("/v1/detect?only=humm", [], "only"),
        ("/v1/detect", [("only", b"hum")], "only"),
        ("/v1/detect?threshold=high", [], "threshold"),
        ("/v1/detect?threshold=nan", [], "threshold"),
        ("/v1/detect", [("threshold", "hum=0")], "threshold"),
        ("/v1/detect", [("threshold", "humm=0.5")], "threshold"),
    ],
)
def test_unknown_wrong_and_repeated_fields_are_refused_by_name(port, clip, path, fields, named):
    status, answer = ask(port, path, form(clip.read_bytes(), fields=fields))
    assert status == 422 and [problem["loc"][-1] for problem in answer["detail"]] == [named]


def test_scripts_and_styles_have_their_media_types_whatever_the_system_says():
    misled = "import mimetypes; [mimetypes.add_type('text/plain', end) for end in ('.js', '.css', '.html')]"
    with serving(FROZEN, program=[sys.executable, "-c", f"{misled}; from hearabouts.cli import main; main()"]) as port:
        for path, expected in [("/page.js", "text/javascript"), ("/page.css", "text/css"), ("/", "text/html")]:
            with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
                connection.request("GET", path)
                assert connection.getresponse().headers.get_content_type() == expected


def test_a_model_at_32_khz_is_served_at_its_own_rate(tmp_path):
    model = hearabouts.load(edited(FROZEN, tmp_path / "model", at_32_khz))
    clip = write(tmp_path / "a.wav", sound("hiss", 2, rate=48_000), 48_000)
    with serving(model.path) as port:
        assert ask(port, "/v1/model")[1]["sample_rate"] == 32_000
        answer = ask(port, "/v1/predict", form(clip.read_bytes()))[1]
    assert (answer["end_s"], answer["scores"]) == (2, pytest.approx(model.predict(clip).scores, abs=1e-6))


def test_health_and_description(port):
    assert ask(port, "/health") == (200, {"status": "ok"})
    route = ask(port, "/openapi.json")[1]["paths"]["/v1/timeline"]["post"]
    assert set(route["responses"]) >= {"200", "413", "503"}
    assert {parameter["name"] for parameter in route["parameters"]} == {"every", "format", "min_score"}
    route = ask(port, "/openapi.json")[1]["paths"]["/v1/detect"]["post"]
    assert set(route["responses"]) >= {"200", "413", "503"}
    assert {each["name"]: each["schema"]["type"] for each in route["parameters"]} == {
        "only": "array",
        "threshold": "array",
    }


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
    assert ask(port, "/v1/detect", form(str(clip).encode(), str(clip))) == (status, answer)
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
    for path in ("/v1/predict", "/v1/detect"):
        assert ask(port, path, form(long)) == (413, {"detail": "The recording is longer than the limit of 1 minutes."})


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
        for method, path in [("GET", "/v1/access"), ("POST", "/v1/uploads"), ("DELETE", "/v1/uploads/any")]:
            assert ask(port, path, method=method)[0] == 401


def test_a_kept_upload_is_viewed_at_any_segment_length_until_it_is_deleted(port, clip, uploads):
    body = form(clip.read_bytes(), clip.name)
    status, answer = ask(port, "/v1/uploads", body)
    path = f"/v1/uploads/{answer['id']}"
    assert status == 201 and ask(port, path)[1] == {"duration_s": 4, "done_s": 0}
    for every in (1, 2):
        assert ask(port, f"{path}/view?every={every}", method="POST") == ask(port, f"/v1/view?every={every}", body)
    assert ask(port, path)[1] == {"duration_s": 4, "done_s": 4}
    assert ask(port, path, method="DELETE")[0] == 204 and not list(uploads.iterdir())
    assert ask(port, f"{path}/view", method="POST")[0] == 404


def test_a_view_says_why_a_segment_is_unsure(port, model, clip, tmp_path):
    def reason(path, query):
        return ask(port, f"/v1/view?every=9{query}", form(path.read_bytes()))[1]["predictions"][0]["unsure_because"]

    familiar, strange = (write(tmp_path / f"{kind}.wav", sound(kind)) for kind in ("hum", "clicks"))
    assert model.predict(strange).familiarity < 0 <= model.predict(familiar).familiarity
    assert [reason(familiar, ""), reason(familiar, "&min_score=1"), reason(strange, "")] == [
        None,
        "low_score",
        "unfamiliar",
    ]


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    return hearabouts.load(stored_detector(tmp_path_factory.mktemp("detector") / "model"))


@pytest.fixture(scope="module")
def detector_port(detector):
    with serving(detector.path) as port:
        yield port


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write(tmp_path / "REC_20240302_060000.wav", soundscape())


def test_the_description_says_whether_the_model_is_a_detector(port, detector_port):
    about = ask(detector_port, "/v1/model")[1]
    assert (about["is_detector"], about["thresholds"]) == (True, {"chirp": 0.6, "hiss": 0.6, "hum": 0.6})
    assert ask(port, "/v1/model")[1]["is_detector"] is False


def test_events_equal_those_of_detect_for_any_model(port, model, detector_port, detector, site, uploads):
    body = form(site.read_bytes(), site.name)
    for own_port, own_model in [(port, model), (detector_port, detector)]:
        found = ask(own_port, "/v1/detect", body)[1]
        assert found and found == [event.to_dict() for event in own_model.detect(site.name)]
    assert_found(found)
    assert found[0]["time"].startswith("2024-03-02T06:00:0") and not list(uploads.iterdir())


@pytest.mark.parametrize(
    ("query", "fields", "labels"),
    [
        ("only=hum", [], ["hum", "hum"]),
        ("only=chirp", [("only", "Hum")], ["hum", "chirp", "hum"]),
        ("threshold=1", [], []),
        ("threshold=hum=1", [], ["chirp"]),
        ("threshold=1&threshold=hum=0.6", [], ["hum", "hum"]),
        ("", [("threshold", "1"), ("threshold", "chirp=0.6")], ["chirp"]),
    ],
)
def test_only_and_threshold_can_be_repeated_as_in_the_command(detector_port, site, query, fields, labels):
    status, found = ask(detector_port, f"/v1/detect?{query}", form(site.read_bytes(), fields=fields))
    assert (status, [event["label"] for event in found]) == (200, labels)


def test_too_many_events_are_413(detector, site, monkeypatch):
    def search():
        recording = Recording.of(site, None, detector.sample_rate, detector.sliding)
        return list(events.search(detector, recording, detector.card.thresholds))

    monkeypatch.setattr(events, "_MOST_EVENTS", 3)
    assert search()
    monkeypatch.setattr(events, "_MOST_EVENTS", 2)
    with pytest.raises(HTTPException, match=r"413: .*limit of 2 events"):
        search()


def test_overlapping_windows_give_the_same_spectrogram_as_segments(detector_port, tmp_path):
    def pixels(view):
        return np.asarray(Image.open(io.BytesIO(base64.b64decode(view["spectrogram"].split(",")[1]))), float)

    samples = soundscape([("hum", 5, 8), ("chirp", 64, 66)], seconds=71)[:-3000]  # the last window reaches back
    body = form(write(tmp_path / "a.wav", samples).read_bytes())
    path = "/v1/uploads/" + ask(detector_port, "/v1/uploads", body)[1]["id"]
    with_events = ask(detector_port, f"{path}/events", method="POST")[1]
    assert with_events["duration_s"] == ask(detector_port, path)[1]["done_s"] == len(samples) / RATE
    assert [event["label"] for event in with_events["events"]] == ["hum", "chirp"]
    with_segments = ask(detector_port, f"{path}/view", method="POST")[1]
    assert np.abs(pixels(with_events) - pixels(with_segments)).mean() < 1


def test_an_abandoned_request_stops_and_a_stopped_server_leaves_no_upload(tmp_path, clip):
    (folder := tmp_path / "temporary").mkdir()
    body = form(write(tmp_path / "slow.wav", np.zeros(600 * 1000), 1000).read_bytes(), "slow.wav")
    with serving(FROZEN, program=STALLING, TMPDIR=str(folder)) as port:
        for route in ("predict", "timeline", "detect", "view"):
            with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
                connection.request("POST", f"/v1/{route}", body, FORM)
                assert eventually(lambda: list(folder.glob("*/upload")))
            assert eventually(lambda: not list(folder.iterdir())), route
        assert ask(port, "/v1/uploads", form(clip.read_bytes()))[0] == 201 and list(folder.iterdir())
    assert not list(folder.iterdir())


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    """The folder that this process puts uploads in."""
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def test_an_unused_upload_expires(model, clip, temporary):
    app = create_app(model, Access("127.0.0.1", 0, None, ()), Limits(keep_s=0.2))
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            assert ask(port, "/v1/uploads", form(clip.read_bytes()))[0] == 201
            assert eventually(lambda: not list(temporary.iterdir()))
        finally:
            server.should_exit = True
            thread.join()


@pytest.mark.parametrize(("size", "room"), [(1000, 4), (1, 32)])
def test_the_least_recently_used_upload_makes_room_but_its_reader_can_finish(temporary, size, room):
    uploads = KeptUploads(Limits(max_bytes=1000))

    def add():
        return uploads.add(UploadFile(io.BytesIO(bytes(size))))

    first = add()
    with uploads.reading(first) as kept:
        for _ in range(room + 1):
            add()
        assert kept.upload.path.stat().st_size == size
    assert len(list(temporary.iterdir())) == room
    with pytest.raises(HTTPException, match="Send it again"), uploads.reading(first):
        pass
