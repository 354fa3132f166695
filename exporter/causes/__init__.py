"""Follows the dependencies between DAGs, to find each problem's root cause and to predict when runs will end.

| Module | Answers |
|---|---|
| `graph` | which DAGs are joined by a sensor, a trigger or an asset |
| `dag_runs`, `run_graph`, `lag` | which run of the other DAG a task waits for |
| `walk` | how to search upstream through those runs |
| `tracer`, `delays`, `origins` | why a task has not succeeded |
| `forecast`, `deadlines` | when a task will succeed, and whether a metric will be on time |
| `explain`, `roots`, `to_clear`, `chains` | which problem is the root cause of which |
| `cascade` | which failed runs to clear after a fix |
"""
