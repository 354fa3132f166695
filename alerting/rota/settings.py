from pathlib import Path
from typing import Self

from cryptography.fernet import Fernet, MultiFernet
from pydantic import model_validator

from exporter.settings import Secret, Section


class RotaSettings(Section):
    file: Path | None = None
    variable: str | None = None
    fernet_key: Secret | None = None
    """As in Airflow's config: several, during a rotation of keys, are separated by commas."""

    def fernet(self) -> MultiFernet | None:
        if not self.fernet_key:
            return None
        return MultiFernet([Fernet(key.strip()) for key in self.fernet_key.get_secret_value().split(",")])

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if bool(self.file) == bool(self.variable):
            raise ValueError("give either file or variable")
        try:
            self.fernet()
        except ValueError:
            raise ValueError("fernet_key is not a Fernet key; copy it from [core] fernet_key of Airflow") from None
        return self
