# The least that runs: the gauges and a read-only web UI, inside the cluster.
image:
  repository: airflow-oncall
config:
  airflow:
    database_url: {secretKeyRef: {name: airflow-oncall, key: database-url}}
