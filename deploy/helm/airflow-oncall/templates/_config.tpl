{{/*
Returns JSON with two keys. `config` is the service's config, with each reference to a Secret replaced by a file's path.
`secrets` holds the keys that must be mounted, by the name of their Secret.
*/}}
{{- define "oncall.resolved" -}}
{{- $config := deepCopy .Values.config -}}
{{- $secrets := dict -}}
{{- $settings := .Files.Get "generated/settings.yaml" | fromYaml -}}
{{- include "oncall.resolve" (dict "node" $config "path" "config" "settings" $settings "secrets" $secrets) -}}

{{- if not $config.airflow -}}
  {{- fail "config.airflow is missing: give its database_url or api_url, as in docs/kubernetes.md" -}}
{{- end -}}
{{- if $config.state_dir -}}
  {{- fail "remove config.state_dir: the chart keeps the state on the pod's volume" -}}
{{- end -}}
{{- $_ := set $config "state_dir" "/var/lib/oncall" -}}

{{- /* The targets of one job count as replicas, so two releases must never share a job by default. */ -}}
{{- $grafana := $config.grafana | default dict -}}
{{- $job := $grafana.job | default (printf "%s/%s" .Release.Namespace (include "oncall.name" .)) | toString | trim -}}
{{- if not (regexMatch "^[A-Za-z0-9_./:-]{1,100}$" $job) -}}
  {{- fail "config.grafana.job may have up to 100 letters, digits and the characters _ . / : -" -}}
{{- end -}}
{{- $_ = set $config "grafana" (set $grafana "job" $job) -}}

{{- if .Values.loginProxy.enabled -}}
  {{- $login := $config.login | default dict -}}
  {{- if or $login.header $login.trusted_proxies -}}
    {{- fail "remove config.login.header and config.login.trusted_proxies: loginProxy sets them" -}}
  {{- end -}}
  {{- $_ = set $config "login" (merge $login (dict "header" "X-Forwarded-Email" "trusted_proxies" (list "127.0.0.1"))) -}}
{{- end -}}
{{- dict "config" $config "secrets" $secrets | toJson -}}
{{- end -}}

{{/* Rewrites `node` and everything in it. Keys are spelt as the service reads them: in lower case, with underscores. */}}
{{- define "oncall.resolve" -}}
{{- if kindIs "slice" .node -}}
  {{- range .node -}}
    {{- include "oncall.resolve" (dict "node" . "path" $.path "settings" $.settings "secrets" $.secrets) -}}
  {{- end -}}
{{- else if and (kindIs "map" .node) (not (hasKey .settings.sections .path)) -}}
  {{- range values .node -}}
    {{- include "oncall.resolve" (dict "node" . "path" (print $.path ".*") "settings" $.settings "secrets" $.secrets) -}}
  {{- end -}}
{{- else if kindIs "map" .node -}}
  {{- range $written := keys .node | sortAlpha -}}
    {{- $key := $written | trim | lower | replace "-" "_" -}}
    {{- $value := get $.node $written -}}
    {{- $_ := unset $.node $written -}}
    {{- $isFileOfSecret := has (print $.path "." (trimSuffix "_file" $key)) $.settings.secrets -}}
    {{- if not (or (has $key (get $.settings.sections $.path)) $isFileOfSecret) -}}
      {{- /* It may be a secret under a misspelt key. With a forgotten space, as in {token:abc}, the key holds the value. */ -}}
      {{- fail (printf "%s.%s is not a setting; docs/settings.md lists them" $.path (splitList ":" $key | first)) -}}
    {{- else if hasKey $.node $key -}}
      {{- fail (printf "%s.%s is given twice" $.path $key) -}}
    {{- else if not (kindIs "invalid" $value) -}}
      {{- $setting := dict "section" $.node "key" $key "value" $value "path" (print $.path "." $key) -}}
      {{- include "oncall.resolveSetting" (set (set $setting "settings" $.settings) "secrets" $.secrets) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* Puts one setting back into its section. No message quotes a value, which may be a secret. */}}
{{- define "oncall.resolveSetting" -}}
{{- $isSecret := has .path .settings.secrets -}}
{{- $example := printf "%s: {secretKeyRef: {name: SECRET, key: KEY}}" .key -}}
{{- if and (kindIs "map" .value) (hasKey .value "secretKeyRef") -}}
  {{- $reference := ternary .value.secretKeyRef dict (kindIs "map" .value.secretKeyRef) -}}
  {{- $name := $reference.name | default "" | toString -}}
  {{- $key := $reference.key | default "" | toString -}}
  {{- if not (and (regexMatch "^[a-z0-9][a-z0-9.-]*$" $name) (regexMatch "^\\.?[\\w-][\\w.-]*$" $key)) -}}
    {{- fail (printf "%s needs the name of a Secret and one of its keys, as in %s" .path $example) -}}
  {{- else if not (or $isSecret (regexMatch "(^|_)file$" .key)) -}}
    {{- fail (printf "%s is neither a secret nor a file, so write its value in place" .path) -}}
  {{- end -}}
  {{- $_ := set .secrets $name (append (get .secrets $name | default list) $key | uniq | sortAlpha) -}}
  {{- $_ = set .section (ternary (print .key "_file") .key $isSecret) (printf "/etc/oncall/secrets/%s/%s" $name $key) -}}
{{- else if and $isSecret (not (regexMatch "^https://events(\\.eu)?\\.pagerduty\\.com/?$" (toString .value))) -}}
  {{- fail (printf "%s is a secret, and values are stored in the clear. Put it in a Secret, and write %s" .path $example) -}}
{{- else -}}
  {{- $_ := set .section .key .value -}}
  {{- include "oncall.resolve" (dict "node" .value "path" .path "settings" .settings "secrets" .secrets) -}}
{{- end -}}
{{- end -}}

{{- define "oncall.config" -}}
{{- (include "oncall.resolved" . | fromJson).config | toJson -}}
{{- end -}}

{{/* The `data` of the ConfigMap. */}}
{{- define "oncall.configFiles" -}}
{{- $config := include "oncall.config" . | fromJson | toYaml -}}
{{- set (deepCopy .Values.files) "airflow-oncall.yaml" (print $config "\n") | toJson -}}
{{- end -}}

{{/* Returns JSON with the `origin`, the `host` and the `path` of config.public_url. */}}
{{- define "oncall.publicUrl" -}}
{{- $url := (include "oncall.config" . | fromJson).public_url | default "" | trim | urlParse -}}
{{- if not (and $url.hostname (or (eq $url.scheme "https") .Values.ingress.withoutLogin)) -}}
  {{- fail "ingress and loginProxy need config.public_url, and it must start with https://" -}}
{{- end -}}
{{- dict "origin" (print $url.scheme "://" $url.host) "host" (lower $url.hostname) "path" (regexReplaceAll "/+$" $url.path "") | toJson -}}
{{- end -}}
