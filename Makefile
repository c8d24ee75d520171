# `make demo` and `make test` set up all that they need; see the README.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

.PHONY: demo test lint lock

demo: $(VENV)/.ready
	$(BIN)/tfinspect demo $(ARGS)

test: $(VENV)/.ready
	$(BIN)/python -m tests.support.chromium
	$(BIN)/python -m pytest $(ARGS)

lint: $(VENV)/.ready node_modules/.package-lock.json
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm run --silent lint

lock: $(VENV)/.ready
	$(BIN)/uv pip compile --quiet --universal --python-version 3.10 --no-annotate --custom-compile-command "make lock" \
		--extra tensorflow --group dev --output-file requirements.lock $(ARGS) pyproject.toml

$(VENV)/.ready: requirements.lock pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --requirement requirements.lock --editable .
	touch $@

node_modules/.package-lock.json: package-lock.json
	npm ci --no-audit --no-fund --loglevel error
