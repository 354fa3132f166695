from contextlib import closing
from difflib import get_close_matches
from typing import Annotated

import typer

from airflow_oncall.commands.options import ConfigFile
from airflow_oncall.config import load_config
from airflow_oncall.durations.explanation import print_explanation
from exporter.errors import ConfigError
from exporter.model.facts import DagFacts
from exporter.sources.airflow.archive import Archive


def explain(
    dag_id: Annotated[str, typer.Argument(metavar="DAG", help="The DAG's id.")],
    run_id: Annotated[
        str | None,
        typer.Argument(metavar="RUN", help="A run's id, or a part that only one has. Default: the newest."),
    ] = None,
    config: ConfigFile = None,
    every_task: Annotated[bool, typer.Option("--all", help="Show every task of a large DAG.")] = False,
) -> None:
    """Draw a run's Gantt chart, and say where its time went."""
    settings = load_config(config)
    with closing(Archive(settings.require_airflow())) as archive:
        facts, now = _find(archive, dag_id, run_id), archive.now()
    print_explanation(facts, settings.verdicts.for_dag(facts.dag), now, settings.timezone, every_task)


def _find(archive: Archive, dag_id: str, run_id: str | None) -> DagFacts:
    try:
        return archive.up_to(dag_id, run_id)
    except ConfigError as error:
        if run_id is None:
            raise
        known = [run.run_id for run in archive.runs(dag_id, since=0)]
        containing = [each for each in known if run_id.lower() in each.lower()]
        if len(containing) == 1:
            return archive.up_to(dag_id, containing[0])
        near = containing[:3] or get_close_matches(run_id, known[:1000], n=3) or known[:1]
        raise ConfigError(f"{error}; did you mean {' or '.join(near)}?" if near else str(error)) from None
