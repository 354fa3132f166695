"""Translates the options in a MySQL URL from Airflow's driver to ours, PyMySQL."""

import ssl
from typing import Any

from sqlalchemy import URL

from exporter.errors import ConfigError

_MODES = ("DISABLED", "PREFERRED", "REQUIRED", "VERIFY_CA", "VERIFY_IDENTITY")
_TLS_OPTIONS = {"ssl_mode", "ssl_ca", "ssl_capath", "ssl_cert", "ssl_key", "ssl_cipher", "ssl_check_hostname"}
_PASSED_ON = {
    *("charset", "collation", "unix_socket", "init_command", "sql_mode", "read_default_file", "read_default_group"),
    *("connect_timeout", "read_timeout", "write_timeout", "local_infile", "use_unicode", "binary_prefix"),
    *("ssl_disabled", "ssl_verify_cert", "ssl_verify_identity", "ssl_key_password", "bind_address", "program_name"),
    *("user", "password", "host", "port", "client_flag", "autocommit", "server_public_key", "max_allowed_packet"),
}


def checked_options(url: URL) -> dict[str, str]:
    options = {name.lower().replace("-", "_"): values[-1] for name, values in url.normalized_query.items()}
    if unknown := sorted(options.keys() - _TLS_OPTIONS - _PASSED_ON):
        raise ValueError(f"has the option {unknown[0]}, which our driver lacks; for TLS, use ssl_mode and ssl_ca")
    if options.get("ssl_mode", "PREFERRED").upper() not in _MODES:
        raise ValueError(f"has an ssl_mode that is none of {', '.join(_MODES)}")
    return options


def for_pymysql(url: URL) -> tuple[URL, dict[str, Any]]:
    """Returns the URL without the options that PyMySQL would refuse, and the connection arguments that replace them."""
    options = checked_options(url)
    mode = options.pop("ssl_mode", "PREFERRED").upper()
    if mode == "PREFERRED":
        return url.set(query=options), {}
    plain = url.set(query={name: value for name, value in options.items() if name not in _TLS_OPTIONS})
    if mode == "DISABLED":
        return plain, {"ssl_disabled": True}
    try:
        context = ssl.create_default_context(cafile=options.get("ssl_ca"), capath=options.get("ssl_capath"))
        if "ssl_cert" in options:
            context.load_cert_chain(options["ssl_cert"], options.get("ssl_key"), options.get("ssl_key_password"))
        if "ssl_cipher" in options:
            context.set_ciphers(options["ssl_cipher"])
    except OSError as error:
        raise ConfigError(f"the MySQL URL's ssl_ca, ssl_cert, ssl_key or ssl_cipher is unusable: {error}") from None
    # The certificates that MySQL makes for itself fail the strict checks of Python 3.13.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.check_hostname = mode == "VERIFY_IDENTITY"
    if mode == "REQUIRED" and not options.keys() & {"ssl_ca", "ssl_capath"}:
        context.verify_mode = ssl.CERT_NONE
    return plain, {"ssl": context}
