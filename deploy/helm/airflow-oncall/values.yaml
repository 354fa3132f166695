# docs/kubernetes.md explains these values, and ci/ has whole examples.

image:
  # Required. No image is published: build one from the Dockerfile, and push it to your own registry.
  repository: ""
  # By default the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The service's config, with the keys of docs/settings.md. Give each secret as a reference:
#   database_url: {secretKeyRef: {name: airflow-oncall, key: database-url}}
config: {}

# Files that are put beside the config, such as a rota or a CA certificate: each name with its text.
files: {}

# Runs `doctor --offline` on the new config before an upgrade. If it finds a fault, the old pods keep running.
checkBeforeUpgrade: true

# More than one needs config.state_url.
replicas: 1

# Each replica gets a volume. Kubernetes does not let an upgrade change these values.
persistence:
  # Turning it off needs config.state_url.
  enabled: true
  size: 2Gi
  # By default the cluster's own.
  storageClass: ""

# Its host and path are those of config.public_url.
ingress:
  enabled: false
  className: ""
  annotations: {}
  # The Secret that holds the certificate. Leave it empty if TLS ends elsewhere.
  tlsSecretName: ""
  # True allows an Ingress with no login. Anybody who reaches it can then read the web UI.
  withoutLogin: false

# oauth2-proxy as a sidecar, for single sign-on.
loginProxy:
  enabled: false
  # Required: an image of oauth2-proxy 7, with its tag.
  image: ""
  # Required: a Secret with the keys client-secret and cookie-secret.
  secretName: ""
  # The provider, the client id, and who may sign in.
  args: []
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 128Mi}

monitoring:
  # `prometheus` makes a ServiceMonitor and a PrometheusRule; `victoriametrics` a VMServiceScrape and a VMRule.
  operator: ""
  # The labels by which the operator selects those two.
  labels: {}
  # False leaves out the rules, for those who deliver them to Grafana instead.
  rules: true

# One ConfigMap for each dashboard, for Grafana's sidecar. They need config.grafana.datasource_uid.
dashboards:
  enabled: false
  # By default the release's.
  namespace: ""
  labels:
    grafana_dashboard: "1"
  annotations:
    # One dashboard is too large for the annotation in which a client-side apply keeps a copy.
    argocd.argoproj.io/sync-options: ServerSideApply=true

resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 1536Mi}

serviceAccount:
  # Names an existing one. Otherwise the chart makes one, with no permissions.
  existingName: ""
  # For the cloud's workload identity, which Amazon MWAA and Cloud Composer need.
  annotations: {}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}

# These go into the pod as they are.
env: []
extraVolumes: []
extraVolumeMounts: []
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""

fullnameOverride: ""
