{{/* What the service's pod and the pod that checks an upgrade have in common. */}}

{{- define "oncall.podSettings" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext: {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- with get $.Values $key }}
{{ dict $key . | toYaml }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "oncall.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end -}}

{{- define "oncall.container" -}}
{{- $missing := "image.repository is missing: build the image and push it to your registry, as in docs/kubernetes.md" -}}
name: airflow-oncall
image: {{ printf "%s:%s" (required $missing .Values.image.repository) (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
command: [airflow-oncall]
# Commands find the config here, also those run with `kubectl exec`.
workingDir: /etc/oncall/config
{{- range .Values.env }}
  {{- if hasPrefix "AIRFLOW_ONCALL_" (upper .name) }}
    {{- fail (printf "move %s from env to config: the chart builds the rules and checks the secrets from config alone" .name) }}
  {{- end }}
{{- end }}
{{- with .Values.env }}
env: {{- toYaml . | nindent 2 }}
{{- end }}
resources: {{- toYaml .Values.resources | nindent 2 }}
{{ include "oncall.containerSecurity" . }}
volumeMounts:
  - {name: config, mountPath: /etc/oncall/config, readOnly: true}
  - {name: secrets, mountPath: /etc/oncall/secrets, readOnly: true}
  - {name: state, mountPath: /var/lib/oncall}
  - {name: tmp, mountPath: /tmp}
  {{- with .Values.extraVolumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end -}}

{{/* All volumes but `config` and `state`. */}}
{{- define "oncall.volumes" -}}
- name: secrets
  {{- with (include "oncall.resolved" . | fromJson).secrets }}
  projected:
    defaultMode: 288  # 0440
    sources:
      {{- range $name, $keys := . }}
      - secret:
          name: {{ quote $name }}
          items:
            {{- range $keys }}
            - {key: {{ quote . }}, path: {{ printf "%s/%s" $name . | quote }}}
            {{- end }}
      {{- end }}
  {{- else }}
  emptyDir: {}
  {{- end }}
- name: tmp
  emptyDir: {}
{{- with .Values.extraVolumes }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{- define "oncall.loginProxy" -}}
{{- $proxy := .Values.loginProxy -}}
{{- $url := include "oncall.publicUrl" . | fromJson -}}
name: login-proxy
image: {{ required "loginProxy.image is missing: name an image of oauth2-proxy 7" $proxy.image | quote }}
args:
  - --http-address=0.0.0.0:4180
  - --upstream=http://127.0.0.1:9112/
  - {{ printf "--proxy-prefix=%s/oauth2" $url.path | quote }}
  - {{ printf "--redirect-url=%s%s/oauth2/callback" $url.origin $url.path | quote }}
  - {{ printf "--cookie-path=%s" ($url.path | default "/") | quote }}
  - --code-challenge-method=S256
  # These two replace any X-Forwarded-Email that a visitor sends with the address of the person who signed in.
  - --pass-user-headers=true
  - --skip-auth-strip-headers=true
  {{- range $proxy.args }}
  {{- if regexMatch "^--(client|cookie)-secret(=|$)" . }}
    {{- fail "loginProxy.args holds a secret: put it in the Secret that loginProxy.secretName names" }}
  {{- end }}
  - {{ quote . }}
  {{- end }}
env:
  {{- range $variable, $key := dict "OAUTH2_PROXY_CLIENT_SECRET" "client-secret" "OAUTH2_PROXY_COOKIE_SECRET" "cookie-secret" }}
  - name: {{ $variable }}
    valueFrom:
      secretKeyRef:
        name: {{ required "loginProxy.secretName is missing" $proxy.secretName | quote }}
        key: {{ $key }}
  {{- end }}
ports:
  - {name: login, containerPort: 4180}
readinessProbe:
  httpGet: {path: /ping, port: login}
resources: {{- toYaml $proxy.resources | nindent 2 }}
{{ include "oncall.containerSecurity" . }}
{{- end -}}
