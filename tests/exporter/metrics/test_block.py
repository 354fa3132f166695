from types import SimpleNamespace

import pytest
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from exporter.metrics import catalog
from exporter.metrics.block import Block, count_series, header
from exporter.metrics.metric import Column


@pytest.mark.parametrize("text", ["plain", 'a "quote"', "back\\slash\\n", "two\nlines\r", "{0} %s {", "né 失败", ""])
@pytest.mark.parametrize("value", [True, -0.25, 1798706880.5, 1e21])
def test_every_metric_is_written_as_the_official_client_writes_it(text, value):
    for metric in catalog.ALL:
        labels = [text and f"{name} {text}" for name in metric.labels]
        kind = CounterMetricFamily if metric.type == "counter" else GaugeMetricFamily
        family = kind(metric.name, metric.help, labels=metric.labels)
        family.add_metric(labels, value)
        ours = header(metric) + Block([metric.sample(value, *labels)]).lines[metric]
        assert ours == generate_latest(SimpleNamespace(collect=[family].copy))


def test_a_column_leaves_out_what_is_unknown():
    column = Column(catalog.TASK_LAST_WAIT, [("etl", "a"), ("etl", "b"), ("etl", "c")], [0, None, 1.23456], digits=3)
    block = Block([column])
    assert block.series == count_series([column]) == 2
    assert block.lines[column.metric].decode().splitlines() == [
        f'{column.metric}{{dag_id="etl",task_id="a"}} 0.0',
        f'{column.metric}{{dag_id="etl",task_id="c"}} 1.235',
    ]
