"""The errors that `explain` and `backtest` raise for a DAG or run that Airflow does not know."""

import difflib
from collections.abc import Iterable

from exporter.errors import ConfigError
from exporter.words import did_you_mean


def no_such_dag(dag_id: str, known: Iterable[str]) -> ConfigError:
    near = difflib.get_close_matches(dag_id, known, n=3)
    return ConfigError(f"there is no DAG {dag_id!r}" + did_you_mean(near))


def no_such_run(dag_id: str, run_id: str | None) -> ConfigError:
    return ConfigError(f"DAG {dag_id!r} has no run {run_id!r}" if run_id else f"DAG {dag_id!r} has never run")
