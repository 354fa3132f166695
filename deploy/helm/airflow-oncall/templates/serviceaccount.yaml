{{- if not .Values.serviceAccount.existingName }}
apiVersion: v1
kind: ServiceAccount
{{ include "oncall.metadata" (dict "root" . "annotations" .Values.serviceAccount.annotations) }}
automountServiceAccountToken: false
{{- end }}
