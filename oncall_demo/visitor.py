"""Signs the demo's visitor in without a password, if the visitor is on this machine."""

from ipaddress import ip_address
from urllib.parse import urlsplit

from flask import Request

NAME = "duty-a"
"""The name under which the visitor is signed in. It belongs to a person on the demo's rota."""


def is_loopback(url: str) -> bool:
    try:
        host = urlsplit(url).hostname or ""
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def sign_in(request: Request) -> str | None:
    """Returns the demo's user name for a request from this machine, and None for any other request.

    The Host header must name this machine too, because a tunnel, or a web site whose name resolves to 127.0.0.1, also
    connects from a loopback address.
    """
    from_here = ip_address(request.remote_addr or "0.0.0.0").is_loopback
    return NAME if from_here and is_loopback(request.host_url) else None
