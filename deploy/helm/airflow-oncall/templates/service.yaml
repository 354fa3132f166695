apiVersion: v1
kind: Service
{{ include "oncall.metadata" (dict "root" .) }}
spec:
  {{- if .Values.loginProxy.enabled }}
  # A broken login proxy makes the pod unready. Airflow's hooks and the scraper must still reach the service.
  publishNotReadyAddresses: true
  {{- end }}
  selector: {{- include "oncall.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 9112, targetPort: http}
{{- if .Values.loginProxy.enabled }}
---
apiVersion: v1
kind: Service
{{ include "oncall.metadata" (dict "root" . "suffix" "login" "labels" (dict "app.kubernetes.io/component" "login")) }}
spec:
  selector: {{- include "oncall.selector" . | nindent 4 }}
  ports:
    - {name: login, port: 4180, targetPort: login}
{{- end }}
