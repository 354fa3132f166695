from collections.abc import Callable
from pathlib import Path
from typing import Self

from pydantic import model_validator

from alerting.rota.document import Name
from exporter.settings import Secret, Section


class RotaSettings(Section):
    file: Path | None = None
    variable: str | None = None
    fernet_key: Secret | None = None
    """As in Airflow's config: several, during a rotation of keys, are separated by commas."""
    backup: Name | None = None
    """Who is mentioned when nobody answers, unless the rota itself says: a person, or `next` in turn."""

    def decrypter(self) -> Callable[[str], str] | None:
        """It raises ValueError for a token of another key."""
        if not self.fernet_key:
            return None
        # Here, because it takes 6 MB and few need it.
        from cryptography.fernet import Fernet, InvalidToken, MultiFernet

        keys = MultiFernet([Fernet(key.strip()) for key in self.fernet_key.get_secret_value().split(",")])

        def decrypt(token: str) -> str:
            try:
                return keys.decrypt(token).decode()
            except InvalidToken:
                raise ValueError from None

        return decrypt

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if bool(self.file) == bool(self.variable):
            raise ValueError("give either file or variable")
        try:
            self.decrypter()
        except ValueError:
            raise ValueError("fernet_key is not a Fernet key; copy it from [core] fernet_key of Airflow") from None
        return self
