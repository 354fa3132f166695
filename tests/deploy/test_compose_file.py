"""What can be told from the compose file and the Dockerfile without running them."""

import re
import tomllib

import pytest

from tests.support.compose import ROOT, compose_services


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    return compose_services(tmp_path_factory.mktemp("clone"))


def test_images_are_pinned_to_a_release(services):
    images = [service["image"] for service in services.values() if "build" not in service]
    images += re.findall(r"^FROM (\S+)", (ROOT / "Dockerfile").read_text(), re.M)
    assert len(images) == 5
    assert [image for image in images if not re.search(r":v?\d+\.\d+", image)] == []


def test_only_grafana_the_exporter_and_statsd_are_published_and_only_on_loopback(services):
    published = {name: service["ports"] for name, service in services.items() if "ports" in service}
    assert published.keys() == {"grafana", "exporter", "statsd-exporter"}
    assert [str(ports) for ports in published.values() if "127.0.0.1" not in str(*ports)] == []


def test_every_service_that_stays_up_has_a_health_check(services):
    assert {name for name, service in services.items() if "healthcheck" not in service} == {
        "choose",
        "prepare",
        "grafana-build",
    }


def test_no_password_is_set_and_the_database_that_needs_none_has_no_network(services):
    keys = {
        key
        for service in services.values()
        for key, value in service["environment"].items()
        if "PASSWORD" in key and value
    }
    assert keys == {"GF_SECURITY_ADMIN_PASSWORD__FILE"}
    assert services["postgres"]["network_mode"] == "none"
    assert services["grafana"]["environment"]["GF_AUTH_ANONYMOUS_ORG_ROLE"] == "Viewer"


def test_every_file_that_a_command_names_is_mounted(services):
    for name, service in services.items():
        # Compose 2 prints a volume in its long form.
        mounts = tuple(one["target"] if isinstance(one, dict) else one.split(":")[1] for one in service["volumes"])
        words = " ".join([*service.get("command", ()), *service["environment"].values()])
        paths = re.findall(r"(?<=[= ])/(?:var|etc|run|storage)\b\S*", f" {words}")
        assert [path for path in paths if not path.startswith(mounts)] == [], name
    sources = re.findall(r"- \./(\S+?):", (ROOT / "docker-compose.yaml").read_text())
    assert len(sources) == 3
    assert all((ROOT / source).exists() for source in sources)


def test_every_line_of_the_example_env_takes_effect(services, tmp_path):
    example = (ROOT / ".env.example").read_text()
    assert {name: service["environment"] for name, service in compose_services(tmp_path, example).items()} == {
        name: service["environment"] for name, service in services.items()
    }
    names = re.findall(r"^#(\w+)=", example, re.M)
    assert set(names) == set(re.findall(r"(?<!\$)\$\{(\w+)", (ROOT / "docker-compose.yaml").read_text()))


def test_the_image_runs_as_nobody_special_and_takes_in_only_what_the_wheel_needs():
    assert re.findall(r"^USER (\S+)", (ROOT / "Dockerfile").read_text(), re.M) == ["10001"]
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    rules = (ROOT / ".dockerignore").read_text().splitlines()
    assert "*" in rules
    assert {rule[1:] for rule in rules if rule[:1] == "!"} == {
        *packages,
        "pyproject.toml",
        project["project"]["readme"],
    }


def test_the_image_has_every_extra_that_a_user_can_need():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"].keys() - {"dev"}
    assert set(re.search(r"/source\[(.*)\]", (ROOT / "Dockerfile").read_text())[1].split(",")) == extras


def test_grafana_can_be_given_a_mail_server(tmp_path):
    lines = re.findall(r"^#(GF_SMTP.*)", (ROOT / ".env.example").read_text(), re.M)
    environment = compose_services(tmp_path, "\n".join(lines))["grafana"]["environment"]
    assert [environment[f"GF_SMTP_{key}"] for key in ("ENABLED", "HOST", "PASSWORD")] == [
        "true",
        "mail.example.org:587",
        "PASSWORD",
    ]
