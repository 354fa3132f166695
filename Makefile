PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-live lint bench

demo: .venv/installed
	$(BIN)/airflow-oncall demo

test: .venv/installed-dev
	$(BIN)/pytest -n 3 --dist loadfile

test-live: .venv/installed-dev
	$(BIN)/pytest -m live tests/live

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ .venv/installed
