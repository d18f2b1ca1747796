import os
import sys
from importlib.util import find_spec
from pathlib import Path

os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ |= {"HEARABOUTS_THREADS": "1", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

import pytest
from hypothesis import settings
from sounds import FROZEN, RECIPE, sound, write, write_classes, write_table

import hearabouts
from hearabouts.cli import main

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")


class SkipWhatNeedsTorch:
    """An import hook that skips a test, a fixture or a test module as soon as it asks for PyTorch.

    A test that trains in a subprocess must ask by itself, with `pytest.importorskip("torch")`.
    """

    @staticmethod
    def find_spec(name, path=None, target=None):
        if name in (
            "torch",
            "huggingface_hub",
            "transformers",
            "playwright",
        ):  # the others are left out of such an install too
            pytest.skip(f"{name} is not installed", allow_module_level=True)


if find_spec("torch") is None:
    sys.meta_path.append(SkipWhatNeedsTorch)


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["HEARABOUTS_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def _few_mixes(request, monkeypatch):
    """Generated windows take most of a small frozen run's time. The tests of what they achieve get them all."""
    if find_spec("torch") and not request.node.get_closest_marker("all_mixes"):
        monkeypatch.setattr("hearabouts.training.detection.presence._MIXES", 30)
        monkeypatch.setattr("hearabouts.training.detection.windows._NOISES", 20)
        monkeypatch.setattr("hearabouts.training.detection.windows._DISTRACTORS", 20)


@pytest.fixture(scope="session")
def real():
    """The folder of real recordings and lists."""
    if not os.environ.get("HEARABOUTS_DATA"):
        pytest.skip("HEARABOUTS_DATA is not set")
    return Path(os.environ["HEARABOUTS_DATA"]).resolve()


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """Three classes, each recorded three times at eight sites."""
    return write_classes(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="session")
def recipe(tmp_path_factory):
    path = tmp_path_factory.mktemp("recipe") / "small.toml"
    path.write_text(RECIPE)
    return path


@pytest.fixture(scope="session")
def model(_own_cache, data, recipe, tmp_path_factory):
    return hearabouts.train(data, tmp_path_factory.mktemp("models") / "small", recipe)


@pytest.fixture(scope="session")
def frozen_recipe(tmp_path_factory):
    path = tmp_path_factory.mktemp("frozen") / "frozen.toml"
    path.write_text(FROZEN)
    return path


@pytest.fixture(scope="session")
def frozen(data, frozen_recipe):
    return hearabouts.train(data, frozen_recipe.parent / "model", frozen_recipe)


@pytest.fixture(scope="session")
def mixtures(tmp_path_factory):
    root = tmp_path_factory.mktemp("mixtures")
    kinds = [("hum",), ("chirp",), ("clicks",), ("hum", "chirp"), ("chirp", "clicks"), ("hum", "clicks")] * 15
    rows = [
        (write(root / f"{n}.wav", sum(sound(k, seed=n) for k in mix) / 2), ";".join(mix)) for n, mix in enumerate(kinds)
    ]
    return write_table(root / "t.csv", [("file", "labels"), *rows])


@pytest.fixture(scope="session")
def pretrained(mixtures, recipe):
    return hearabouts.train(mixtures, mixtures.parent / "model", recipe, settings=["members=vgg", "epochs=15"])


@pytest.fixture(scope="session")
def tiny(model, data, tmp_path_factory):
    settings = {"epochs": 20, "teacher_views": 2, "crop_s": 1, "min_steps": 6, "validation_share": 0.2}
    return hearabouts.train(
        data, tmp_path_factory.mktemp("tiny") / "tiny", "tiny", teacher=model, settings=settings, seed=3
    )


@pytest.fixture
def run(capsys):
    """Run the command, and give its exit status, stdout and stderr."""

    def run(*args):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main([str(arg) for arg in args])
        return int(stopped.value.code or 0), *capsys.readouterr()

    return run
