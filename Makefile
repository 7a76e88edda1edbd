# Each target sets itself up: it needs only python3 (3.11 or later) and make.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint soak bench schemas

demo: .venv/.piply
	$(BIN)/piply start -f manifests/ $(ARGS)

test: lint
	$(BIN)/pytest -n auto $(ARGS)

lint: .venv/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

soak: .venv/.tools
	SOAK_KILLS=500 $(BIN)/pytest tests/recovery/test_crashes.py --timeout 0 -s

bench: .venv/.tools
	$(BIN)/python -m tests.benchmarks $(ROW) $(ARGS)

schemas: .venv/.piply
	$(BIN)/python -m piply.manifest.schemas
	$(BIN)/python -m piply.runner.results_schema

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.piply: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.tools: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[test]"
	touch $@ .venv/.piply
