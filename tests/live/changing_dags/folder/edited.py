"""The test edits the key in this task's function."""

from airflow.decorators import dag, task


@dag(schedule=None, is_paused_upon_creation=False, doc_md="See the [runbook](https://wiki.example.org/edited).")
def edited():
    @task
    def work():
        return {"amount": 1}["amount"]

    work()


edited()
