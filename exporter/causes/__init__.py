"""Which DAG waits for which, why a run cannot succeed, and when it will.

| Module | Answers |
|---|---|
| `graph` | which DAGs are joined by a sensor, a trigger or an asset |
| `dag_runs`, `run_graph`, `lag` | which run of the other DAG a task waits for |
| `walk` | how a question is followed upstream through those runs |
| `tracer`, `delays`, `origins` | why a task has not succeeded |
| `forecast`, `deadlines` | when it will, and whether a metric will be on time |
| `explain`, `roots`, `to_clear`, `chains` | which problem is the root cause of which |
"""
