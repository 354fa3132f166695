## Copy this to airflow-oncall.yaml, and uncomment what you need. Only `airflow` is required.
## These values are examples. docs/settings.md lists every key with its default.

airflow:
  database_url: postgresql://airflow_oncall:PASSWORD@127.0.0.1/airflow
#   ui_url: https://airflow.example.org

# name: prod
# timezone: Europe/Berlin
# public_url: https://oncall.example.org

## Tell the person on duty: docs/paging.md, docs/teams.md, docs/why.md
# chat:
#   kind: slack
#   token: xoxb-example                # or token_file
#   channel: C0123ABCD
# rota:
#   file: rota.yaml
#   people: {duty-a: U0123, duty-b: U0456}
#   backup: next
# tracebacks:
#   api_url: http://127.0.0.1:8080     # or log_dir
#   username: viewer
#   password: PASSWORD

## Ring a phone, or tell any incident tool, Teams or a mailbox: docs/paging.md
# receivers:
#   - {kind: pagerduty, routing_key: 0123456789abcdef0123456789abcdef, after: 5m}   # or routing_key_file

## Send each team its own, and keep quiet during planned work: docs/teams.md, docs/on-call.md
# routes:
#   - {match: {owner: team-b}, chat: {channel: C0TEAMB}, rota: {file: team-b.yaml}}
#   - {match: {tag: sandbox}, mention: never}
# maintenance:
#   - {cron: "0 2 * * SUN", for: 2h, match: {dag: "mart_*"}, reason: vacuum}

## Clear a cascade from a thread or the web UI, once a person confirms the plan: docs/clearing.md
# actions:
#   api_url: http://127.0.0.1:8080
#   username: oncall-clearer
#   password: example

## Allow some DAGs longer: docs/verdicts.md
# verdicts:
#   dags:
#     - {match: "ml_train_*", too_long_after: 14h}
#     - {tag: best-effort, overdue_after: 2h}

## Name the waits that Airflow does not store: docs/causes.md
# dependencies:
#   - {dag: mart_sales, task: wait_for_orders, after: ingest_orders}

## Watch the data itself: docs/sources.md
# freshness:
#   database_url: postgresql://reader@127.0.0.1/dwh
#   query: SELECT project, metric, max(day) AS latest FROM product_metrics GROUP BY 1, 2
#   produced_by: "{project}_daily"
#   projects:
#     shop: {delay: 6h, metrics: {sessions: {max_age: 2h}}}

## Count workers, and read statsd's timers: docs/sources.md
# workers:
#   flower_url: http://127.0.0.1:5555
# statsd:
#   query_url: http://127.0.0.1:8428

## Show errors and buttons in the web UI, to people whom a proxy has signed in; or use passwords: docs/web-ui.md
# login:
#   header: X-Forwarded-User
#   trusted_proxies: [127.0.0.1]

## Deliver the dashboards and rules: docs/dashboards.md
# grafana:
#   url: http://127.0.0.1:3000
#   token: glsa_example
#   contact_point: team-chat
