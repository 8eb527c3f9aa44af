PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint speed

demo: .venv/.demo
	$(BIN)/oodbench run quickstart

test: .venv/.dev
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Needs OODBENCH_TEST_DATA and an idle machine; see docs/speed.md.
speed: .venv/.dev
	$(BIN)/python -m tests.speed $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.demo: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet -e .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet -e '.[dev]'
	touch $@ .venv/.demo
