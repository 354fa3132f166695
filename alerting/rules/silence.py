"""How a rule is evaluated and shown in Grafana, yet tells nobody, with the notification policies left alone.

A rule that names a contact point bypasses the policies. Grafana provisions none without an integration, so ours has
a webhook under a name that cannot resolve, and a mute timing for the whole day keeps Grafana from ever trying it.
"""

from alerting.rules.grafanalib_compat import Json

NAME = "airflow-oncall-silent"
INTEGRATION: Json = {"uid": NAME, "type": "webhook", "settings": {"url": "http://silent.invalid/"}}
MUTE_TIMING: Json = {"name": NAME, "time_intervals": [{"times": [{"start_time": "00:00", "end_time": "24:00"}]}]}
ROUTING: Json = {"receiver": NAME, "mute_time_intervals": [NAME]}
