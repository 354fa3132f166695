{{/*
Turns the files in generated/ into what `airflow-oncall grafana build` writes for this config.
deploy/helm/generate.py sets the placeholders that are replaced here.
*/}}

{{/* Takes the `text` of a generated file, and the `grafana` section of the config. */}}
{{- define "oncall.withJob" -}}
{{- .text | replace "PLACEHOLDER/JOB" .grafana.job | replace "PLACEHOLDER%2FJOB" (urlquery .grafana.job) -}}
{{- end -}}

{{- define "oncall.ruleGroup" -}}
{{- $config := include "oncall.config" . | fromJson -}}
{{- $grafana := $config.grafana -}}
{{- $generated := .Files.Get "generated/rules.yaml" | fromYaml -}}

{{- $serviceNotifies := or $config.chat $config.receivers -}}
{{- $everyRouteWakes := include "oncall.wakes" $config.receivers -}}
{{- range compact ($config.routes | default list) -}}
  {{- if hasKey . "receivers" -}}
    {{- $serviceNotifies = or $serviceNotifies .receivers -}}
    {{- $everyRouteWakes = and $everyRouteWakes (include "oncall.wakes" .receivers) -}}
  {{- end -}}
{{- end -}}
{{- $notify := $grafana.notify | default "auto" | toString | trim | lower -}}
{{- if not (has $notify (list "auto" "all" "monitoring")) -}}
  {{- fail "config.grafana.notify must be auto, all or monitoring" -}}
{{- end -}}
{{- $options := dict
  "serviceNotifies" $serviceNotifies
  "problemRulesNotify" (or (eq $notify "all") (and (eq $notify "auto") (not (or $config.chat $everyRouteWakes))))
  "escalation" $grafana.escalation_contact_point
  "grafanaUrl" $grafana.url
  "runbookUrl" $grafana.runbook_url
-}}
{{- range $option, $changes := $generated.changes -}}
  {{- if get $options $option -}}
    {{- range $generated.rules -}}
      {{- $_ := mergeOverwrite . (get $changes .alert | default dict) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{- $seconds := (.Files.Get "generated/settings.yaml" | fromYaml).escalateAfterSeconds | int | toString -}}
{{- with $config.escalate_after -}}
  {{- $seconds = include "oncall.escalateAfterSeconds" . -}}
{{- end -}}
{{- $text := dict "name" $grafana.job "interval" $generated.interval "rules" $generated.rules | toJson -}}
{{- include "oncall.withJob" (dict "text" $text "grafana" $grafana)
  | replace "271828182" $seconds
  | replace "https://grafana.placeholder.invalid" (include "oncall.link" $grafana.url)
  | replace "https://runbook.placeholder.invalid" (include "oncall.link" $grafana.runbook_url)
-}}
{{- end -}}

{{/* Returns text if one of these receivers wakes somebody. A single receiver may be written without its dash. */}}
{{- define "oncall.wakes" -}}
{{- range compact (ternary . (list .) (kindIs "slice" .)) -}}
  {{- if has (.kind | toString | trim | lower) (list "pagerduty" "webhook") }}yes{{ end -}}
{{- end -}}
{{- end -}}

{{- define "oncall.escalateAfterSeconds" -}}
{{- $text := toString . | trim | lower -}}
{{- $part := "[0-9]+(\\.[0-9]+)? *(w|wks?|weeks?|d|days?|h|hrs?|hours?|m|mins?|minutes?|s|secs?|seconds?)" -}}
{{- if not (regexMatch (printf "^(%s[ ,]*)+$" $part) $text) -}}
  {{- fail "config.escalate_after must be a duration such as 90s, 15m or 1h 30m" -}}
{{- end -}}
{{- $units := dict "w" 604800 "d" 86400 "h" 3600 "m" 60 "s" 1 -}}
{{- $seconds := 0.0 -}}
{{- range regexFindAll "[0-9.]+ *[wdhms]" $text -1 -}}
  {{- $seconds = addf $seconds (mulf (regexFind "[0-9.]+" .) (get $units (regexFind "[wdhms]" .))) -}}
{{- end -}}
{{- printf "%.0f" $seconds -}}
{{- end -}}

{{/* An address for a rule's annotation. Annotations are templates, so it must not hold a brace or a quote. */}}
{{- define "oncall.link" -}}
{{- $url := . | default "" | toString | trim -}}
{{- if not (regexMatch "^(https?://[\\w.~:/?#@!$&'()*+,;=%\\[\\]-]+)?$" $url) -}}
  {{- fail "config.grafana.url and runbook_url must start with http:// or https://; percent-encode spaces and other signs" -}}
{{- end -}}
{{- regexReplaceAll "/+$" $url "" -}}
{{- end -}}
