PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
ONLY ?=
WORKERS ?= 2
PARALLEL := --numprocesses=$(WORKERS) --dist=loadfile

.PHONY: install demo lint test test-fast e2e gpu bench generate

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.dev: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ $(VENV)/.installed

demo: install
	$(BIN)/fedwright demo

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m fedwright.api.generate --check

# Every tier. pytest ends with the tests that it skipped, and the tool or data that each lacks.
test: lint
	$(BIN)/pytest $(PARALLEL) -m 'not e2e'
	$(BIN)/pytest -m e2e tests/e2e

test-fast: $(VENV)/.dev
	$(BIN)/pytest $(PARALLEL) -m 'not slow and not e2e'

e2e: $(VENV)/.dev
	$(BIN)/pytest -m e2e tests/e2e/$(ONLY)

# First as in the image: with no C compiler, and nothing that one built earlier. Then the tests that need one.
gpu: $(VENV)/.dev
	env -u CC PATH=$(abspath $(BIN)) TRITON_CACHE_DIR="$$(mktemp -d)" $(BIN)/python -m pytest tests/gpu
	$(BIN)/python -m pytest tests/gpu -k compiled
	$(BIN)/python -m benchmarks.training --all

bench: $(VENV)/.dev
	$(BIN)/python -m benchmarks $(ONLY)

generate: $(VENV)/.dev
	$(BIN)/python -m fedwright.api.generate

include images.mk
