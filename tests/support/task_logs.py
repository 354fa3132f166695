"""Logs of tasks that failed in real Airflows. Their paths held a `:`, so they are stored by task and laid out anew."""

from tests.support.recordings import FOLDER


def recorded_log(release, task_id):
    return (FOLDER / "logs" / release / f"{task_id}.log").read_text()


def lay_out_log(folder, release, task_id, dag_id, run_id, date, map_index=-1):
    mapped = f"map_index={map_index}/" if map_index >= 0 else ""
    path = folder / (
        f"{dag_id}/{task_id}/{date}/1.log"
        if release.startswith("1.")
        else f"dag_id={dag_id}/run_id={run_id}/task_id={task_id}/{mapped}attempt=1.log"
    )
    path.parent.mkdir(parents=True)
    path.write_text(recorded_log(release, task_id))
    return path
