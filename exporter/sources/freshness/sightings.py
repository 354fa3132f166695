"""Keeps the recently seen metrics on disk, so that a metric whose rows vanish is still reported after a restart."""

import logging
import os
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel, FiniteFloat, ValidationError

from exporter.model.freshness import Latest
from exporter.sources.freshness.settings import UNNAMED

log = logging.getLogger(__name__)


class Sighting(NamedTuple):
    """The last row that a freshness query returned for one metric, and when it was returned."""

    project: str
    metric: str
    latest: Latest | None
    seen: FiniteFloat
    source: str = UNNAMED
    """The source that returned the metric. Version 1 of the file has neither this field nor the next."""
    unreadable: str | None = None


class _File(BaseModel):
    version: Literal[1, 2]
    sightings: list[Sighting]


class SightingsFile:
    """Reads and writes freshness.json, which lists the product metrics that the query has returned recently.

    Errors are only logged, since the query's current rows can be checked without the file.
    """

    def __init__(self, state_dir: Path) -> None:
        self._path = state_dir / "freshness.json"
        self._writable = True

    def load(self) -> list[Sighting]:
        try:
            return _File.model_validate_json(self._path.read_bytes()).sightings
        except FileNotFoundError:
            return []
        except (OSError, ValidationError) as error:
            cause = error.strerror if isinstance(error, OSError) else "it is damaged or of another version"
            log.warning(
                "cannot read %s, so metrics whose rows are already gone will not be reported as missing: %s",
                self._path,
                cause,
            )
            return []

    def save(self, sightings: list[Sighting]) -> None:
        draft = self._path.with_suffix(f".{os.getpid()}.tmp")
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_text(_File(version=2, sightings=sightings).model_dump_json(), encoding="utf-8")
            draft.replace(self._path)
            self._writable = True
        except OSError as error:
            if self._writable:
                log.warning(
                    "cannot write %s, so a metric whose rows are gone may go unreported after a restart: %s",
                    self._path,
                    error.strerror,
                )
            self._writable = False
            with suppress(OSError):
                draft.unlink()
