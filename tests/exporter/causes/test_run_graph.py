from tests.support.dependencies import at, loaded, mart, sensed, source
from tests.support.facts import airflow_facts, judge


def test_a_second_reader_never_sees_half_an_answer(monkeypatch):
    failed, waiting = loaded(at(1), state="failed"), sensed(at(2), at(2, 50), "failed")
    graph = judge(airflow_facts(source(failed), mart(waiting), now=at(3))).run_graph
    graph._awaited.clear()
    run, follow, meanwhile = waiting[0]._replace(dag_id="mart"), graph._follow, []

    def interrupted(*arguments):
        monkeypatch.undo()
        meanwhile.extend(graph.awaited(run, "wait"))
        return follow(*arguments)

    monkeypatch.setattr(graph, "_follow", interrupted)
    graph.awaited(run, "wait")
    assert [each.run.id for each in meanwhile] == [failed[0].id]
