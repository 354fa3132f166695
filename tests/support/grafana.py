"""A mock of Grafana's HTTP API on loopback, as strict as the strictest of versions 11 to 13. No Grafana runs here."""

from base64 import b64encode

from flask import Flask, abort, jsonify, request
from werkzeug.exceptions import HTTPException

from tests.support.grafana_rules import UID, violations
from tests.support.loopback import WsgiServer

TOKEN = "glsa_mock_s3cret"
USERNAME, PASSWORD = "editor", "pässword"
STOCK_EMAIL = {"uid": "", "name": "email receiver", "type": "email", "settings": {"addresses": "<example@email.com>"}}
TEAM_CHAT = {"uid": "team", "name": "team-chat", "type": "slack", "settings": {"recipient": "#data"}}
_ALERTING = "/api/v1/provisioning"


def _require(condition, status, message):
    if not condition:
        abort(status, message)


def _found(objects, key):
    _require(key in objects, 404, "not found")
    return objects[key]


class MockGrafana:
    """A context manager. It starts as a new Grafana with our datasource and the contact point `team-chat`.

    Change its attributes to cause a fault. `writes` lists the (method, path) of every request but GET.
    """

    def __init__(self, prefix="", certificate=None):
        self.version = "11.0.0"
        self.role = "Editor"
        self.is_server_admin = False
        self.smtp_enabled = "false"
        self.datasources = {"airflow-oncall": {"name": "Metrics", "type": "prometheus"}}
        self.contact_points = [STOCK_EMAIL, TEAM_CHAT]
        self.policies = {"receiver": "grafana-default-email"}
        self.folders, self.dashboards, self.rules, self.intervals = {}, {}, {}, {}
        self.closed_folders = set()
        self.uids_may_be_shared = False
        """By a folder and a dashboard. Not where both are rows of one table."""
        self.answers = {}
        """Replaces the answer to a (method, path) with a Flask response."""
        self.writes = []
        self._prefix = prefix
        self._server = WsgiServer(self._app(), certificate)
        self.url = self._server.url + prefix

    def __enter__(self):
        self._server.start()
        return self

    def __exit__(self, *_):
        self._server.stop()

    def settings(self, **changes):
        """The `grafana` section of a config."""
        return {"url": self.url, "token": TOKEN} | changes

    def _app(self):
        app = Flask(__name__)
        app.before_request(self._admit)
        app.register_error_handler(HTTPException, lambda error: (jsonify(message=error.description), error.code))
        group = f"{_ALERTING}/folder/<folder>/rule-groups/<name>"
        for route, view in {
            "GET /api/health": lambda: {"database": "ok", "version": self.version},
            "GET /api/admin/settings": self._server_settings,
            "GET /api/datasources": lambda: [one | {"uid": uid} for uid, one in self.datasources.items()],
            "GET /api/datasources/uid/<uid>": lambda uid: _found(self.datasources, uid) | {"uid": uid},
            "GET /api/folders/<uid>": self._folder,
            "POST /api/folders": self._add_folder,
            "GET /api/dashboards/uid/<uid>": self._dashboard,
            "POST /api/dashboards/db": self._save_dashboard,
            f"GET {_ALERTING}/policies": lambda: self.policies,
            f"GET {_ALERTING}/contact-points": lambda: self.contact_points,
            f"GET {_ALERTING}/alert-rules/<uid>": lambda uid: self.rules.get(uid) or ("", 404),
            f"POST {_ALERTING}/alert-rules": self._add_rule,
            f"GET {group}": self._group,
            f"PUT {group}": self._replace_group,
        }.items():
            method, path = route.split()
            app.add_url_rule(self._prefix + path, route, view, methods=[method])
        return app

    def _admit(self):
        path = request.path.removeprefix(self._prefix)
        if request.method != "GET":
            self.writes.append((request.method, path))
        if request.url_rule and path != "/api/health":
            logins = (f"Bearer {TOKEN}", "Basic " + b64encode(f"{USERNAME}:{PASSWORD}".encode()).decode())
            _require(request.headers.get("Authorization") in logins, 401, "Invalid API key")
            _require(request.method == "GET" or self.role != "Viewer", 403, "You'll need additional permissions")
        return self.answers.get((request.method, path))

    def _server_settings(self):
        _require(self.is_server_admin, 403, "You'll need additional permissions to perform this action")
        return {"smtp": {"enabled": self.smtp_enabled, "host": "localhost:25"}}

    def _folder(self, uid):
        # Rights are checked first, and only an admin has any to a folder that does not exist.
        allowed = self.role == "Admin" or uid in self.folders.keys() - self.closed_folders
        _require(allowed, 403, "You'll need additional permissions to perform this action")
        return _found(self.folders, uid)

    def _dashboard(self, uid):
        if uid in self.folders and uid not in self.dashboards:
            return {"dashboard": self.folders[uid], "meta": {"isFolder": True}}
        return _found(self.dashboards, uid)

    def _add_folder(self):
        folder = request.json
        _require(UID.fullmatch(folder["uid"]), 400, "uid contains illegal characters")
        taken = folder["uid"] in self.folders or any(one["title"] == folder["title"] for one in self.folders.values())
        _require(not taken, 409, "a folder with the same name already exists in the current location")
        self.folders[folder["uid"]] = folder
        return folder

    def _save_dashboard(self):
        dashboard, folder = request.json["dashboard"], self.folders.get(request.json["folderUid"])
        existing = self.dashboards.get(dashboard["uid"])
        _require(UID.fullmatch(dashboard["uid"]), 400, "uid contains illegal characters")
        _require(not dashboard.get("id"), 404, "Dashboard not found")
        _require(folder, 400, "folder not found")
        clash = dashboard["uid"] in self.folders and not self.uids_may_be_shared
        _require(not clash, 400, "Dashboard cannot be changed to a folder")
        _require(dashboard["title"].lower() != folder["title"].lower(), 400, "name cannot be the same as folder")
        _require(dashboard["refresh"] not in ("1s", "2s", "3s", "4s"), 400, "refresh interval is too low")
        _require(not existing or request.json.get("overwrite"), 412, "version-mismatch")
        _require(not existing or not existing["meta"]["provisioned"], 400, "Cannot save provisioned dashboard")
        meta = {"provisioned": False, "folderUid": folder["uid"]}
        self.dashboards[dashboard["uid"]] = {"dashboard": dashboard, "meta": meta}
        return {"status": "success"}

    def _checked(self, rule):
        """As it would be stored."""
        _require(not violations(rule), 400, f"invalid alert rule: {violations(rule)}")
        _require(rule["folderUID"] in self.folders and rule["ruleGroup"] and rule["orgID"], 400, "folder not found")
        if routing := rule.get("notification_settings"):
            _require(routing["receiver"] in [one["name"] for one in self.contact_points], 400, "no such receiver")
        others = [one for one in self.rules.values() if one["uid"] != rule["uid"]]
        twin = any((one["title"], one["folderUID"]) == (rule["title"], rule["folderUID"]) for one in others)
        _require(not twin, 409, "rule title under the same organisation and folder should be unique")
        provenance = "" if "X-Disable-Provenance" in request.headers else "api"
        stored = self.rules.get(rule["uid"], {}).get("provenance")
        _require(stored in (None, "", provenance), 409, "cannot change provenance")
        return rule | {"provenance": provenance}

    def _add_rule(self):
        _require(request.json["uid"] not in self.rules, 409, "a conflicting alert rule is found")
        self.rules[request.json["uid"]] = self._checked(request.json)
        return request.json, 201

    def _members(self, folder, name):
        return [rule for rule in self.rules.values() if (rule["folderUID"], rule["ruleGroup"]) == (folder, name)]

    def _group(self, folder, name):
        if self.role != "Admin":
            self._folder(folder)
        _require(self._members(folder, name), 404, "group with this name does not exist")
        return {"title": name, "folderUid": folder, "rules": self._members(folder, name)}

    def _replace_group(self, folder, name):
        group = request.json
        interval = group["interval"]
        _require(isinstance(interval, int) and interval > 0 and interval % 10 == 0, 400, "invalid interval")
        _require(all(rule["uid"] in self.rules for rule in group["rules"]), 500, "failed to update rule: not found")
        listed = [self._checked(rule | {"folderUID": folder, "ruleGroup": name}) for rule in group["rules"]]
        for member in self._members(folder, name):
            del self.rules[member["uid"]]
        self.rules |= {rule["uid"]: rule for rule in listed}
        self.intervals[name] = interval
        return group
