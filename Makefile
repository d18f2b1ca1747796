PYTHON ?= python3
BIN := .venv/bin
PIP_INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
CPU_TORCH_INDEX ?= https://download.pytorch.org/whl/cpu

.PHONY: install demo test lint browser check-install check-newest

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP_INSTALL) --editable ".[train,fast,cluster,web,test,dev]"
	touch $@ .venv/demo-installed

# On Linux, the usual PyTorch brings gigabytes of CUDA libraries, which are of no use without an NVIDIA GPU.
.venv/demo-installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	if [ "$$(uname)" = Linux ] && ! command -v nvidia-smi >/dev/null; then \
	    $(PIP_INSTALL) --no-deps --retries 1 --index-url $(CPU_TORCH_INDEX) torch \
	    || echo "PyTorch's CPU index does not answer, so the usual build is installed."; \
	fi
	$(PIP_INSTALL) --editable ".[train]"
	touch $@

demo: .venv/demo-installed
	$(BIN)/hearabouts demo

test: install browser
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The browser tests use a chromium on the PATH, else Playwright's own.
browser: install
	@command -v chromium >/dev/null \
	|| { [ "$$(id -u)" = 0 ] && [ -f /etc/debian_version ] && apt-get update -qq \
	     && apt-get install -qq --no-install-recommends chromium fonts-dejavu-core >/dev/null && command -v chromium; } \
	|| $(BIN)/playwright install chromium

check-install: install
	PYTHON=$(PYTHON) bash tests/check_install.sh

check-newest:
	bash tests/check_newest.sh
