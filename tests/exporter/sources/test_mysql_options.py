"""Each `ssl_mode` against a MariaDB that has TLS, with a certificate for another name."""

import subprocess
from contextlib import closing

import pytest
from pydantic import SecretStr

from exporter.errors import ConfigError, SourceError
from exporter.sources.database import Database, parse_url
from tests.support.mariadb import MariaDB
from tests.support.servers import program


class MariaDBWithTls(MariaDB):
    def prepare(self):
        super().prepare()
        request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=db.example.org -keyout key.pem -out cert.pem"
        command = [program("openssl", "openssl"), *request.split()]
        subprocess.run(command, cwd=self.folder, user=self.user, check=True, capture_output=True)
        self.tls = [f"--ssl-cert={self.folder}/cert.pem", f"--ssl-key={self.folder}/key.pem"]

    def command(self):
        return [*super().command(), *self.tls]


@pytest.fixture(scope="module")
def server():
    with MariaDBWithTls() as started:
        yield started


def is_encrypted(server, options):
    url = f"{server.url('mysql')}?{options.format(ca=server.folder / 'cert.pem')}"
    with closing(Database(SecretStr(url))) as database, database.reading() as connection:
        return bool(connection.exec_driver_sql("SHOW STATUS LIKE 'Ssl_cipher'").one()[1])


@pytest.mark.parametrize(
    "options", ["ssl_mode=REQUIRED", "ssl-mode=required&charset=utf8mb4", "ssl_mode=VERIFY_CA&ssl_ca={ca}", ""]
)
def test_it_connects_with_tls(server, options):
    assert is_encrypted(server, options)


def test_tls_can_be_disabled(server):
    assert not is_encrypted(server, "ssl_mode=DISABLED")


@pytest.mark.parametrize("options", ["ssl_mode=VERIFY_CA", "ssl_mode=VERIFY_IDENTITY&ssl_ca={ca}"])
def test_a_certificate_that_is_not_trusted_is_refused(server, options):
    with pytest.raises(SourceError, match="certificate"):
        is_encrypted(server, options)


def test_a_missing_certificate_file_is_named(server):
    with pytest.raises(ConfigError, match="ssl_ca"):
        is_encrypted(server, "ssl_mode=VERIFY_CA&ssl_ca={ca}.gone")


@pytest.mark.parametrize(("options", "named"), [("ssl_mode=yes", "VERIFY_IDENTITY"), ("auth_plugin=x", "auth_plugin")])
def test_an_option_that_the_driver_would_choke_on_is_named(options, named):
    with pytest.raises(ValueError, match=named):
        parse_url(f"mysql+mysqldb://airflow@db/airflow?{options}")


def test_required_never_falls_back_to_plain_text(server):
    server.stop()
    server.tls = ["--skip-ssl"]
    server.start()
    with pytest.raises(SourceError, match="SSL"):
        is_encrypted(server, "ssl_mode=REQUIRED")
