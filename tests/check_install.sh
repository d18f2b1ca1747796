#!/usr/bin/env bash
# Installs the last commit outside the checkout: the base from a wheel, then the train extra from a git URL.
set -euo pipefail
root="$(cd "$(dirname "$0")/.." && pwd)"
work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT
cd "$work"
export HEARABOUTS_CACHE="$work/cache"
install() { env/bin/python -m pip install --quiet --no-compile --constraint "$root/constraints.txt" "$@"; }

"$root/.venv/bin/python" -m build --wheel --outdir dist "$root" >/dev/null
"${PYTHON:-python3}" -m venv env
install dist/*.whl
PYTHONPATH="$root/tests" env/bin/python -c "import pathlib, sounds; sounds.write_classes(pathlib.Path('data'), seed=9)"
env/bin/hearabouts evaluate "$root/tests/stored/format-1" data --report report.html | grep "on 72 clips"
env/bin/hearabouts export "$root/tests/stored/format-1" -o model.onnx | grep "of predict"
env/bin/hearabouts download | grep esc50
if env/bin/hearabouts train data -o model 2>said; then exit 1; fi
grep -F "[train]" said

env/bin/python -m pip uninstall --quiet --yes hearabouts
install "hearabouts[train] @ git+file://localhost$root"  # older pip wants a host
env/bin/hearabouts train data -o model --recipe paper --set members=vgg12 --set options.width=0.1 --set epochs=3 >/dev/null
env/bin/hearabouts predict model data/hum/site9-0/0.wav --format jsonl | grep '"label": "hum"'
