{{- with .Values.monitoring.operator }}
{{- $operator := get (dict
  "prometheus" (dict "api" "monitoring.coreos.com/v1" "scrape" "ServiceMonitor" "relabel" "relabelings" "rules" "PrometheusRule")
  "victoriametrics" (dict "api" "operator.victoriametrics.com/v1beta1" "scrape" "VMServiceScrape" "relabel" "relabelConfigs" "rules" "VMRule")
) . }}
{{- $metadata := include "oncall.metadata" (dict "root" $ "labels" $.Values.monitoring.labels) }}
apiVersion: {{ $operator.api }}
kind: {{ $operator.scrape }}
{{ $metadata }}
spec:
  selector:
    matchLabels: {{- include "oncall.selector" $ | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      interval: 30s
      scrapeTimeout: 20s
      # The rules and the dashboards select this job.
      {{ $operator.relabel }}:
        - action: replace
          targetLabel: job
          replacement: {{ (include "oncall.config" $ | fromJson).grafana.job | quote }}
{{- if $.Values.monitoring.rules }}
---
apiVersion: {{ $operator.api }}
kind: {{ $operator.rules }}
{{ $metadata }}
spec:
  groups: {{- include "oncall.ruleGroup" $ | fromJson | list | toYaml | nindent 4 }}
{{- end }}
{{- end }}
