"""Renders the Helm chart, and runs a rendered container as a local process. Nothing here looks for a cluster."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import helm_python
import requests
import yaml

from tests.support.servers import free_port, program, wait_for
from tests.support.serving import Serving

ROOT = Path(__file__).parents[2]
CHART = ROOT / "deploy/helm/airflow-oncall"
EXAMPLES = sorted(path.name.removesuffix("-values.yaml") for path in CHART.glob("ci/*-values.yaml"))


def example(name):
    """As Helm reads it."""
    return helm_python.values_from_yaml((CHART / f"ci/{name}-values.yaml").read_text())


def reference(key, name="airflow-oncall"):
    return {"secretKeyRef": {"name": name, "key": key}}


def minimal(config=None, **values):
    base = example("minimal")
    return base | {"config": base["config"] | (config or {})} | values


@cache
def _chart():
    return helm_python.Chart.load(CHART)


class Release:
    def __init__(self, values, name="airflow-oncall", namespace="airflow"):
        _chart().validate_schema(values)
        files = _chart().render(values, name=name, namespace=namespace)
        texts = [text for path, text in sorted(files.items()) if path.endswith(".yaml")]
        self.manifests = [each for text in texts for each in yaml.load_all(text, yaml.CSafeLoader) if each]
        self.name = self.one("StatefulSet")["metadata"]["name"]
        self.pod = self.one("StatefulSet")["spec"]["template"]

    def all(self, kind):
        return [each for each in self.manifests if each["kind"] == kind]

    def one(self, kind, name=None):
        [found] = [each for each in self.all(kind) if name in (None, each["metadata"]["name"])]
        return found

    @property
    def config(self):
        return yaml.safe_load(self.one("ConfigMap", self.name)["data"]["airflow-oncall.yaml"])


class LocalPod:
    """The first container of a workload, with its volumes laid out under `root` as a kubelet would lay them out.

    Only the volumes that are mounted for writing can be written. Paths move under `root`, and the port to loopback.
    """

    def __init__(self, release, kind, root, secrets):
        workload = release.one(kind)["spec"]
        pod = workload["template"]["spec"]
        self.container, self.root, self.port = pod["containers"][0], root, free_port()
        volumes = {each["name"]: each for each in pod["volumes"]}
        volumes |= {each["metadata"]["name"]: {} for each in workload.get("volumeClaimTemplates", ())}
        mounts = self.container["volumeMounts"]
        self._mount_paths = re.compile(r"(?<=\s)(?=" + "|".join(re.escape(each["mountPath"]) for each in mounts) + ")")
        self.path("/home/oncall").mkdir(parents=True)
        for mount in mounts:
            self.path(mount["mountPath"]).mkdir(parents=True)
            self._fill(self.path(mount["mountPath"]), volumes[mount["name"]], release, secrets)
        writable = [self.path(each["mountPath"]) for each in mounts if not each.get("readOnly")]
        for path in {root, *root.rglob("*")} - set(writable):
            path.chmod(0o555 if path.is_dir() else 0o444)

    def path(self, inside):
        return self.root / inside.lstrip("/")

    def _fill(self, folder, volume, release, secrets):
        if "configMap" in volume:
            for name, text in release.one("ConfigMap", volume["configMap"]["name"])["data"].items():
                (folder / name).write_text(self._mount_paths.sub(str(self.root), text))
        for source in volume.get("projected", {}).get("sources", ()):
            for item in source["secret"]["items"]:
                (folder / item["path"]).parent.mkdir(exist_ok=True)
                (folder / item["path"]).write_text(secrets[source["secret"]["name"]][item["key"]])

    def _process(self, command):
        # Root may write anywhere until it gives up this capability.
        unprivileged = [program("setpriv", "util-linux"), "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
        environment = {each["name"]: each["value"] for each in self.container.get("env", ())} | {
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.defpath]),
            "PYTHONPATH": str(ROOT),
            "HOME": str(self.path("/home/oncall")),
            "TMPDIR": str(self.path("/tmp")),
        }
        return {
            "args": [*(unprivileged if os.geteuid() == 0 else ()), *command],
            "cwd": self.path(self.container["workingDir"]),
            "env": environment,
        }

    def run(self, *command):
        """Like `kubectl exec`. Without a command, it runs the container's own."""
        process = self._process(command or self.container["command"] + self.container["args"])
        return subprocess.run(**process, capture_output=True, text=True, timeout=180, check=False)

    def probe(self, name):
        request = self.container[name]["httpGet"]
        assert request["port"] in [each["name"] for each in self.container["ports"]]
        return requests.get(f"http://127.0.0.1:{self.port}{request['path']}", timeout=30).status_code

    @contextmanager
    def serving(self):
        [port] = self.container["ports"]
        listen = f"0.0.0.0:{port['containerPort']}"
        arguments = [each.replace(listen, f"127.0.0.1:{self.port}") for each in self.container["args"]]
        assert arguments != self.container["args"], f"the container does not listen on {listen}"
        log_path = self.root.with_suffix(".log")
        with log_path.open("wb") as log:
            process = subprocess.Popen(**self._process(self.container["command"] + arguments), stdout=log, stderr=log)
        service = Serving(process, self.port, log_path)
        try:
            wait_for(lambda: process.poll() is not None or self.probe("startupProbe") == 200, "the startup probe", 180)
            assert process.poll() is None, service.log
            yield service
        finally:
            process.terminate()
            try:
                process.wait(30)
            finally:
                process.kill()
