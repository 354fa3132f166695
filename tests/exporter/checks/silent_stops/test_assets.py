"""DAGs that wait for assets."""

import json

from exporter.settings import HOUR, MINUTE
from tests.support.recordings import use_the_released_role
from tests.support.stage import details, since_2

ORDERS = "file:///data/orders.csv"


@since_2
class TestAssets:
    def arrive(self, stage, ago):
        word = "asset" if stage.major == 3 else "dataset"
        row = {f"{word}_id": 1, "target_dag_id": "asset_consumer", "created_at": stage.now - ago}
        stage.rows.insert(f"{word}_dag_run_queue", **row)

    def need_rates(self, stage, operator):
        expression = json.dumps({operator: [ORDERS, "rates"]})
        stage.dag("asset_consumer", asset_expression=expression, dataset_expression=expression)

    def history(self, stage, *hours):
        for each in hours:
            stage.run(each * HOUR, kind="manual", dag_id="asset_consumer")

    def test_they_have_arrived_and_there_is_no_run(self, stage):
        self.arrive(stage, 2 * HOUR)
        self.need_rates(stage, "any")
        [problem] = stage.problems().values()
        assert problem.id == "overdue:asset_consumer"
        assert problem.detail == "due 2 h ago, not started, though its assets have arrived"

        self.need_rates(stage, "all")
        assert stage.problems() == {}

    def test_they_have_just_arrived_or_an_earlier_run_holds_the_place(self, stage):
        self.arrive(stage, MINUTE)
        assert stage.problems() == {}
        stage.sql(
            f"UPDATE {'asset' if stage.major == 3 else 'dataset'}_dag_run_queue SET created_at = '2026-12-31 01:00Z'"
        )
        stage.dag("asset_consumer", max_active_runs=1)
        stage.task(stage.run(3 * HOUR, "running", "manual", "asset_consumer"), "read", "running", 3 * HOUR)
        assert list(stage.problems()) == ["blocked:asset_consumer"]

    def test_one_never_arrives_long_after_it_usually_does(self, stage):
        self.history(stage, *range(6, 14))
        self.need_rates(stage, "all")
        self.arrive(stage, 5 * HOUR)
        [problem] = stage.problems().values()
        assert (problem.id, problem.severity) == ("waiting_for_asset:asset_consumer", "notice")
        assert problem.detail == "waits for rates; a run was expected 5 h ago"

    def test_a_daily_consumer_between_two_arrivals(self, stage):
        self.history(stage, *range(23, 200, 24))
        assert stage.problems() == {}

    def test_with_the_released_role_the_producers_tasks_stand_in_for_arrivals(self, stage):
        use_the_released_role(stage.recording)
        self.arrive(stage, 5 * HOUR)
        stage.run(5 * HOUR, kind="manual", dag_id="asset_producer", tasks={"write": "success"})
        assert stage.problems() == {}, "the consumer is newer than that"

        self.history(stage, *range(6, 14))
        assert details(stage) == ["due 5 h ago, not started, though the tasks that produce its assets have succeeded"]
        self.need_rates(stage, "all")
        assert details(stage) == ["probably waits for rates; a run was expected 5 h ago"]

    def test_with_the_released_role_a_consumer_that_has_had_its_run_or_a_skipped_producer_is_quiet(self, stage):
        use_the_released_role(stage.recording)
        stage.run(5 * HOUR, kind="manual", dag_id="asset_producer", tasks={"write": "success"})
        self.history(stage, 5)
        stage.run(2 * HOUR, kind="manual", dag_id="asset_producer", tasks={"write": "skipped"})
        assert stage.problems() == {}
