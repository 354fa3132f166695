"""What the chart renders, and what it refuses. No cluster is involved."""

import json
import re
import subprocess
from functools import cache

import helm_python
import kubernetes_validate
import pytest
import yaml

from airflow_oncall.config import Config
from airflow_oncall.grafana.content import dashboards, rule_set
from alerting.rules.for_prometheus import prometheus_rules
from deploy.helm.generate import COMMAND, generated_files
from tests.support.helm import CHART, EXAMPLES, ROOT, Release, example, minimal, reference
from tests.support.servers import program

OLDEST_KUBERNETES, NEWEST_KUBERNETES = "1.25", "1.37"
OPERATORS_KINDS = {"ServiceMonitor", "PrometheusRule", "VMServiceScrape", "VMRule"}
"""The validator has no schema for these, so tests of their own compare them field by field."""
SECRET = "s3cret"


@cache
def released(name):
    return Release(example(name))


def test_the_generated_files_are_up_to_date():
    expected = generated_files()
    present = {str(path.relative_to(CHART)) for path in CHART.glob("generated/**/*.*")} | {"Chart.yaml"}
    stale = sorted(name for name in present & expected.keys() if (CHART / name).read_text() != expected[name])
    assert (stale, present) == ([], expected.keys()), f"run: {COMMAND}"


@pytest.mark.parametrize("name", EXAMPLES)
def test_each_example_lints(name):
    report = helm_python.lint(CHART, example(name), strict=True)
    assert report["errors"] == []
    assert [each["error"] for each in report["messages"]] == ["icon is recommended"]


def test_the_linter_can_fail():
    assert helm_python.lint(CHART, minimal(replicas="two"), strict=True)["errors"]


@pytest.mark.parametrize(
    ("name", "version"), [*((name, NEWEST_KUBERNETES) for name in EXAMPLES), ("two-replicas", OLDEST_KUBERNETES)]
)
def test_each_example_passes_strict_validation(name, version):
    for manifest in released(name).manifests:
        if manifest["kind"] not in OPERATORS_KINDS:
            assert kubernetes_validate.validate(manifest, version, strict=True) == version


@pytest.mark.parametrize("toleration", [{"kye": "monitoring"}, {"tolerationSeconds": "soon"}])
def test_the_validator_can_fail(toleration):
    manifest = Release(minimal(tolerations=[toleration])).one("StatefulSet")
    with pytest.raises(kubernetes_validate.ValidationError, match=r"kye|soon"):
        kubernetes_validate.validate(manifest, NEWEST_KUBERNETES, strict=True)


@pytest.mark.parametrize("name", EXAMPLES)
def test_every_pod_meets_the_restricted_standard_and_has_no_token(name):
    for workload in ("StatefulSet", "Job"):
        pod = released(name).one(workload)["spec"]["template"]["spec"]
        assert pod["automountServiceAccountToken"] is False
        assert pod["securityContext"]["runAsNonRoot"] is True
        assert pod["securityContext"]["seccompProfile"] == {"type": "RuntimeDefault"}
        assert f"USER {pod['securityContext']['runAsUser']}\n" in (ROOT / "Dockerfile").read_text()
        for container in pod["containers"]:
            assert container["securityContext"] == {
                "allowPrivilegeEscalation": False,
                "readOnlyRootFilesystem": True,
                "capabilities": {"drop": ["ALL"]},
            }


@pytest.mark.parametrize("name", EXAMPLES)
def test_services_select_the_replicas_and_never_the_upgrade_check(name):
    release = released(name)
    ports = {port["name"] for container in release.pod["spec"]["containers"] for port in container["ports"]}
    for service in release.all("Service"):
        selector = service["spec"]["selector"].items()
        assert selector <= release.pod["metadata"]["labels"].items()
        assert not selector <= release.one("Job")["spec"]["template"]["metadata"]["labels"].items()
        assert {port["targetPort"] for port in service["spec"]["ports"]} <= ports


