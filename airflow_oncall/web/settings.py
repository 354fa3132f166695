"""The `login` section of the config."""

import re
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, SecretStr, model_validator

from exporter.settings import Secret, Section

LONGEST_NAME = 100
_BCRYPT = re.compile(r"\$2[aby]\$(0[4-9]|1[0-6])\$[./A-Za-z0-9]{21}[.Oeu][./A-Za-z0-9]{31}")


def _header_name(name: str) -> str:
    # The web server drops headers with an underscore, since one could pass for another.
    if not re.fullmatch(r"[A-Za-z0-9-]+", name):
        raise ValueError("must be a header's name, in letters, digits and hyphens, such as X-Forwarded-User")
    return name


def _network(written: object) -> IPv4Network | IPv6Network:
    try:
        network = ip_network(str(written).strip(), strict=False)
    except ValueError:
        raise ValueError(f"{str(written)[:60]!r} is not an address such as 127.0.0.1 or 10.0.3.0/28") from None
    if network.prefixlen == 0:
        raise ValueError(f"{network} would let anybody sign in as anybody; give the proxy's own address")
    return network


def _listed(written: object) -> object:
    rows = written.split(",") if isinstance(written, str) else written
    return [row for row in rows if row and str(row).strip()] if isinstance(rows, list) else rows


def _from_htpasswd(written: object) -> object:
    """Parses the text of an htpasswd file into password hashes by user name. A value that is not text is unchanged."""
    if not isinstance(written, str):
        return written
    users = {}
    for number, line in enumerate(map(str.strip, written.splitlines()), 1):
        if line and not line.startswith("#"):
            name, colon, hashed = line.partition(":")
            if not colon or name in users:
                raise ValueError(f"line {number} {'repeats a name' if colon else 'is not name:hash'}")
            users[name] = hashed
    return users


def _bcrypt_hash(hashed: SecretStr) -> SecretStr:
    if not _BCRYPT.fullmatch(hashed.get_secret_value()):
        raise ValueError("is not a bcrypt hash with a cost from 4 to 16; make one with `htpasswd -nBC 10 NAME`")
    return hashed


Network = Annotated[IPv4Network | IPv6Network, PlainValidator(_network)]
UserName = Annotated[str, Field(min_length=1, max_length=LONGEST_NAME)]


class LoginSettings(Section):
    header: Annotated[str, AfterValidator(_header_name)] | None = None
    """The HTTP header in which a login proxy names the signed-in person, such as X-Forwarded-User."""
    trusted_proxies: Annotated[tuple[Network, ...], BeforeValidator(_listed)] = ()
    """The addresses or networks of the login proxy. `header` is trusted only from these."""
    users: Annotated[
        dict[UserName, Annotated[Secret, AfterValidator(_bcrypt_hash)]], BeforeValidator(_from_htpasswd)
    ] = Field(default_factory=dict)
    """Each user's name and bcrypt password hash. Or set `users_file` to a file made by htpasswd."""

    @model_validator(mode="after")
    def _lets_somebody_in(self) -> Self:
        if bool(self.header) != bool(self.trusted_proxies):
            raise ValueError("header and trusted_proxies go together: the header is trusted only from those addresses")
        if not (self.header or self.users):
            raise ValueError("needs users, or header and trusted_proxies")
        if any(":" in name for name in self.users):
            raise ValueError("a user's name cannot hold a colon, since a browser could not send it")
        if len({name.casefold() for name in self.users}) < len(self.users):
            raise ValueError("two users have names that differ only in letter case")
        return self
