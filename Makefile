# `make demo` and `make test` set up all that they need; see the README.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

OLD := tmp/tensorflow-2.15
PARALLEL := --numprocesses logical --maxprocesses 4 --dist worksteal

.PHONY: demo test test-old check lint types format lock

demo: $(VENV)/.ready
	$(BIN)/tfinspect demo $(ARGS)

test: $(VENV)/.ready
	$(BIN)/python -m tests.support.chromium
	$(BIN)/python -m tests.support.nginx
	$(BIN)/python -m compileall -q app
	$(BIN)/python -m pytest $(PARALLEL) $(ARGS)

# The code that runs inside a training process, under the oldest TensorFlow and Keras that it supports.
test-old: $(OLD)/.ready
	$(OLD)/bin/python -m compileall -q app
	$(OLD)/bin/python -m pytest $(PARALLEL) tests/capture $(ARGS)

# The long checks of docs/checks.md, one at a time: make check WHAT=soak ARGS=2
check: $(VENV)/.ready
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint requirements.lock --group checks
	$(BIN)/python -m checks.$(WHAT) $(ARGS)

lint: types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm run --silent lint

# The front end's types, from the API's schema.
types: $(VENV)/.ready node_modules/.package-lock.json
	$(BIN)/python -m tfinspect.web.api.schema | npm run --silent types

format: $(VENV)/.ready node_modules/.package-lock.json
	$(BIN)/ruff format .
	npm run --silent format

lock: $(VENV)/.ready
	$(BIN)/uv pip compile --quiet --universal --python-version 3.10 --no-annotate --custom-compile-command "make lock" \
		--all-extras --group dev --output-file requirements.lock $(ARGS) pyproject.toml

$(VENV)/.ready: requirements.lock pyproject.toml
	@echo "Installing tfinspect and TensorFlow into $(VENV). This is done once, and takes a minute or two."
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --requirement requirements.lock --editable .
	touch $@

$(OLD)/.ready: $(VENV)/.ready
	$(BIN)/uv venv --quiet --clear --python '>=3.10,<3.12' $(OLD)
	$(BIN)/uv pip install --quiet --python $(OLD) --compile-bytecode tensorflow-cpu==2.15.1 pytest pytest-timeout \
		pytest-xdist filelock hypothesis --editable .
	touch $@

node_modules/.package-lock.json: package-lock.json
	npm ci --no-audit --no-fund --loglevel error