def test_the_longest_release_name_gives_valid_and_distinct_names():
    release = Release(example("two-replicas"), name="r" * 53)
    names = [(each["kind"], each["metadata"]["name"]) for each in release.manifests]
    assert len(set(names)) == len(names)
    assert len(release.name) <= 52
    assert all(len(name) <= 63 for kind, name in names if kind in ("Service", "Job"))


def test_a_change_of_the_config_or_a_file_replaces_the_pods_and_nothing_else_does():
    def pod(**changes):
        return json.dumps(Release(minimal(**changes)).pod)

    assert pod() == pod(monitoring={"operator": "prometheus"})
    assert len({pod(), pod(config={"name": "prod"}), pod(files={"a.txt": "1"}), pod(files={"a.txt": "2"})}) == 4


def test_only_the_keys_that_are_referred_to_are_mounted():
    config = {
        "Chat": {"kind": "slack", "channel": "C1", "Token": reference("token", "chat"), "ca-file": reference("ca.pem")},
        "freshness": {"sources": {"Main-DB": {"database_url": reference("database-url")}}},
        "hook_token_file": "/vault/hook-token",
    }
    release = Release(minimal(config))
    [volume] = [each for each in release.pod["spec"]["volumes"] if each["name"] == "secrets"]
    mounted = {each["secret"]["name"]: each["secret"]["items"] for each in volume["projected"]["sources"]}
    assert {name: [item["key"] for item in items] for name, items in mounted.items()} == {
        "airflow-oncall": ["ca.pem", "database-url"],
        "chat": ["token"],
    }
    assert release.config["chat"]["token_file"] == "/etc/oncall/secrets/chat/token"
    assert release.config["chat"]["ca_file"] == "/etc/oncall/secrets/airflow-oncall/ca.pem"
    assert list(release.config["freshness"]["sources"]["Main-DB"]) == ["database_url_file"]
    assert release.config["hook_token_file"] == "/vault/hook-token"


def test_values_reach_the_service_as_they_were_typed():
    typed = """
        series_budget: 2000000
        name: "{{ .Release.Name }}: 'x' #1"
        chat: {kind: telegram, channel: -1001234567890}
        reports: {freshness_from: 09:00}
        routes: [{match: {owner: b}, receivers: []}]
        freshness:
          query: |
            SELECT 1 -- é
              FROM t
          projects: {Shop-EU: {metrics: {Orders: {}}}}
    """
    release = Release(minimal(helm_python.values_from_yaml(typed)))
    text = release.one("ConfigMap", release.name)["data"]["airflow-oncall.yaml"]
    assert yaml.load(text, yaml.BaseLoader).items() >= yaml.load(typed, yaml.BaseLoader).items()


