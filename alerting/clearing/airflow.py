"""The requests to Airflow's REST API that clearing needs.

Only `clear` and `unpause` change anything. No request marks a task as a success or a failure.
"""

import hashlib
from collections.abc import Collection, Iterable
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import quote

from exporter.errors import OncallError
from exporter.sources.airflow_api.answers import indexed_date
from exporter.sources.airflow_api.api import Api, to_iso
from exporter.sources.airflow_api.transport import Json, Transport

OLDEST = (2, 4)
"""The first Airflow version whose API can clear the tasks of one run."""
BROKEN = ("failed", "upstream_failed")
"""The only states in which a task is ever cleared."""
_NO_SUCH_TASK = "airflow_oncall_no_such_task"


class Refusal(OncallError):
    """Raised when tasks cannot be cleared: Airflow rejected a request, or a run is missing or not as expected.

    The request changed nothing in Airflow, and a retry would not help.
    """


class RunSnapshot(NamedTuple):
    """A run and its task instances, as the API shows them."""

    row: Json
    instances: list[Json]

    @property
    def finished(self) -> bool:
        return self.row["state"] in ("success", "failed")

    def failed_tasks(self) -> set[str]:
        return {each["task_id"] for each in self.instances if each["state"] == "failed"}

    def broken(self, task_ids: Collection[str]) -> list[Json]:
        return [each for each in self.instances if each["task_id"] in task_ids and each["state"] in BROKEN]

    def fingerprint(self, task_ids: Collection[str]) -> str:
        """Returns a hash of the failed and upstream_failed instances of these tasks.

        Any clear changes the hash, even if the task fails again, because it then has another try number and end date.
        """
        fields = ("task_id", "map_index", "state", "try_number", "end_date")
        lines = sorted(repr([each[field] for field in fields]) for each in self.broken(task_ids))
        return hashlib.sha256("\n".join(lines).encode()).hexdigest()

    def has_succeeded(self, task_ids: Collection[str]) -> bool:
        """Whether all these tasks have succeeded or, if `task_ids` is empty, whether the run has."""
        if not task_ids:
            return bool(self.row["state"] == "success")
        states = {(each["task_id"], each["state"]) for each in self.instances if each["task_id"] in task_ids}
        return {each for each in states if each[1] != "removed"} == {(task_id, "success") for task_id in task_ids}


class Airflow:
    def __init__(self, transport: Transport) -> None:
        """Asks Airflow for its version, so creating this object makes a request."""
        self._transport, self._api = transport, Api(transport, OLDEST)
        self.v2 = self._api.v2
        self._moves_to_the_latest_commit = self._api.version >= (3, 1)

    def dag(self, dag_id: str) -> Json:
        if (dag := self._api.dag(dag_id)) is None:
            raise Refusal(f"{self._transport.url} has no DAG {dag_id}")
        return dag

    def run(self, dag_id: str, run_id: str) -> RunSnapshot:
        if (row := self._api.run(dag_id, run_id)) is None:
            raise Refusal(f"{self._transport.url} has no run {run_id} of {dag_id}")
        # The run is read first, so that the tasks of a run that has finished are final.
        instances = self._api.instances_of_runs(dag_id, {run_id: indexed_date(row)})
        return RunSnapshot(row, [each for each in instances if each["dag_run_id"] == run_id])

    def first_run_from(self, dag_id: str, date: float) -> str | None:
        newest_first = list(self._api.runs(dag_id, **self._api.dated(date - 1)))
        return str(newest_first[-1]["dag_run_id"]) if newest_first else None

    def later_successes(self, run: RunSnapshot, ended_since: float) -> list[str]:
        filters = {
            "state": "success",
            "end_date_gte": to_iso(ended_since),
            **self._api.dated(indexed_date(run.row) + 1),
        }
        return [row["dag_run_id"] for row in self._api.runs(run.row["dag_id"], **filters)]

    def commit_of_a_rerun(self, dag: Json, run: RunSnapshot) -> str:
        return str((dag if self._moves_to_the_latest_commit else run.row).get("bundle_version") or "")

    def dry_run(self, run: RunSnapshot, task_ids: Iterable[str], *, downstream: bool = False) -> set[str]:
        """Returns the ids of the tasks that Airflow would clear in this run. Nothing is changed."""
        body = self._body(run, task_ids) | {"dry_run": True, "include_downstream": downstream}
        rows = self._send("POST", run.row["dag_id"], "/clearTaskInstances", {}, body)["task_instances"]
        if any((row["dag_id"], row["dag_run_id"]) != (run.row["dag_id"], run.row["dag_run_id"]) for row in rows):
            raise Refusal(f"Airflow's dry run for {run.row['dag_id']} lists tasks of another run")
        return {row["task_id"] for row in rows}

    def require_the_right_to_clear(self, dag_id: str) -> None:
        """Raises `Refusal` unless the login may clear tasks of this DAG.

        The test is a dry run for a task that does not exist, which needs the same permissions as a real clear.
        """
        self.dag(dag_id)
        self._send("POST", dag_id, "/clearTaskInstances", {}, {"dry_run": True, "task_ids": [_NO_SUCH_TASK]})

    def clear(self, run: RunSnapshot, task_ids: Collection[str], note: str) -> None:
        """Clears the failed and upstream_failed instances of these tasks.

        After any error other than `Refusal`, Airflow may still have cleared them.
        """
        body = self._body(run, task_ids) | {"dry_run": False}
        # Our note would replace one that somebody has written on a task.
        if self._api.version >= (3, 3) and not any(each.get("note") for each in run.broken(task_ids)):
            body["note"] = note
        self._send("POST", run.row["dag_id"], "/clearTaskInstances", {}, body)

    def unpause(self, dag_id: str) -> None:
        self._send("PATCH", dag_id, "", {"update_mask": "is_paused"}, {"is_paused": False})

    def _body(self, run: RunSnapshot, task_ids: Iterable[str]) -> Json:
        """Returns the body of a request to clear these tasks of the run.

        It spells out the options, because their defaults differ between Airflow versions and can be configured.
        """
        body = {
            "dag_run_id": run.row["dag_run_id"],
            "task_ids": sorted(task_ids),
            "include_downstream": False,
            "only_failed": True,
            "reset_dag_runs": True,
        }
        return body | {"run_on_latest_version": True} if self._moves_to_the_latest_commit else body

    def _send(self, method: str, dag_id: str, rest: str, query: Json, body: Json) -> Json:
        path = f"/api/{'v2' if self.v2 else 'v1'}/dags/{quote(dag_id, safe='')}{rest}"
        response = self._transport.send_once(method, path, query, body)
        status, what = response.status_code, f"{'clear' if rest else 'unpause'} {dag_id}"
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            raise Refusal(f"the login in `actions` may not {what} (Airflow answered {status})")
        if HTTPStatus.BAD_REQUEST <= status < HTTPStatus.TOO_MANY_REQUESTS and status != HTTPStatus.REQUEST_TIMEOUT:
            raise Refusal(f"Airflow answered {status} to the request to {what}")
        return self._transport.read(response, f"a change of {dag_id}")
