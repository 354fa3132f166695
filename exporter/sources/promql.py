"""Sends instant queries to VictoriaMetrics or Prometheus. A partial answer counts as an error."""

import json
import time
from array import array
from collections.abc import Sequence
from typing import Any, NamedTuple

import requests

from exporter.errors import SourceError, first_line
from exporter.sources.http import HttpAccess, HttpClient

MEGABYTE = 1_000_000
_ADVICE = {
    # VictoriaMetrics answers 400 to an unknown path, and vmauth does so to an unknown user.
    400: "check query_url's path prefix, and username and password, or token",
    401: "check username and password, or token",
    403: "check username and password, or token",
    404: "query_url must be the address before /api/v1/query, with any path prefix",
}


class Series(NamedTuple):
    labels: dict[str, str]
    times: Sequence[float]
    values: Sequence[float]


class QueryResult(NamedTuple):
    series: list[Series]
    size: int
    """The size of the answer's JSON, in bytes."""


class AnswerTooLargeError(SourceError):
    pass


class PromqlClient:
    def __init__(self, url: str, access: HttpAccess) -> None:
        self._url = url
        self._timeout = access.timeout
        self._http = HttpClient(url, access)

    def query(self, expression: str, at: float | None = None, limit: int = 16 * MEGABYTE) -> QueryResult:
        # Without the three extra parameters, VictoriaMetrics would answer as of 30 s ago, answer with a storage node
        # missing, and keep a series alive for 5 min after its end. Prometheus ignores all three.
        form = {"query": expression, "nocache": "1", "deny_partial_response": "1", "step": "60"}
        if at is not None:
            form["time"] = f"{at:.3f}"
        with self._http.request("POST", "/api/v1/query", data=form, stream=True) as response:
            body = self._body(response, limit).decode(errors="replace")
        try:
            document = json.loads(body, object_hook=_compact)
            if document["status"] != "success":
                raise SourceError(f"{self._url} refused the query: {first_line(document['error'])}")
            if document.get("isPartial") or document.get("warnings"):
                cause = first_line((document.get("warnings") or ["a storage node is missing"])[0])
                raise SourceError(f"{self._url} gave a partial answer: {cause}")
            return QueryResult(_series(document["data"]), len(body))
        except (ValueError, LookupError, TypeError):
            raise SourceError(f"{self._url} {_describe_unusable(response.status_code)}") from None

    def _body(self, response: requests.Response, limit: int) -> bytearray:
        body, deadline = bytearray(), time.monotonic() + self._timeout
        try:
            for chunk in response.iter_content(65_536):
                body += chunk
                if len(body) > limit:
                    raise AnswerTooLargeError(f"{self._url} answered with over {limit // MEGABYTE} MB")
                if time.monotonic() > deadline:
                    raise SourceError(f"{self._url} did not finish its answer within {self._timeout:g} s")
        except requests.RequestException as error:
            raise SourceError(f"{self._url} broke off in the middle of its answer") from error
        return body


def _compact(node: dict[str, Any]) -> object:
    """A JSON hook that turns each series into arrays as it is parsed. Arrays take a tenth of the memory of lists."""
    if not isinstance(node.get("metric"), dict):
        return node
    samples = node["values"] if "values" in node else [node["value"]]
    times, values = zip(*samples, strict=True) if samples else ((), ())
    return Series(node["metric"], array("d", times), array("d", map(float, values)))


def _series(data: dict[str, Any]) -> list[Series]:
    if data["resultType"] in ("vector", "matrix"):
        return list(data["result"])
    moment, value = data["result"]
    return [Series({}, [moment], [float(value)])]


def _describe_unusable(status: int) -> str:
    if status == requests.codes.ok:
        # VictoriaMetrics reports a timeout by adding a second document to a short but valid one.
        return "did not answer with one whole query result; it timed out, or is not a Prometheus API"
    return f"answered {status}" + (f": {_ADVICE[status]}" if status in _ADVICE else "")