LOGIN = {"login": {"users": reference("users")}}
INGRESS = {"enabled": True}
PROXY = {"enabled": True, "image": "oauth2-proxy:v7", "secretName": "sso"}
HTTPS = {"public_url": "https://oncall.example.org"}
RULES = {"operator": "prometheus"}


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (minimal({"airflow": {"database_url": SECRET}}), "config.airflow.database_url is a secret"),
        (minimal({"Hook-Token": SECRET}), "config.hook_token is a secret"),
        (minimal({"routes": [{"receivers": {"kind": "webhook", "url": SECRET}}]}), "routes.receivers.url is a secret"),
        (minimal({"freshness": {"sources": {"a": {"database_url": SECRET}}}}), "database_url is a secret"),
        (minimal({"login": {"users": {"duty-a": SECRET}}}), "config.login.users is a secret"),
        (minimal({"chat": {"tokn": SECRET}}), "config.chat.tokn is not a setting"),
        (minimal({"chat": {f"token:{SECRET}": "x"}}), "config.chat.token is not a setting"),
        (minimal({"hook_token": {"secretKeyRef": {"name": "a"}}}), "needs the name of a Secret and one of its keys"),
        (minimal({"hook_token": reference("../key")}), "needs the name of a Secret and one of its keys"),
        (minimal({"name": reference("name")}), "neither a secret nor a file"),
        (minimal({"name": "a", "Name": "b"}), "config.name is given twice"),
        (minimal(env=[{"name": "AIRFLOW_ONCALL_HOOK_TOKEN", "value": SECRET}]), "from env to config"),
        (minimal(HTTPS, loginProxy=PROXY | {"args": [f"--client-secret={SECRET}"]}), "loginProxy.args holds a secret"),
        (minimal(HTTPS | {"login": {"trusted_proxies": ["10.0.0.0/8"]}}, loginProxy=PROXY), "loginProxy sets them"),
        (minimal(replicas=2), "more than one replica needs config.state_url"),
        (minimal(persistence={"enabled": False}), "a restart would lose"),
        (minimal({"state_dir": "/tmp/state"}), "remove config.state_dir"),
        (minimal(HTTPS, ingress=INGRESS), "an Ingress needs config.login or loginProxy"),
        (minimal(LOGIN, ingress=INGRESS), "need config.public_url"),
        (minimal(LOGIN | {"public_url": "http://oncall.example.org"}, ingress=INGRESS), "must start with https://"),
        (minimal(dashboards={"enabled": True}), "need config.grafana.datasource_uid"),
        (minimal({"grafana": {"job": 'a"} or up{'}}), "config.grafana.job may have"),
        (minimal({"grafana": {"url": "https://a/{{ x }}"}}, monitoring=RULES), "percent-encode"),
        (minimal({"escalate_after": "500ms"}, monitoring=RULES), "must be a duration"),
        (minimal(image={}), "image.repository is missing"),
        (minimal(replicaCount=2), "replicaCount"),
        ({"image": {"repository": "airflow-oncall"}}, "config.airflow is missing"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_mistake_is_refused_with_its_cause_and_without_the_secret(values, cause):
    with pytest.raises(helm_python.HelmError, match=re.escape(cause)) as refusal:
        Release(values)
    assert SECRET not in str(refusal.value)


def test_two_replicas_can_do_without_volumes():
    release = Release(example("two-replicas") | {"persistence": {"enabled": False}})
    assert "volumeClaimTemplates" not in release.one("StatefulSet")["spec"]
    assert {"name": "state", "emptyDir": {}} in release.pod["spec"]["volumes"]


def test_with_the_login_proxy_the_ingress_leads_only_to_the_proxy():
    release = released("two-replicas")
    [rule] = release.one("Ingress")["spec"]["rules"]
    [path] = rule["http"]["paths"]
    assert (rule["host"], path["path"]) == ("tools.example.org", "/oncall")
    [port] = release.one("Service", path["backend"]["service"]["name"])["spec"]["ports"]
    proxy = release.pod["spec"]["containers"][1]
    assert port["name"] == path["backend"]["service"]["port"]["name"]
    assert proxy["ports"] == [{"name": port["targetPort"], "containerPort": 4180}]
    assert "--redirect-url=https://tools.example.org/oncall/oauth2/callback" in proxy["args"]
    # With /oncall/, a browser would send no cookie to /oncall, and be sent to sign in again and again.
    assert "--cookie-path=/oncall" in proxy["args"]


@pytest.mark.parametrize(
    ("name", "api", "kinds", "relabel", "job"),
    [
        ("one-replica", "monitoring.coreos.com/v1", "ServiceMonitor PrometheusRule", "relabelings", "airflow/{}"),
        (
            "two-replicas",
            "operator.victoriametrics.com/v1beta1",
            "VMServiceScrape VMRule",
            "relabelConfigs",
            "airflow-prod",
        ),
    ],
)
def test_the_operator_scrapes_the_service_under_the_job_of_the_rules(name, api, kinds, relabel, job, tmp_path):
    release = released(name)
    scrape, rules = map(release.one, kinds.split())
    job = job.format(release.name)
    assert scrape["apiVersion"] == rules["apiVersion"] == api
    selector = scrape["spec"]["selector"]["matchLabels"]
    [service] = [each for each in release.all("Service") if selector.items() <= each["metadata"]["labels"].items()]
    assert service["spec"]["ports"] == [{"name": "http", "port": 9112, "targetPort": "http"}]
    endpoint = {"port": "http", "path": "/metrics", "interval": "30s", "scrapeTimeout": "20s"}
    endpoint[relabel] = [{"action": "replace", "targetLabel": "job", "replacement": job}]
    assert scrape["spec"] == {"selector": {"matchLabels": selector}, "endpoints": [endpoint]}
    assert all(f'job="{job}"' in rule["expr"] for rule in rules["spec"]["groups"][0]["rules"])
    (tmp_path / "rules.yaml").write_text(json.dumps(rules["spec"]))
    promtool = [program("promtool", "prometheus"), "check", "rules", tmp_path / "rules.yaml"]
    checked = subprocess.run(promtool, capture_output=True, text=True, check=False)
    assert checked.returncode == 0, checked.stderr


PAGER = {"kind": "PagerDuty", "routing_key": reference("key")}
MAIL = {"kind": "apprise", "url": reference("url")}
CHAT = {"kind": "terminal"}
LINKS = {"url": "https://example.org/grafana/", "runbook_url": "https://example.org/wiki?page=a&b=c%20d"}


def as_the_service_reads(config, tmp_path):
    (tmp_path / "secret").write_text("a" * 32)
    return Config(**json.loads(re.sub(r"/etc/oncall/secrets/[^\"]+", str(tmp_path / "secret"), json.dumps(config))))


@pytest.mark.parametrize(
    "config",
    [
        {},
        {"chat": CHAT, "escalate_after": "1h 30m"},
        {"receivers": [MAIL], "escalate_after": "2 Days"},
        {"receivers": [MAIL, PAGER], "routes": [{"match": {"owner": "b"}}], "escalate_after": "1.5h"},
        {"receivers": PAGER, "routes": [{"match": {"owner": "b"}, "receivers": []}]},
        {"routes": [{"match": {"owner": "b"}, "receivers": [PAGER]}], "escalate_after": "10 minutes"},
        {"grafana": {"notify": "monitoring", "job": "Data/airflow.prod:1"}, "escalate_after": "90s"},
        {"chat": CHAT, "grafana": {"notify": "ALL", "escalation_contact_point": "phone", **LINKS}},
    ],
)
def test_the_rules_are_those_that_the_product_builds_for_the_same_config(config, tmp_path):
    release = Release(minimal(config, monitoring=RULES))
    loaded = as_the_service_reads(release.config | {"airflow": None}, tmp_path)
    [expected] = prometheus_rules(rule_set(loaded), loaded.grafana.url)["groups"]
    assert release.one("PrometheusRule")["spec"] == {"groups": [expected | {"name": loaded.grafana.job}]}


def test_the_dashboards_are_those_that_the_product_builds():
    config = Config(grafana={"job": "airflow/airflow-oncall", "datasource_uid": "prometheus"})
    maps = [
        each for each in released("one-replica").all("ConfigMap") if "grafana_dashboard" in each["metadata"]["labels"]
    ]
    rendered = {name: json.loads(text) for each in maps for name, text in each["data"].items()}
    assert rendered == {f"{board['uid']}.json": board for board in dashboards(config)}


def test_each_manifest_is_within_the_size_limit_of_a_configmap():
    sizes = [len(json.dumps(each, separators=(",", ":"))) for each in released("one-replica").manifests]
    assert max(sizes) < 1024 * 1024


def test_the_manuals_first_example_is_the_tested_one_and_its_others_render():
    first, *others = map(
        yaml.safe_load, re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/kubernetes.md").read_text(), re.S)
    )
    assert first | {"image": {"repository": "airflow-oncall"}} == example("one-replica")
    assert others
    for values in others:
        Release(minimal(HTTPS | values.pop("config", {}), **values))
