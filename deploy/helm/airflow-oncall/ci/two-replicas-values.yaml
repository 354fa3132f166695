# Two replicas with single sign-on, a rota, clearing, an incident tool, and the VictoriaMetrics Operator.
image:
  repository: airflow-oncall
replicas: 2
config:
  name: prod
  public_url: https://tools.example.org/oncall
  state_url: {secretKeyRef: {name: airflow-oncall, key: state-url}}
  hook_token: {secretKeyRef: {name: airflow-oncall-hooks, key: token}}
  escalate_after: 10m
  airflow:
    database_url: {secretKeyRef: {name: airflow-oncall, key: database-url}}
  receivers:
    - kind: webhook
      url: {secretKeyRef: {name: airflow-oncall, key: incident-tool-url}}
  rota:
    file: rota.yaml
  actions:
    api_url: http://airflow-api-server:8080
    username: oncall-clearer
    password: {secretKeyRef: {name: airflow-oncall, key: clearer-password}}
  grafana:
    job: airflow-prod
    datasource_uid: VictoriaMetrics
    escalation_contact_point: phone
files:
  rota.yaml: |
    people: {duty-a@example.org: U0123}
    shifts:
      - {from: 2026-01-05, who: duty-a@example.org}
ingress:
  enabled: true
  className: traefik
  tlsSecretName: tools-tls
loginProxy:
  enabled: true
  image: oauth2-proxy:v7
  secretName: airflow-oncall-sso
  args:
    - --provider=oidc
    - --oidc-issuer-url=https://login.example.org
    - --client-id=airflow-oncall
    - --email-domain=example.org
    - --allowed-group=on-call
monitoring:
  operator: victoriametrics
dashboards:
  enabled: true
  namespace: monitoring
