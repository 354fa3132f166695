PYTHON ?= python3
BIN := .venv/bin
# Many tests start the program, which would otherwise compile itself each time.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-live test-current simulate bench bench-accuracy lint

demo: .venv/installed
	$(BIN)/airflow-oncall demo

test: .venv/installed-dev
	$(BIN)/pytest -n 5 --dist loadfile --no-loadscope-reorder $(if $(SHUFFLE),--shuffle $(SHUFFLE))

test-live: .venv/installed-dev
	$(BIN)/python -m tests.support.environments synapse airflow-1.10 airflow-2.3 airflow-2.11 airflow-3.3 airflow-3.4
	$(BIN)/python -m tests.support.environments airflow-2.7 airflow-3.0 airflow-3.2 airflow-3.3-fab airflow-3.4-fab
	$(BIN)/pytest -m live tests/live

test-current: .venv/installed-dev
	$(BIN)/python -m tests.support.current_programs
	PATH="$(CURDIR)/.envs/current/usr/bin:$$PATH" $(BIN)/pytest tests/alerting/rules tests/dashboards tests/deploy \
		tests/docs tests/exporter/sources/statsd tests/exporter/sources/test_promql.py

simulate: .venv/installed-dev
	$(BIN)/python -m tests.simulation $(ARGS)

bench: .venv/installed-dev
	$(BIN)/python -m tests.support.environments airflow-exporter airflow-2.11 airflow-3.3
	$(BIN)/python -m benchmarks.cost $(ARGS)
	$(BIN)/python -m benchmarks.cost.storm
	$(BIN)/python -m benchmarks.rest_api
	$(BIN)/python -m benchmarks.viewers

bench-accuracy: .venv/installed-dev
	$(BIN)/python -m benchmarks.baselines --seed 7351 $(HISTORIES)
	$(BIN)/python -m benchmarks.causes --seed 7351
	$(BIN)/python -m benchmarks.statsd_read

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
