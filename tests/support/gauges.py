"""The exposition, read back with Prometheus's own parser."""

import re
from collections import defaultdict
from functools import lru_cache

from prometheus_client.parser import text_string_to_metric_families

from exporter.evaluate import evaluate
from exporter.feed import Reading
from exporter.metrics.exposition import Exposition
from exporter.sources.airflow.reader import AirflowReader
from exporter.sources.airflow_common.settings import AirflowSettings
from tests.support.facts import judge


@lru_cache(2000)
def _families(text):
    """The parser is slow, and most metrics are the same from one scrape to the next."""
    return list(text_string_to_metric_families(text))


class Gauges:
    """Names go without the `airflow_oncall_` prefix."""

    def __init__(self, text):
        self.text = text.decode() if isinstance(text, bytes) else text
        self.samples = defaultdict(list)
        for part in re.split(r"\n(?=# HELP )", self.text):
            for family in _families(part):
                self.samples[family.name.removeprefix("airflow_oncall_")] += family.samples

    def by(self, name, *keys, **wanted):
        """Values by the given labels, among the series that have the wanted ones."""
        found = {}
        for sample in self.samples.get(name, ()):
            if wanted.items() <= sample.labels.items():
                key = tuple(sample.labels[each] for each in keys)
                key = key[0] if len(key) == 1 else key
                assert key not in found, f"{name} has several series for {key}"
                found[key] = sample.value
        return found

    def value(self, name, **wanted):
        """None if there is no such series."""
        return self.by(name, **wanted).get(())

    def dags_where(self, name):
        return {dag_id for dag_id, value in self.by(name, "dag_id").items() if value}


def evaluation_of(verdicts):
    return evaluate(Reading("airflow", verdicts, error=None, tried=True))


def gauges_of(facts, **settings):
    return Gauges(Exposition().render(evaluation_of(judge(facts, **settings))))


def read_facts(url, now, **settings):
    reader = AirflowReader(AirflowSettings(database_url=url, **settings), lambda: now)
    try:
        return reader.read()
    finally:
        reader.close()


def read_gauges(url, now, **settings):
    return gauges_of(read_facts(url, now, **settings))
