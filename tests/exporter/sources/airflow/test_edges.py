"""Sensors and triggers in the shapes in which Airflow serializes them."""

import pytest

from exporter.model.edges import Sensor, Trigger
from exporter.sources.airflow.structure import parse_structure


def parsed(**fields):
    return parse_structure({"dag": {"tasks": [{"__var": {"task_id": "t", **fields}, "__type": "operator"}]}})


@pytest.mark.parametrize(
    ("fields", "awaited"),
    [
        ({}, ()),
        ({"external_task_id": "a"}, ("a",)),
        ({"external_task_id": None, "external_task_ids": ["a", "b"]}, ("a", "b")),
        ({"external_task_ids": "{'b', 'a'}"}, ("a", "b")),
        ({"external_task_ids": {"__var": ["a"], "__type": "tuple"}}, ("a",)),
        ({"external_task_id": "{{ params['task'] }}"}, ("{{ params['task'] }}",)),
    ],
)
def test_sensors(fields, awaited):
    assert parsed(external_dag_id="up", **fields).sensors == (Sensor("t", "up", awaited),)


def test_a_mapped_sensor():
    assert parsed(partial_kwargs={"external_dag_id": "up"}).sensors == (Sensor("t", "up"),)


@pytest.mark.parametrize(
    ("expanded", "awaited"),
    [
        ({"__var": {"external_task_id": ["a", "b"]}, "__type": "dict"}, ("a", "b")),
        ({"__var": {"execution_delta": [1, 2]}, "__type": "dict"}, ()),
        ({"__var": {"external_task_id": {"__var": {"task_id": "names"}, "__type": "xcomref"}}, "__type": "dict"}, None),
        ({"__var": {"external_task_group_id": ["a", "b"]}, "__type": "dict"}, None),
        ([{"__var": {"external_task_id": "a"}, "__type": "dict"}], None),
        ({"__var": {"task_id": "names", "key": "return_value"}, "__type": "xcomref"}, None),
    ],
)
def test_a_sensor_that_is_mapped_over_what_it_awaits_does_not_wait_for_the_run(expanded, awaited):
    found = parsed(partial_kwargs={"external_dag_id": "up"}, expand_input={"value": expanded}).sensors
    assert found == (() if awaited is None else (Sensor("t", "up", awaited),))


def test_a_marker_waits_for_nothing():
    assert parsed(external_dag_id="down", external_task_id="a", recursion_depth=10).sensors == ()


@pytest.mark.parametrize(
    ("fields", "waits"),
    [({"wait_for_completion": True}, True), ({"template_fields": ["wait_for_completion"]}, False), ({}, None)],
)
def test_triggers(fields, waits):
    assert parsed(trigger_dag_id="child", **fields).triggers == (Trigger("t", "child", waits),)


@pytest.mark.parametrize("key", ["task_group", "_task_group"])
def test_a_group_has_the_tasks_of_the_groups_within_it(key):
    inner = ["taskgroup", {"children": {"a.b.y": ["operator", "a.b.y"]}}]
    outer = ["taskgroup", {"children": {"a.x": ["operator", "a.x"], "a.b": inner}}]
    structure = parse_structure({"dag": {"tasks": [], key: {"children": {"a": outer}}}})
    assert structure.groups == {"a": ("a.b.y", "a.x"), "a.b": ("a.b.y",)}
