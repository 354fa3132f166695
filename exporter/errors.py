"""Errors that the user can fix. Each message is one line, names the cause and holds no secret."""

from exporter.masking import mask_secrets


class OncallError(Exception):
    """The base of the errors that the user can fix. They are shown without a traceback."""


class ConfigError(OncallError):
    """A config or rota file, an environment variable or an argument is wrong."""


class SourceError(OncallError):
    """A database or server that we read from did not give a usable answer."""


def first_line(error: object) -> str:
    """Returns the first line of another library's error, shortened and with secrets masked, to quote in our own."""
    lines = mask_secrets(str(error)).strip().splitlines()
    return " ".join(lines[0].split())[:300] if lines else type(error).__name__
