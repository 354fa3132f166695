## Copy this to airflow-oncall.yaml. Only airflow.database_url, or api_url and a login, is required.
## A commented key shows its default, unless its note says "example".
## docs/configuration.md explains durations, secrets and environment variables.

# timezone: UTC                        # of times in chat, and the default for freshness, reports and the rota
# state_dir: state                     # the outbox, open incidents and the last good rota
# state_url: postgresql://oncall@127.0.0.1/oncall  # example; for services on several machines
# public_url: https://oncall.example.org  # example; messages then link to the pages
# hook_token: a-long-random-string     # example; unset, the POST endpoints are off
# series_budget: 100000
# series_detail: true                  # false leaves out most series, and keeps the on-call wall and all rules

airflow:
  database_url: postgresql://airflow_oncall:PASSWORD@127.0.0.1/airflow
## Or, in its place, api_url with username and password, token or `auth: google`; or mwaa. See docs/rest-api.md.
#   ui_url: https://airflow.example.org  # example; unset, there are no links
#   rbac: false                        # 1.10 only: true if the web interface runs with rbac = True
#   timezone: UTC                      # of cron schedules, for DAGs that Airflow has not serialized
#   refresh: 15s
#   reconcile: 5m                      # how soon a change by hand to an older run shows
#   timeout: 20s                       # of one statement or request
#   max_replica_lag: 1m                # a read replica that is further behind counts as unreadable

## docs/verdicts.md, and docs/long-running.md for the limit of a run
# verdicts:
#   scheduler_silent_after: 2m
#   unparsed_after: 45m
#   unscheduled_failing_for: 7d
#   overdue_after: 15m
#   approval_after: 30m
#   skipped_runs: 2
#   deleted_for: 1d
#   leftover_after: 5m
#   earlier_date_after: 1h
#   no_heartbeat_after: 5m
#   queued_after: 5m
#   scheduled_after: 30m
#   too_long_after: 6h
#   baseline_min_runs: 5
#   limit_spreads: 4
#   limit_min_share: 0.5
#   limit_over_seen: 1.2
#   limit_min_margin: 5m
#   no_baseline_limit: 6h
#   slower_ratio: 1.25
#   dags:                              # example; any key above but the first two, by id pattern or tag
#     - {match: "ml_train_*", too_long_after: 14h}
#     - {tag: best-effort, overdue_after: 2h}

## docs/causes.md
# dependencies:                        # example; waits that Airflow does not store
#   - {dag: mart_sales, task: wait_for_orders, after: ingest_orders}

## docs/statsd.md
# statsd:
#   query_url: http://127.0.0.1:8428   # example; all that comes before /api/v1/query
#   window: 24h
#   refresh: 1m
#   dag_metric: airflow_dagrun_duration
#   task_metric: airflow_task_duration
#   dag_label: dag_id
#   task_label: task_id
#   prefix: airflow
#   selector: namespace="prod"         # example; picks one Airflow out of several

## docs/workers.md
# workers:
#   minimum: 3
#   refresh: 30s
#   flower_url: http://127.0.0.1:5555  # example; or `query`, a PromQL expression, with its `query_url`

## docs/freshness.md
# freshness:
#   database_url: postgresql://reader@127.0.0.1/dwh  # example
#   query: SELECT project, metric, max(day) AS latest FROM product_metrics GROUP BY 1, 2  # example
#   refresh: 5m
#   timeout: 1m
#   sources:                           # example; more databases, each with its own query if need be
#     events: {database_url: "postgresql://reader@127.0.0.1/events"}
#   delay: 9h
#   due: "0 0 * * *"
#   produced_by: "{project}_daily"     # example; the DAG, or DAG/TASK, that writes a metric
#   projects:                          # example; delay, due, timezone, max_age and produced_by go on any level
#     shop:
#       delay: 6h
#       timezone: America/Chicago
#       metrics:
#         revenue: {delay: 30h}
#         orders: {due: "0 0 * * 1-5"}
#         sessions: {max_age: 2h}

## docs/chat.md
# chat:
#   kind: slack                        # example; or mattermost, matrix, telegram or terminal
#   url: https://slack.com/api         # example; required for mattermost and matrix
#   token: xoxb-example                # example; or token_file
#   channel: C0123ABCD                 # example; the ID, not the name
#   per_minute: 50                     # example; the default fits each service's limit
#   listen: true                       # poll for ack and snooze
#   templates_dir: .                   # example; a folder of your own wording

## docs/rota.md
# rota:
#   file: rota.yaml                    # example; YAML, CSV or iCalendar. Or `url`, or `variable` with its `fernet_key`
#   refresh: 5m                        # of a `url`
#   people: {duty-a: U0123}            # example
#   fallback: duty-a                   # example
#   backup: next                       # example; or a person
#   handover: 00:00

## docs/on-call.md
# mention: always                      # or never, or hours such as Mon-Fri 09:00-18:00
# escalate_after: 15m                  # then the rota's backup is mentioned, if it names one
# routes:                              # example; the first match wins, and the top level fills in the rest
#   - {match: {owner: team-b}, chat: {channel: C0TEAMB}, rota: {file: team-b.yaml}}
#   - {match: {tag: sandbox}, mention: never}
# maintenance:                         # example
#   - {cron: "0 2 * * SUN", for: 2h, match: {dag: "mart_*"}, reason: vacuum}

## docs/notifications.md
# reports:
#   handover: true
#   weekly: true
#   triggered_only: false
#   freshness_from: 08:00
#   freshness_until: 20:00
#   timezone: America/Chicago          # example
# tracebacks:
#   log_dir: .                         # example; Airflow's base_log_folder
#   api_url: http://127.0.0.1:8080     # example; Airflow 2 or 3
#   username: viewer                   # example
#   password: PASSWORD                 # example; or password_file

## docs/grafana.md

# grafana:
#   url: http://127.0.0.1:3000         # example; for `grafana push` and `doctor`
#   token: glsa_example                # example; a service account with the role Editor
#   contact_point: team-chat           # example; unset, Grafana's own routing decides
#   escalation_contact_point: phone    # example; told of a page that nobody acknowledges
#   notify: auto
#   job: airflow-oncall
#   datasource_uid: airflow-oncall     # any other uid names a datasource of yours
#   datasource_url: http://127.0.0.1:8428
#   dashboards_path: /etc/grafana/dashboards  # example; where Grafana sees the built dashboards
#   runbook_url: https://wiki.example.org/runbooks  # example; where you publish docs/runbooks.md
