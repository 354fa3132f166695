{{/* At most 45 characters: a StatefulSet's name is limited to 52, and other names add a suffix. */}}
{{- define "oncall.name" -}}
{{- $name := ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) (contains .Chart.Name .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 45 | trimSuffix "-" -}}
{{- end -}}

{{- define "oncall.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: service
{{- end -}}

{{/* Takes `root`, and optionally a `suffix` for the name, a `namespace`, `labels` and `annotations`. */}}
{{- define "oncall.metadata" -}}
{{- $root := .root -}}
{{- $labels := include "oncall.selector" $root | fromYaml -}}
{{- $_ := set $labels "app.kubernetes.io/version" $root.Chart.AppVersion -}}
{{- $_ = set $labels "app.kubernetes.io/managed-by" $root.Release.Service -}}
metadata:
  name: {{ list (include "oncall.name" $root) .suffix | compact | join "-" | quote }}
  namespace: {{ .namespace | default $root.Release.Namespace | quote }}
  labels: {{- mergeOverwrite $labels (.labels | default dict) | toYaml | nindent 4 }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end -}}
