"""Runs the PostgreSQL server for the benchmarks."""

import re
import shutil
from pathlib import Path
from typing import Self

from tests.support.servers import Postgres, execute


class BenchPostgres(Postgres):  # type: ignore[misc]
    """A PostgreSQL server for benchmarks. If `keep` names a folder, its databases stay there for the next run."""

    def __init__(self, keep: Path | None) -> None:
        # Autovacuum reads rows too, which would be counted as ours.
        super().__init__(
            autovacuum="off", max_wal_size="8GB", wal_level="minimal", max_wal_senders=0, maintenance_work_mem="512MB"
        )
        self._keep = keep

    def __enter__(self) -> Self:
        if self._keep is None:
            super().__enter__()
            return self
        self.folder = self._keep.absolute()
        if not (self.folder / "data").exists():
            self.folder.mkdir(parents=True)
            if self.user:
                shutil.chown(self.folder, self.user)
            self.prepare()
        self.start()
        for (name,) in execute(self.url(), "SELECT datname FROM pg_database"):
            if re.fullmatch(r"db\d+", name):
                execute(self.url(), f"DROP DATABASE {name}")
        return self

    def __exit__(self, *_: object) -> None:
        if self._keep is None:
            super().__exit__()
        else:
            self.stop()
