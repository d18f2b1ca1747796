PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint browser check-install

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[train,fast,cluster,web,dev]"
	touch $@

demo: install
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
