"""Keeps a rota up to date from its file, URL or Variable. While that is broken, the last good copy is used."""

import logging
import threading
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote
from zoneinfo import ZoneInfo

from alerting.rota.schedule import Person, Rota
from alerting.rota.settings import RotaSettings
from alerting.rota.sources import DatabaseOutOfReachError, RotaFile, RotaUrl, RotaVariable, RotaVariableByApi
from exporter.errors import ConfigError, OncallError, first_line
from exporter.metrics import catalog
from exporter.metrics.metric import Sample
from exporter.sources.airflow_common.settings import AirflowSettings
from exporter.sources.http import HttpAccess

log = logging.getLogger(__name__)


def _source(
    settings: RotaSettings, airflow: AirflowSettings | None
) -> RotaFile | RotaUrl | RotaVariable | RotaVariableByApi:
    if settings.file:
        return RotaFile(settings.file)
    if settings.url:
        return RotaUrl(settings.url, HttpAccess(ca_file=settings.ca_file), settings.refresh)
    if airflow is None:
        raise ConfigError("rota.variable needs airflow.database_url or airflow.api_url")
    if airflow.by_api:
        return RotaVariableByApi(str(settings.variable), airflow)
    return RotaVariable(str(settings.variable), settings.decrypter(), airflow)


class RotaKeeper:
    def __init__(
        self,
        settings: RotaSettings,
        airflow: AirflowSettings | None,
        timezone: ZoneInfo,
        state_dir: Path,
        name: str = "rota",
        handles_from: "RotaKeeper | None" = None,
    ) -> None:
        """Loads the last good copy of the rota called `name` from `state_dir`, without reading its source.

        `handles_from` is another rota, which supplies the chat handles that this one lacks.
        """
        self.name = name
        self.rota: Rota | None = None
        self.error: str | None = None
        self.out_of_reach = False
        """True if `error` only means that Airflow, which stores the rota in a Variable, did not answer."""
        self._settings = settings
        self._handles_from = handles_from
        self._inherited: dict[str, str] = {}
        self._source = _source(settings, airflow)
        self._timezone = timezone
        self._copy = state_dir / f"last-good-{quote(name, safe='')}.yaml"
        self._saving = threading.Lock()
        self.read_once = False
        self._text: str | None = None
        self._saved_text: str | None = None
        # A missing or broken copy must not stop the start: the source is read later.
        with suppress(Exception):
            self._use(RotaFile(self._copy).read())
            self._saved_text = self._text

    def refresh(self, *, save: bool = True) -> None:
        """Reads the rota again, and stores any failure in `error` instead of raising it.

        A read-only command passes `save=False`, so that the service's files are not changed.
        """
        try:
            self._use(self._source.read())
            self.error, self.out_of_reach = None, False
        except Exception as error:
            expected = isinstance(error, OncallError)
            reason = str(error) if expected else f"{self._source.name}: {type(error).__name__}: {first_line(error)}"
            if save and reason != self.error:
                log.error("cannot use the rota: %s", reason, exc_info=not expected)
            self.error, self.out_of_reach = reason, isinstance(error, DatabaseOutOfReachError)
        self.read_once = True
        with self._saving:
            if save and self._text and self._text != self._saved_text:
                self._save(self._text)

    @property
    def is_a_file(self) -> bool:
        return isinstance(self._source, RotaFile)

    @property
    def handles(self) -> dict[str, str]:
        return self.rota.handles if self.rota else self._settings.people

    def on_duty(self, now: float) -> Person | None:
        return self.rota.on_duty(now) if self.rota else None

    def backup(self, now: float) -> Person | None:
        return self.rota.backup(now) if self.rota else None

    def close(self) -> None:
        if isinstance(self._source, RotaVariable | RotaVariableByApi):
            self._source.close()

    def _use(self, text: str) -> None:
        inherited = self._handles_from.handles if self._handles_from else {}
        if text != self._text or inherited != self._inherited:
            options = self._settings.model_copy(update={"people": inherited | self._settings.people})
            self.rota = Rota(text, self._source.name, self._timezone, options)
            self._text, self._inherited = text, inherited

    def _save(self, text: str) -> None:
        draft = self._copy.with_suffix(".new")
        try:
            draft.parent.mkdir(parents=True, exist_ok=True)
            draft.touch(mode=0o600)
            draft.write_bytes(text.encode())
            draft.replace(self._copy)
            self._saved_text = text
        except OSError as error:
            log.warning("cannot keep a copy of the rota in %s: %s", self._copy, error.strerror)


def rota_samples(keepers: list[RotaKeeper], on_duty: Person | None, *, other_fault: bool = False) -> list[Sample]:
    samples = [catalog.ON_DUTY_INFO.sample(1, on_duty.name)] if on_duty else []
    if keepers and all(keeper.read_once for keeper in keepers):
        samples.append(catalog.ROTA_OK.sample(not (other_fault or any(keeper.error for keeper in keepers))))
    return samples
