import ast
import json
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from sounds import sound, write

import hearabouts
from hearabouts.cli import hearabouts as commands

SOURCE = Path(hearabouts.__file__).parent
ROOT = Path(__file__).parents[1]
LAYERS = [
    *("cli", "web", "review", "demo", "downloading", "training", "networks", "dcase", "onnx_export", "report"),
    *("evaluation", "jobs", "inference", "destinations", "model", "data", "audio"),
]
WITHOUT_TORCH = "import sys; sys.modules['torch'] = None; from hearabouts.cli import main; main()"


def test_imports_go_down_the_layers_and_only_two_need_torch():
    for path in SOURCE.rglob("*.py"):
        layer = path.relative_to(SOURCE).parts[0].removesuffix(".py")
        if layer in ("__init__", "__main__"):
            continue
        allowed = LAYERS[LAYERS.index(layer) :] if layer in LAYERS else []
        for node in ast.walk(ast.parse(path.read_text())):
            names = (
                [node.module]
                if isinstance(node, ast.ImportFrom)
                else [a.name for a in node.names]
                if isinstance(node, ast.Import)
                else []
            )
            for top, inner, *_ in (f"{name}.".split(".") for name in names):
                assert top != "hearabouts" or inner not in LAYERS or inner in allowed, f"{path} imports {inner}"
                assert top != "torch" or layer in ("training", "networks"), f"{path} imports torch"


def python(*args, **environment):
    return subprocess.run(
        [sys.executable, *map(str, args)], capture_output=True, text=True, env=os.environ | environment
    )


def test_without_torch_it_evaluates_and_train_says_what_to_install(model, data, tmp_path):
    assert json.loads(python("-c", WITHOUT_TORCH, "evaluate", model.path, data, "--json").stdout)["clips"] == 18
    done = python("-c", WITHOUT_TORCH, "train", data, "-o", tmp_path / "m")
    assert done.returncode == 1 and "[train] extra" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize("engine", ["onnxruntime", "openvino"])
def test_an_unguarded_script_predicts_on_spawn_platforms_and_reports_to_nobody(model, tmp_path, engine):
    (tmp_path / "script.py").write_text(
        "import multiprocessing, os, sys\nmultiprocessing.set_start_method('spawn')\nimport hearabouts\n"
        "(row,) = hearabouts.load(sys.argv[1], engine=sys.argv[3]).predict_files(sys.argv[2])\n"
        "print(row.label, os.environ['ORT_DISABLE_TELEMETRY'], "
        "[m for m in sys.modules if 'telemetry' in m or m == 'torch'])\n"
    )
    (home := tmp_path / "home").mkdir()
    clip = write(tmp_path / "a.wav", sound("hum"))
    done = python(tmp_path / "script.py", model.path, clip, engine, ORT_DISABLE_TELEMETRY="", HOME=str(home))
    assert (done.stdout, done.stderr, list(home.iterdir())) == ("hum 1 []\n", "", [])


def test_the_docs_name_every_option_and_their_links_lead_somewhere():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    text = "".join(page.read_text() for page in pages)
    for command in commands.commands.values():
        assert f"hearabouts {command.name}" in text
        assert [
            p.opts for p in command.params if p.opts[0].startswith("-") and not any(o in text for o in p.opts)
        ] == []
    for page in pages:
        assert [
            link for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()) if not (page.parent / link).exists()
        ] == []


def test_the_python_reference_is_current_and_has_every_public_name():
    script = runpy.run_path(str(ROOT / "docs" / "make_reference.py"))
    assert (ROOT / "docs" / "python.md").read_text() == script["reference"](), "run python docs/make_reference.py"
    assert set(hearabouts.__all__) - script["DOCUMENTED"] == {"__version__"}
