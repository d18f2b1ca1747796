#!/usr/bin/env bash
# Runs the tests that need no PyTorch on what a new user gets: the newest Python and the newest dependencies.
set -euo pipefail
cd "$(dirname "$0")/.."
version=3.14
work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT

python="python$version"
if ! "$python" -c "" 2>/dev/null; then
    if ! command -v micromamba >/dev/null; then
        echo "This check needs python$version or micromamba on the PATH." >&2
        exit 1
    fi
    micromamba create --yes --quiet --prefix "$work/python" --override-channels --channel conda-forge "python=$version"
    python="$work/python/bin/python"
fi
"$python" -m venv "$work/env"
"$work/env/bin/python" -m pip install --quiet ".[fast,cluster,web,test]"
"$work/env/bin/python" -m pip list --format freeze | paste -s -d " " -
"$work/env/bin/pytest" --numprocesses 2 --dist loadfile -p no:cacheprovider "$@"
