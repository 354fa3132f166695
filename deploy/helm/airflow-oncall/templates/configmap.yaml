apiVersion: v1
kind: ConfigMap
{{ include "oncall.metadata" (dict "root" .) }}
data: {{- include "oncall.configFiles" . | fromJson | toYaml | nindent 2 }}
