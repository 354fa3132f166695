"""Databases of real Airflows, dumped while their scheduler ran, with what Airflow's own ORM read at that moment."""

import gzip
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

from tests.support.servers import Session, psql

FOLDER = Path(__file__).parents[1] / "recordings"
GRANTS = Path(__file__).parents[2] / "deploy/reader-role.sql"
RELEASES = ("1.10.15", "2.11.2", "3.3.2")
READER_PASSWORD = "reader-s3cret"


def grant_reader(admin_url):
    """Applies the documented least-privilege SQL, and returns that role's URL."""
    psql(admin_url, GRANTS.read_text(), "-v", f"password={READER_PASSWORD}")
    return _as_reader(admin_url)


def _as_reader(admin_url):
    return admin_url.replace("//postgres@", f"//airflow_oncall:{READER_PASSWORD}@")


@dataclass
class Recording:
    release: str
    admin_url: str
    url: str
    """For the product: the least-privilege role."""
    expected: dict

    @property
    def now(self):
        return self.expected["now_epoch"]

    def execute(self, sql, parameters=None):
        return self._session.execute(sql, parameters)

    @cached_property
    def _session(self):
        return Session(self.admin_url)


class Recordings:
    def __init__(self, postgres):
        self._postgres = postgres
        self._templates = {}
        self._copies = []

    def load(self, release):
        """A fresh copy that the test may change."""
        if release not in self._templates:
            url = self._postgres.create_database()
            psql(url, gzip.decompress((FOLDER / release / "metadata.sql.gz").read_bytes()).decode())
            grant_reader(url)
            self._templates[release] = urlsplit(url).path[1:]
        url = self._postgres.create_database(self._templates[release])
        self._copies.append(urlsplit(url).path[1:])
        return Recording(release, url, _as_reader(url), json.loads((FOLDER / release / "expected.json").read_text()))

    def drop_copies(self):
        while self._copies:
            self._postgres.session.execute(f"DROP DATABASE {self._copies.pop()} WITH (FORCE)")


def use_the_released_role(recording):
    """Leaves the product's role with what the script of 0.1.0 grants."""
    recording.execute("DROP OWNED BY airflow_oncall")
    psql(recording.admin_url, (FOLDER / "reader-role-0.1.0.sql").read_text(), "-v", f"password={READER_PASSWORD}")
