# One replica with PagerDuty, a login by password, and the Prometheus Operator.
image:
  repository: airflow-oncall
config:
  name: prod
  public_url: https://oncall.example.org
  airflow:
    database_url: {secretKeyRef: {name: airflow-oncall, key: database-url}}
    ui_url: https://airflow.example.org
  receivers:
    - kind: pagerduty
      routing_key: {secretKeyRef: {name: airflow-oncall, key: pagerduty-key}}
  login:
    users: {secretKeyRef: {name: airflow-oncall, key: users}}
  grafana:
    datasource_uid: prometheus
ingress:
  enabled: true
  tlsSecretName: oncall-tls
monitoring:
  operator: prometheus
  labels: {release: kube-prometheus-stack}
dashboards:
  enabled: true
