{{- if .Values.checkBeforeUpgrade }}
{{- /* A failed Job is kept, so that its log can be read. */}}
{{- $hook := dict "helm.sh/hook" "pre-upgrade" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $labels := dict "app.kubernetes.io/component" "check" }}
{{- $metadata := dict "root" . "suffix" "check" "labels" $labels "annotations" $hook }}
{{- $_ := set $hook "helm.sh/hook-weight" "0" }}
apiVersion: v1
kind: ConfigMap
{{ include "oncall.metadata" $metadata }}
data: {{- include "oncall.configFiles" . | fromJson | toYaml | nindent 2 }}
---
{{- $_ = set $hook "helm.sh/hook-weight" "1" }}
apiVersion: batch/v1
kind: Job
{{ include "oncall.metadata" $metadata }}
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 240
  template:
    metadata:
      labels: {{- merge (deepCopy $labels) (include "oncall.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      restartPolicy: Never
      # Not the chart's own account, which may not exist yet: Argo CD also runs this Job before the first install.
      serviceAccountName: {{ .Values.serviceAccount.existingName | default "default" | quote }}
      {{- include "oncall.podSettings" . | nindent 6 }}
      containers:
        - {{ include "oncall.container" . | indent 10 | trim }}
          args: [doctor, --offline]
      volumes:
        - name: config
          configMap: {name: {{ printf "%s-check" (include "oncall.name" .) | quote }}}
        - name: state
          emptyDir: {}
        {{- include "oncall.volumes" . | nindent 8 }}
{{- end }}
