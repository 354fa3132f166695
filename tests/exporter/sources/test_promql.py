"""Logins and a private CA, against VictoriaMetrics behind its own gateway."""

import subprocess

import pytest
import yaml

from exporter.errors import SourceError
from exporter.sources.statsd.names import Timer
from tests.support.servers import Server, program
from tests.support.timers import END, StockedVictoriaMetrics, process, source, timer

SCRAPES = range(END - 600, END, 30)
LOGINS = {"basic": {"username": "reader", "password": "pässword"}, "bearer": {"token": "t0ken"}}


class Gateway(Server):
    def __init__(self, upstream):
        super().__init__()
        self.url = f"https://127.0.0.1:{self.port}"
        self.upstream = upstream

    def prepare(self):
        users = [LOGINS["basic"], {"bearer_token": LOGINS["bearer"]["token"]}]
        config = {"users": [user | {"url_prefix": self.upstream} for user in users]}
        (self.folder / "auth.yml").write_text(yaml.safe_dump(config))
        new = [program("openssl", "openssl"), *"req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256".split()]  # noqa: SIM905
        for options in (
            "-subj /CN=private-ca -keyout ca.key -out ca.pem -addext keyUsage=keyCertSign",
            "-subj /CN=gateway -keyout tls.key -out tls.pem -CA ca.pem -CAkey ca.key"
            " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
        ):
            subprocess.run([*new, *options.split()], cwd=self.folder, check=True, capture_output=True)

    def command(self):
        flags = ["-auth.config=auth.yml", "-tls", "-tlsCertFile=tls.pem", "-tlsKeyFile=tls.key"]
        return [program("vmauth", "victoria-metrics"), f"-httpListenAddr=127.0.0.1:{self.port}", *flags]


@pytest.fixture(scope="module")
def gateway():
    runs = timer("airflow_dagrun_duration", {END - 100: 60}, SCRAPES, job="statsd", dag_id="etl")
    with StockedVictoriaMetrics([process(0, SCRAPES, job="statsd"), *runs]) as engine, Gateway(engine.url) as server:
        yield server


@pytest.mark.parametrize("login", LOGINS)
def test_a_login_and_a_private_ca_get_through(gateway, login):
    facts = source(gateway.url, "statsd", ca_file=gateway.folder / "ca.pem", **LOGINS[login]).read()
    assert facts.totals == {Timer("dag", "etl", flattened=False): (1, 60)}


@pytest.mark.parametrize("login", [{}, {"token": "wrong-s3cret"}, {"username": "reader", "password": "wrong-s3cret"}])
def test_a_refused_login_is_reported_without_the_secret(gateway, login):
    with pytest.raises(SourceError, match=r"answered 40[01]: check .*password, or token") as refusal:
        source(gateway.url, "statsd", ca_file=gateway.folder / "ca.pem", **login).read()
    assert "s3cret" not in str(refusal.value)


def test_a_certificate_from_an_unknown_ca_is_refused(gateway):
    with pytest.raises(SourceError, match="certificate verify failed"):
        source(gateway.url, "statsd", **LOGINS["bearer"]).read()
