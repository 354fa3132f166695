"""A role made by the first release's script, which lacks the later grants."""

import pytest

from airflow_oncall.doctor.database import check_database
from exporter.sources.airflow_common.settings import AirflowSettings
from tests.support.gauges import read_gauges
from tests.support.recordings import use_the_released_role

LACKS = {
    "1.10.15": [],
    "2.11.2": ["dataset, dataset_dag_run_queue", "trigger", "task_instance_history"],
    "3.3.2": ["asset, asset_dag_run_queue", "backfill", "hitl_detail", "trigger", "task_instance_history"],
}


def complaints(recording):
    return [each for each in check_database(AirflowSettings(database_url=recording.url)) if each.level != "ok"]


@pytest.mark.parametrize("release", LACKS)
def test_it_gives_the_same_verdicts_and_doctor_names_what_it_lacks(recordings, release):
    recording = recordings.load(release)
    before = read_gauges(recording.url, recording.now)
    assert complaints(recording) == []

    use_the_released_role(recording)
    after = read_gauges(recording.url, recording.now)
    assert len(after.samples.pop("fact_unknown", ())) == len(LACKS[release])
    assert after.samples == before.samples
    found = [each for each in complaints(recording) if each.subject == "grants"]
    assert [each.level for each in found] == ["warn"] * bool(LACKS[release])
    assert all(f"(needs SELECT on {tables})" in found[0].text for tables in LACKS[release])
