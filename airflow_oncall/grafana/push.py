"""Works out the Grafana API calls that install our folder, dashboards and rules. All checks precede any write."""

from collections.abc import Iterator
from typing import NamedTuple

from airflow_oncall import __version__
from airflow_oncall.config import Config
from airflow_oncall.grafana.api import ALERTING, GrafanaApi
from airflow_oncall.grafana.checks import check_datasource, require_contact_points
from airflow_oncall.grafana.content import dashboards, rule_set
from alerting.rules.for_grafana import FOLDER, grafana_group
from alerting.rules.grafanalib_compat import Json
from alerting.rules.group import RuleSet
from exporter.errors import ConfigError
from exporter.problems.panels import ONCALL_UID
from exporter.words import count

FOLDER_UID = "airflow-oncall-folder"
"""The uid of our folder. It must differ from the dashboards' uids, because Grafana keeps both in one namespace."""
_FROM_FILES = "comes from a provisioning file, which the API cannot change: update it with `grafana build`"


class Write(NamedTuple):
    action: str
    method: str
    path: str
    body: Json


def plan_push(api: GrafanaApi, config: Config) -> list[Write]:
    """Returns the API calls that `grafana push` must make, in the order that Grafana requires. Makes none of them."""
    check_datasource(config.grafana)
    require_contact_points(api, config.grafana)
    folder_uid = _folder_uid(api)
    return [
        *_folder(api, folder_uid),
        *(_dashboard(api, dashboard, folder_uid) for dashboard in dashboards(config)),
        *_rules(api, rule_set(config), config.grafana.datasource_uid, folder_uid),
    ]


def _folder_uid(api: GrafanaApi) -> str:
    """Returns the uid of our Grafana folder: `FOLDER_UID`, unless a folder from release 0.1.0 exists.

    That release gave the folder the on-call dashboard's uid. If Grafana has accepted both, the folder keeps that uid.
    Most versions refused the dashboard, and then a ConfigError asks the user to delete the folder.
    """
    if api.find(f"/api/folders/{ONCALL_UID}") is None:
        return FOLDER_UID
    dashboard = api.find(f"/api/dashboards/uid/{ONCALL_UID}")
    if dashboard is None or dashboard["meta"].get("isFolder"):
        raise ConfigError(
            f"a push by 0.1.0 left the folder {api.url}/dashboards/f/{ONCALL_UID}, which has the uid of our dashboard:"
            " delete it in Grafana, and push again"
        )
    return ONCALL_UID


def _folder(api: GrafanaApi, uid: str) -> Iterator[Write]:
    if api.find(f"/api/folders/{uid}") is None:
        yield Write(f"create folder {FOLDER}", "POST", "/api/folders", {"uid": uid, "title": FOLDER})


def _dashboard(api: GrafanaApi, dashboard: Json, folder_uid: str) -> Write:
    uid = dashboard["uid"]
    existing = api.find(f"/api/dashboards/uid/{uid}")
    if existing and existing["meta"].get("provisioned"):
        raise ConfigError(f"dashboard {uid} {_FROM_FILES}")
    body = {
        "dashboard": dashboard,
        "folderUid": folder_uid,
        "overwrite": True,
        "message": f"airflow-oncall {__version__}",
    }
    return Write(f"{'update' if existing else 'create'} dashboard {uid}", "POST", "/api/dashboards/db", body)


def _rules(api: GrafanaApi, rules: RuleSet, datasource_uid: str, folder_uid: str) -> Iterator[Write]:
    group = grafana_group(rules, datasource_uid).to_api_data(folder_uid)
    group_path = f"{ALERTING}/folder/{folder_uid}/rule-groups/{rules.name}"
    for member in (api.find(group_path) or {}).get("rules") or []:
        if not member["uid"].endswith(rules.uid_suffix):
            raise ConfigError(f"a push would delete your rule {member['title']!r}: move it out of group {rules.name}")
    for rule in group["rules"]:
        if existing := api.find(f"{ALERTING}/alert-rules/{rule['uid']}"):
            _require_replaceable(api, existing, rules, datasource_uid)
        else:
            # Before 11.5.2, writing a group fails if it holds a uid that Grafana does not know.
            yield Write(f"create rule {rule['title']}", "POST", f"{ALERTING}/alert-rules", rule)
    yield Write(f"update rule group {rules.name}: {count(len(group['rules']), 'rule')}", "PUT", group_path, group)


def _require_replaceable(api: GrafanaApi, existing: Json, rules: RuleSet, datasource_uid: str) -> None:
    if existing.get("provenance") == "file":
        raise ConfigError(f"rule {existing['title']} {_FROM_FILES}")
    earlier = existing["data"][0]["datasourceUid"]
    if earlier != datasource_uid and api.find(f"/api/datasources/uid/{earlier}"):
        raise ConfigError(
            f"job {rules.job} is already watched through datasource {earlier}: give a second Airflow a job of its own,"
            f" or delete the rule group {rules.name} if this one has moved"
        )
