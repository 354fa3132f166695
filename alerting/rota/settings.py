from collections.abc import Callable
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from pydantic import FilePath, SecretStr, field_validator, model_validator

from alerting.rota.document import RotaOptions
from exporter.settings import MINUTE, Interval, Secret


class RotaSettings(RotaOptions):
    file: Path | None = None
    """The file that holds the rota. Or set `url` or `variable` instead."""
    variable: str | None = None
    """The name of an Airflow Variable that holds the rota."""
    fernet_key: Secret | None = None
    """Airflow's Fernet key, to decrypt `variable`. Separate several keys with commas."""
    url: Secret | None = None
    """The URL to fetch the rota from. The URL is treated as a secret, since whoever has it can read the rota."""
    ca_file: FilePath | None = None
    """The certificate file of a private CA, with which the certificate of `url` is verified."""
    refresh: Interval = 5 * MINUTE
    """How often `url` is fetched."""

    @field_validator("url")
    @classmethod
    def _fetchable(cls, url: SecretStr | None) -> SecretStr | None:
        try:
            parts = urlsplit(url.get_secret_value()) if url else None
            if parts and (parts.scheme not in ("http", "https", "webcal", "webcals") or not parts.hostname):
                raise ValueError
            _ = parts and parts.port
        except ValueError:
            # `from None`: the parser's own message may quote the secret URL.
            raise ValueError("must start with https://, webcal:// or http:// and a host") from None
        return url

    def decrypter(self) -> Callable[[str], str] | None:
        """Returns a function that decrypts a Variable, or None without `fernet_key`.

        The function raises ValueError for a value that was encrypted with another key.
        """
        if not self.fernet_key:
            return None
        # Imported here, because the library takes 6 MB of memory and few installations need it.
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
        if sum(map(bool, (self.file, self.variable, self.url))) != 1:
            raise ValueError("give one of file, url and variable")
        try:
            self.decrypter()
        except ValueError:
            raise ValueError("fernet_key is not a Fernet key; copy it from [core] fernet_key of Airflow") from None
        return self
