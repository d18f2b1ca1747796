"""Choosing an engine on other people's machines, and the cache of compiled graphs."""

import os
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from sounds import RATE, sound, values
from stored_models import ENSEMBLE, FROZEN, TINY

import hearabouts
from hearabouts.inference import runtimes
from hearabouts.inference.runtimes import onnx_runtime

MIXED = sound("hum") + sound("hiss") / 4


@pytest.fixture
def gpu_machine(tmp_path, monkeypatch):
    """A machine with NVIDIA's driver, and a file of onnxruntime-gpu in the package's folder."""
    (tmp_path / "capi").mkdir()
    (tmp_path / "capi/libonnxruntime_providers_cuda.so").touch()
    specs = {"onnxruntime": SimpleNamespace(origin=str(tmp_path / "__init__.py"))}
    monkeypatch.setattr(runtimes, "find_spec", specs.get)
    monkeypatch.setattr(runtimes.shutil, "which", lambda name: name)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    remembered = (runtimes._fastest_engine, onnx_runtime.cuda_problem)
    for function in remembered:
        function.cache_clear()
    yield
    for function in remembered:
        function.cache_clear()


def test_a_leftover_file_of_the_gpu_package_does_not_select_cuda(gpu_machine, caplog):
    model = hearabouts.load(TINY)
    assert (model.engine, model.predict(MIXED, RATE).label) == ("onnxruntime", "hum")
    assert "The GPU is not used" in caplog.text


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_cuda_provider_that_is_listed_but_does_not_load_is_noticed(gpu_machine, monkeypatch):
    listed = ["CUDAExecutionProvider", "CPUExecutionProvider"]
    monkeypatch.setattr(onnx_runtime.library(), "get_available_providers", lambda: listed)
    with pytest.raises(hearabouts.HearaboutsError, match="could not load its CUDA provider"):
        hearabouts.load(TINY, engine="cuda")
    assert hearabouts.load(TINY).engine == "onnxruntime"


@pytest.mark.parametrize(("machine", "precision"), [("x86_64", "int8"), ("arm64", "float32"), ("aarch64", "float32")])
def test_openvino_runs_int8_only_where_it_is_real(machine, precision, monkeypatch):
    model = hearabouts.load(TINY, engine="openvino")
    monkeypatch.setattr("platform.machine", lambda: machine)
    assert model.precisions == {"tiny": precision}


def test_a_precision_that_a_member_lacks_gets_a_note(caplog):
    assert hearabouts.load(TINY, "bfloat16", "onnxruntime").precisions == {"tiny": "float32"}
    assert "The precision bfloat16 has no effect on tiny" in caplog.text


@pytest.mark.parametrize("damage", ["zeroed block", "empty", "cut"])
def test_a_damaged_compiled_graph_is_rebuilt_and_changes_no_score(damage, tmp_path, monkeypatch):
    monkeypatch.setenv("HEARABOUTS_CACHE", str(tmp_path))

    def scores():
        return values(hearabouts.load(TINY, "float32", "openvino").predict(MIXED, RATE))

    before = scores()
    (compiled,) = (tmp_path / "compiled").iterdir()
    whole = compiled.read_bytes()
    broken = {"zeroed block": whole[:8192] + bytes(4096) + whole[12_288:], "empty": b"", "cut": whole[:-100]}[damage]
    compiled.unlink()
    compiled.write_bytes(broken)
    assert broken != whole and scores().tolist() == before.tolist() and compiled.read_bytes() != broken


@pytest.mark.parametrize("engine", ["onnxruntime", "openvino"])
def test_a_model_opens_in_a_folder_whose_name_is_not_utf_8(engine, tmp_path, monkeypatch):
    odd = tmp_path / os.fsdecode(b"caf\xe9")
    monkeypatch.setenv("HEARABOUTS_CACHE", str(odd / "cache"))
    shutil.copytree(ENSEMBLE, odd / "m")
    found, expected = (hearabouts.load(path, engine=engine).predict(MIXED, RATE) for path in (odd / "m", ENSEMBLE))
    assert (found.scores, found.familiarity) == (expected.scores, expected.familiarity)


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    (tmp_path / "home").mkdir()
    monkeypatch.chdir(tmp_path)
    assert hearabouts.ensemble([TINY, TINY], "~/both").path == tmp_path / "home/both"
    assert not (tmp_path / "~").exists() and hearabouts.load("~/both").labels == ["chirp", "hiss", "hum"]


def test_a_list_of_arrays_is_a_batch_and_a_stack_of_three_is_refused():
    model, clips = hearabouts.load(TINY), [sound(kind) for kind in ("chirp", "hiss", "hum")]
    assert [row.label for row in model.predict(clips, RATE)] == ["chirp", "hiss", "hum"]
    np.testing.assert_allclose(model.embed(clips, RATE), [model.embed(clip, RATE) for clip in clips], atol=1e-4)
    with pytest.raises(hearabouts.HearaboutsError, match=r"channel_axis.*list of arrays"):
        model.predict(np.stack(clips), RATE)


@pytest.mark.parametrize(("channels", "axis"), [(2, None), (3, 0)])
def test_a_two_dimensional_array_is_one_recording(channels, axis):
    model, array = hearabouts.load(TINY, "float32"), np.stack([MIXED] * channels)
    mono = values(model.predict(MIXED, RATE))
    np.testing.assert_allclose(values(model.predict(array, RATE, channel_axis=axis)), mono, atol=1e-5)
    last = None if axis is None else 1
    np.testing.assert_allclose(values(model.predict(array.T, RATE, channel_axis=last)), mono, atol=1e-5)


def test_int8_scores_in_a_full_batch_equal_those_of_each_clip_alone():
    model = hearabouts.load(FROZEN, "int8", "openvino")
    clips = [sound(("hum", "chirp", "hiss")[number % 3], 1, number) for number in range(32)]
    for clip, row in zip(clips, model.predict(clips, RATE), strict=True):
        assert row.scores == pytest.approx(model.predict(clip, RATE).scores, abs=0.01)
