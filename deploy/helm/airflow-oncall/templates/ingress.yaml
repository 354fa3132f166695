{{- if .Values.ingress.enabled }}
{{- if not (or (include "oncall.config" . | fromJson).login .Values.ingress.withoutLogin) }}
  {{- fail "an Ingress needs config.login or loginProxy. To let anybody read the web UI, set ingress.withoutLogin: true" }}
{{- end }}
{{- $url := include "oncall.publicUrl" . | fromJson }}
{{- $service := dict "name" (include "oncall.name" .) "port" (dict "name" "http") }}
{{- $paths := dict }}
{{- if .Values.loginProxy.enabled }}
  {{- $service = dict "name" (print (include "oncall.name" .) "-login") "port" (dict "name" "login") }}
  {{- $_ := set $paths ($url.path | default "/") "Prefix" }}
{{- else }}
  {{- /* Only the web UI: /metrics needs no login, and it names DAGs and their owners. */}}
  {{- range list $url.path (print $url.path "/") | compact }}
    {{- $_ := set $paths . "Exact" }}
  {{- end }}
  {{- range (.Files.Get "generated/web-ui.yaml" | fromYaml).folders }}
    {{- $_ := set $paths (print $url.path "/" .) "Prefix" }}
  {{- end }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: Ingress
{{ include "oncall.metadata" (dict "root" . "annotations" .Values.ingress.annotations) }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with .Values.ingress.tlsSecretName }}
  tls:
    - hosts: [{{ quote $url.host }}]
      secretName: {{ quote . }}
  {{- end }}
  rules:
    - host: {{ quote $url.host }}
      http:
        paths:
          {{- range $path, $type := $paths }}
          - path: {{ quote $path }}
            pathType: {{ $type }}
            backend:
              service: {{- toYaml $service | nindent 16 }}
          {{- end }}
{{- end }}
