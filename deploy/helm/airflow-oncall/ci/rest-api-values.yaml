# Airflow's REST API, Slack, a second team, and task logs from a volume.
image:
  repository: airflow-oncall
imagePullSecrets: [{name: registry-login}]
config:
  airflow:
    api_url: http://airflow-api-server:8080
    username: oncall-reader
    password: {secretKeyRef: {name: airflow-oncall, key: reader-password}}
  chat:
    kind: slack
    channel: C0123456789
    token: {secretKeyRef: {name: airflow-oncall, key: slack-token}}
  rota:
    url: {secretKeyRef: {name: airflow-oncall, key: calendar-url}}
  routes:
    - name: team-b
      match: {owner: team-b}
      chat: {channel: C0987654321}
      receivers:
        - kind: pagerduty
          url: https://events.eu.pagerduty.com
          routing_key: {secretKeyRef: {name: team-b, key: pagerduty-key}}
  tracebacks:
    log_dir: /opt/airflow/logs
extraVolumes:
  - name: logs
    persistentVolumeClaim: {claimName: airflow-logs, readOnly: true}
extraVolumeMounts:
  - {name: logs, mountPath: /opt/airflow/logs, readOnly: true}
env:
  - {name: NO_PROXY, value: airflow-api-server}
podLabels: {team: data}
nodeSelector: {kubernetes.io/os: linux}
tolerations: [{key: monitoring, operator: Exists}]
persistence:
  storageClass: ssd
