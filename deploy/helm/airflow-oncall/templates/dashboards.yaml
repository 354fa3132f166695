{{- if .Values.dashboards.enabled }}
{{- $grafana := (include "oncall.config" . | fromJson).grafana }}
{{- $datasource := $grafana.datasource_uid | default "" | toString | trim }}
{{- if not (regexMatch "^[\\w-]{1,40}$" $datasource) }}
  {{- fail "dashboards need config.grafana.datasource_uid: the uid of the datasource that has the gauges" }}
{{- end }}
{{- range $path, $_ := .Files.Glob "generated/dashboards/*.json" }}
{{- $text := $.Files.Get $path | fromJson | toRawJson | replace "PLACEHOLDER_DATASOURCE" $datasource }}
{{- $suffix := base $path | trimSuffix ".json" | replace "airflow-" "dashboard-" }}
---
apiVersion: v1
kind: ConfigMap
{{ include "oncall.metadata" (merge (dict "root" $ "suffix" $suffix) (pick $.Values.dashboards "namespace" "labels" "annotations")) }}
data:
  {{ base $path }}: {{ include "oncall.withJob" (dict "text" $text "grafana" $grafana) | quote }}
{{- end }}
{{- end }}
