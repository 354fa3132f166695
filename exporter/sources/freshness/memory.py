"""The metrics seen lately, kept on disk so that one whose rows vanish is still missed after a restart."""

import logging
import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, Field, FiniteFloat, ValidationError

log = logging.getLogger(__name__)

EARLIEST, FARTHEST = 0, 32_503_680_000
"""The years 1970 and 3000. Between them, no sum of dates can overflow."""


class Latest(NamedTuple):
    time: Annotated[float, Field(ge=EARLIEST, le=FARTHEST)]
    whole_day: bool
    """It is a date, and `time` is the start of that day in the metric's time zone."""


class Sighting(NamedTuple):
    project: str
    metric: str
    latest: Latest | None
    seen: FiniteFloat


class _File(BaseModel):
    version: Literal[1]
    sightings: list[Sighting]


class Memory:
    """A fault here is logged and no more, since the rows themselves can still be judged."""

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
            log.warning("cannot read %s, so metrics that vanished before now will not be missed: %s", self._path, cause)
            return []

    def save(self, sightings: list[Sighting]) -> None:
        draft = self._path.with_suffix(f".{os.getpid()}.tmp")
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_text(_File(version=1, sightings=sightings).model_dump_json(), encoding="utf-8")
            draft.replace(self._path)
            self._writable = True
        except OSError as error:
            if self._writable:
                log.warning(
                    "cannot write %s, so a restart will forget vanished metrics: %s", self._path, error.strerror
                )
            self._writable = False
            with suppress(OSError):
                draft.unlink()
