"""Records when each DAG's code and structure changed. Airflow overwrites both, so their hashes are kept on disk."""

import logging
import math
import os
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel, ValidationError

from exporter.model.records import ChangeKind, Stamp
from exporter.settings import DAY, MINUTE

log = logging.getLogger(__name__)

EDITS_KEPT = 20
"""How many versions of a DAG's code are kept, and how many of its structure."""
DYNAMIC_AFTER = 4
"""A hash that differs in this many checks in a row changes without any edit, as a dynamic DAG's does."""
_KEPT_FOR = 30 * DAY
_SAVE_EVERY = 5 * MINUTE


class Edit(NamedTuple):
    """One version of a DAG's code or structure, and when it appeared.

    A DAG's first entry is the version that existed when we first checked, so it may not be a real edit.
    """

    stamp: Stamp
    time: float
    """When the version was written if `dated` is true, or else when we first saw it."""
    dated: bool
    previous_look: float | None
    """When we last saw the previous version."""
    compared: bool = False
    """True if the hash is known to differ from the previous one.

    Otherwise a deploy may have rewritten the same file.
    """
    looks_in_a_row: int = 1
    """How many checks in a row have found a new version, up to this one."""
    row_began: float = 0
    """The `time` of the first version in that series."""
    seen_at: float = 0
    """When we first saw this version."""

    @property
    def changes_by_itself(self) -> bool:
        return self.looks_in_a_row >= DYNAMIC_AFTER

    @property
    def earliest(self) -> float:
        return self.time if self.dated else self.previous_look or -math.inf


class _History(BaseModel):
    looked: float
    edits: dict[ChangeKind, list[Edit]] = {}
    """Oldest first."""


class _File(BaseModel):
    version: Literal[1] = 1
    dags: dict[str, _History] = {}


class EditHistory:
    """The recent versions of each DAG's code and structure, saved in `changes.json` in the state folder.

    An error in reading or writing that file is only logged, since Airflow's own dates still show the latest edit.
    """

    def __init__(self, state_dir: Path, *, read_only: bool) -> None:
        self._path, self._read_only = state_dir / "changes.json", read_only
        self._dags = self._load()
        self._saved, self._has_unsaved_edits, self._writable = -math.inf, False, True

    def of(self, dag_id: str, kind: ChangeKind) -> list[Edit]:
        return self._dags[dag_id].edits.get(kind, []) if dag_id in self._dags else []

    def looked(self, dag_id: str) -> float:
        return self._dags[dag_id].looked if dag_id in self._dags else -math.inf

    def note(self, dag_ids: Iterable[str], stamps: Mapping[str, Mapping[ChangeKind, Stamp]], now: float) -> None:
        """Records that these DAGs were checked at `now`, and adds a version for each new hash or date in `stamps`."""
        for dag_id in dag_ids:
            history = self._dags.setdefault(dag_id, _History(looked=now))
            for kind, stamp in stamps.get(dag_id, {}).items():
                edits = history.edits.get(kind, [])
                history.edits[kind] = _with_stamp(edits, stamp, history.looked, now)
                self._has_unsaved_edits |= history.edits[kind] is not edits
            history.looked = now

    def last_changes(self, dag_ids: Collection[str], now: float) -> dict[tuple[str, ChangeKind], float]:
        """Returns when each DAG's code and structure last changed, leaving out changes older than 30 days."""
        found = {}
        for dag_id in self._dags.keys() & dag_ids:
            for kind, edits in self._dags[dag_id].edits.items():
                last = edits[-1]
                if (last.dated or last.compared) and not last.changes_by_itself and last.time > now - _KEPT_FOR:
                    found[dag_id, kind] = last.time
        return found

    def save(self, now: float) -> None:
        """Writes the history to disk if there is a new edit, or if the last write was five minutes ago or more."""
        if self._read_only or not self._dags or not (self._has_unsaved_edits or abs(now - self._saved) >= _SAVE_EVERY):
            return
        self._dags = {dag_id: each for dag_id, each in self._dags.items() if each.looked > now - _KEPT_FOR}
        self._saved, self._has_unsaved_edits = now, False
        draft = self._path.with_suffix(f".{os.getpid()}.tmp")
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_text(_File(dags=self._dags).model_dump_json(), encoding="utf-8")
            draft.replace(self._path)
            self._writable = True
        except OSError as error:
            if self._writable:
                log.warning("cannot write %s, so a restart will forget edits of DAGs: %s", self._path, error.strerror)
            self._writable = False
            with suppress(OSError):
                draft.unlink()

    def _load(self) -> dict[str, _History]:
        try:
            return _File.model_validate_json(self._path.read_bytes()).dags
        except FileNotFoundError:
            return {}
        except (OSError, ValidationError) as error:
            cause = error.strerror if isinstance(error, OSError) else "it is damaged or of another version"
            log.warning("cannot read %s, so earlier edits of DAGs are forgotten: %s", self._path, cause)
            return {}


def _with_stamp(edits: list[Edit], stamp: Stamp, previous_look: float, now: float) -> list[Edit]:
    """Returns `edits`, the known versions of a DAG's code or structure, updated with the current hash and date.

    `stamp` holds that hash and date. If nothing is new, the same list object is returned.
    """
    if not edits:
        return [Edit(stamp, min(stamp.written or now, now), stamp.written is not None, None)]
    last = edits[-1]
    compared = None not in (stamp.digest, last.stamp.digest)
    if stamp == last.stamp:
        return edits
    if stamp.digest == last.stamp.digest if compared else stamp.written == last.stamp.written:
        # The same content was written again, or we have only now been allowed to hash it.
        return [*edits[:-1], last._replace(stamp=stamp)]
    if not compared and None in (stamp.written, last.stamp.written):
        # One stamp has only a hash and the other only a date, as after a switch between database and API.
        return _with_stamp([], stamp, previous_look, now)
    # Airflow 2 gives the file's own date, which a deploy can carry over from long before.
    dated = stamp.written is not None and previous_look - MINUTE <= stamp.written <= now
    time = stamp.written if dated and stamp.written else now
    edit = Edit(stamp, time, dated, previous_look, compared, row_began=time)
    if last.previous_look is not None and last.seen_at == previous_look:
        edit = edit._replace(looks_in_a_row=last.looks_in_a_row + 1, row_began=last.row_began)
    kept = edits[:-1] if last.changes_by_itself and edit.changes_by_itself else edits
    return [*kept, edit._replace(seen_at=now)][-EDITS_KEPT:]
