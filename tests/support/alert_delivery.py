"""Real vmalert and Alertmanager, and a webhook that notes what they tell it. All on loopback."""

import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import requests
import yaml

from tests.support.servers import Server, program


class Webhook(ThreadingHTTPServer):
    """A context manager. `alerts` lists each alert of each notification, in order."""

    def __init__(self):
        alerts = self.alerts = []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                alerts.extend(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["alerts"])
                self.send_response(200)
                self.end_headers()

            def log_message(self, *_):
                """Silent."""

        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def told(self, **labels):
        return [alert for alert in self.alerts if labels.items() <= alert["labels"].items()]


class Alertmanager(Server):
    def __init__(self, webhook_url):
        super().__init__()
        self.url = f"http://127.0.0.1:{self.port}"
        self._config = {
            "route": {"receiver": "hook", "group_by": ["..."], "group_wait": "0s", "group_interval": "1s"},
            "receivers": [{"name": "hook", "webhook_configs": [{"url": webhook_url}]}],
        }

    def prepare(self):
        (self.folder / "config.yml").write_text(yaml.safe_dump(self._config))

    def command(self):
        return [
            program("prometheus-alertmanager", "prometheus-alertmanager"),
            f"--web.listen-address=127.0.0.1:{self.port}",
            "--cluster.listen-address=",
            "--config.file=config.yml",
            "--storage.path=data",
        ]

    def ready(self):
        return requests.get(f"{self.url}/-/ready", timeout=5).ok


class Vmalert(Server):
    def __init__(self, rule_file, store_url, alertmanager_url):
        super().__init__()
        self._flags = [
            f"-rule={rule_file}",
            f"-datasource.url={store_url}",
            f"-remoteWrite.url={store_url}",
            f"-notifier.url={alertmanager_url}",
        ]

    def command(self):
        vmalert = program("vmalert", "victoria-metrics")
        usage = subprocess.run([vmalert, "-help"], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout
        # Newer ones ask about 30 s ago.
        no_delay = ["-rule.evalDelay=3s"] if "-rule.evalDelay" in usage else []
        listen = f"-httpListenAddr=127.0.0.1:{self.port}"
        return [vmalert, listen, "-remoteWrite.flushInterval=1s", *no_delay, *self._flags]
