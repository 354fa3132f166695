"""A real nginx with one of the manual's recipes, on loopback and without TLS."""

import re
from pathlib import Path

from tests.support.servers import Server, free_port, program

RECIPES = dict(
    zip(
        ("passwords", "oauth2-proxy"),
        re.findall(r"```nginx\n(.*?)```", (Path(__file__).parents[2] / "docs/web-ui.md").read_text(), re.S),
        strict=True,
    )
)
PERSON = "duty-b@example.org"
SESSION = {"_oauth2_proxy": "valid"}
"""The cookie of somebody who has signed in as `PERSON`."""
# As oauth2-proxy's manual has it: /oauth2/auth answers 202 with the person in a header, or else 401.
_OAUTH2_PROXY = """
server {
    listen 127.0.0.1:4180;
    location = /oauth2/auth {
        if ($cookie__oauth2_proxy != valid) { return 401; }
        add_header X-Auth-Request-Email PERSON always;
        return 202;
    }
    location = /oauth2/start { return 302 /sign-in?then=$http_x_auth_request_redirect; }
}
"""


class Nginx(Server):
    def __init__(self, recipe, service_url):
        super().__init__()
        self.url = f"http://127.0.0.1:{self.port}"
        servers = re.sub(r".*ssl_certificate.*\n", "", RECIPES[recipe]) + _OAUTH2_PROXY.replace("PERSON", PERSON)
        servers = servers.replace("443 ssl", f"127.0.0.1:{self.port}").replace(":4180", f":{free_port()}")
        self._servers = servers.replace("http://127.0.0.1:9112", service_url)

    def prepare(self):
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        folders = "".join(f"{kind}_temp_path {self.folder / kind};" for kind in kinds)
        http = f"http {{ access_log off; {folders}\n{self._servers} }}"
        (self.folder / "nginx.conf").write_text(f"daemon off; master_process off; pid nginx.pid; events {{}} {http}")

    def command(self):
        return [program("nginx", "nginx"), "-p", self.folder, "-c", "nginx.conf", "-e", "stderr"]
