"""The rota, as the announcements see it."""

import threading

from alerting.rota.keeper import RotaKeeper
from exporter.feed import Reading

REFRESH = 30


class RotaWatch:
    """Tells a broken rota from one that is out of reach because Airflow's database is."""

    def __init__(self, keeper: RotaKeeper) -> None:
        self.keeper = keeper
        self._suspected: tuple[str | None, float | None] = (None, None)
        """A fault, and Airflow's last read when it was noticed."""
        self._confirmed: str | None = None

    def keep_fresh(self, stopped: threading.Event) -> None:
        while not stopped.is_set():
            self.keeper.refresh()
            stopped.wait(REFRESH)

    def is_broken(self, airflow: Reading[object]) -> bool:
        """True once a fault has outlasted a good read of the database."""
        if not self.keeper.read_once:
            self.keeper.refresh()
        fault = self.keeper.error
        if fault != self._suspected[0]:
            self._suspected, self._confirmed = (fault, airflow.last_success), None
        elif fault != self._confirmed and airflow.up and airflow.last_success != self._suspected[1]:
            self.keeper.refresh()
            self._confirmed = fault if self.keeper.error == fault else None
        return self._confirmed is not None
