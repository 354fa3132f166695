"""Counts the live workers, by asking Flower or by running a PromQL query."""

import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import requests
from pydantic import Field, model_validator

from exporter.errors import ConfigError, SourceError
from exporter.settings import HttpUrl, Interval
from exporter.sources.http import HttpAccess, HttpClient
from exporter.sources.promql import PromqlClient
from exporter.sources.statsd.settings import StatsdSettings

SECOND_READING_AFTER = 5
"""The seconds before a shortage is checked again. Celery sends a heartbeat every 2 s, and Flower waits 4 s for one."""


class WorkersSettings(HttpAccess):
    minimum: int = Field(3, ge=0)
    """A shortage of workers is reported when fewer than this many are alive."""
    refresh: Interval = 30
    """How often the workers are counted."""
    flower_url: HttpUrl | None = None
    """The address of Flower, which is asked for the live workers. Or set `query` instead."""
    query: str | None = None
    """A PromQL query that gives the number of live workers."""
    query_url: HttpUrl | None = None
    """The server that answers `query`. The default is `statsd.query_url`, with the login of `statsd`."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.flower_url and self.query:
            raise ValueError("give either flower_url or query")
        if self.query_url and not self.query:
            raise ValueError("query_url needs a query")
        return self

    @property
    def configured(self) -> bool:
        return bool(self.flower_url or self.query)


class WorkersSource:
    def __init__(self, settings: WorkersSettings, statsd: StatsdSettings | None) -> None:
        self._settings = settings
        self._count = _counter(settings, statsd)
        self._confirmed = settings.minimum

    def read(self) -> int:
        """Returns the number of live workers.

        If a shortage is new or worse, the workers are counted a second time, since one late heartbeat makes a worker
        look dead.
        """
        confirmed, self._confirmed = self._confirmed, self._settings.minimum
        active = self._count()
        if active < confirmed:
            time.sleep(min(SECOND_READING_AFTER, self._settings.refresh))
            active = self._count()
        self._confirmed = min(active, self._settings.minimum)
        return active


def _counter(settings: WorkersSettings, statsd: StatsdSettings | None) -> Callable[[], int]:
    if settings.flower_url:
        return partial(_count_in_flower, HttpClient(settings.flower_url, settings))
    if settings.query and settings.query_url:
        return partial(_count_by_query, PromqlClient(settings.query_url, settings), settings.query)
    if settings.query and statsd:
        return partial(_count_by_query, PromqlClient(statsd.query_url, statsd), settings.query)
    raise ConfigError("workers needs flower_url, or a query with workers.query_url or statsd.query_url")


def _count_by_query(client: PromqlClient, query: str) -> int:
    values = [value for series in client.query(query).series for value in series.values]
    if not values:
        raise SourceError("workers.query has no result, so the number of workers is unknown")
    if len(values) > 1:
        raise SourceError(f"workers.query gives {len(values)} values instead of one; put it in sum()")
    if not 0 <= values[0] < math.inf:
        raise SourceError(f"workers.query gives {values[0]:g}, which cannot be a number of workers")
    return int(values[0])


def _count_in_flower(flower: HttpClient) -> int:
    # Without `status`, the list is a cache that never drops a dead worker.
    alive = _ask(flower, "/api/workers?status=1")
    if not all(isinstance(status, bool) for status in alive.values()):
        raise SourceError(f"{flower.base_url} did not answer as Flower does")
    if not alive:
        raise SourceError(f"Flower at {flower.base_url} has not heard from any worker since it started")
    if not any(alive.values()):
        _check_that_flower_is_connected(flower)
    return sum(alive.values())


def _check_that_flower_is_connected(flower: HttpClient) -> None:
    """Raises `SourceError` unless Flower is connected to its broker, so that a count of 0 workers can be trusted.

    While it is cut off from the broker, Flower reports every worker as dead.
    """
    try:
        queues = _ask(flower, "/api/queues/length", may_be_missing=True).get("active_queues")
    except SourceError as error:
        raise SourceError(f"Flower sees no live worker and seems to have lost its broker: {error}") from error
    # Flower lists no queue if RabbitMQ does not answer, and answers 404 for a broker that it cannot inspect.
    if not queues:
        raise SourceError(
            "Flower sees no live worker and cannot list the broker's queues: either every worker is down, or Flower has"
            " lost its broker. With RabbitMQ, Flower's --broker-api lets it tell which"
        )
    # A worker that answers a broadcast gets a new timestamp in the cache.
    if _ask(flower, "/api/workers") != _ask(flower, "/api/workers?refresh=1"):
        raise SourceError(f"workers answer Flower at {flower.base_url}, but it gets no heartbeats from them")


def _ask(flower: HttpClient, path: str, *, may_be_missing: bool = False) -> dict[str, Any]:
    """Requests JSON from Flower. Errors never quote the body, which can hold the workers' configuration."""
    response = flower.request("GET", path)
    if response.status_code == requests.codes.unauthorized:
        raise SourceError(
            f"{flower.base_url} answered 401: set workers.username and password to Flower's basic auth,"
            " or start Flower with FLOWER_UNAUTHENTICATED_API=true"
        )
    if may_be_missing and response.status_code == requests.codes.not_found:
        return {}
    if not response.ok:
        raise SourceError(f"{flower.base_url} answered {response.status_code}")
    try:
        return {**response.json()}
    except (ValueError, TypeError):
        raise SourceError(f"{flower.base_url} did not answer as Flower does") from None
