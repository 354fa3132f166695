{{- $sharedState := (include "oncall.config" . | fromJson).state_url_file }}
{{- if and (gt (int .Values.replicas) 1) (not $sharedState) }}
  {{- fail "more than one replica needs config.state_url: without a shared state, each replica would page for every fault" }}
{{- end }}
{{- if not (or .Values.persistence.enabled $sharedState) }}
  {{- fail "persistence.enabled: false needs config.state_url: a restart would lose incidents, silences and unsent pages" }}
{{- end }}
apiVersion: apps/v1
kind: StatefulSet
{{ include "oncall.metadata" (dict "root" .) }}
spec:
  replicas: {{ int .Values.replicas }}
  serviceName: {{ include "oncall.name" . | quote }}
  # A replica that cannot start must not keep the other from starting.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "oncall.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "oncall.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        # The service reads its config only when it starts, so a change must replace the pods.
        checksum/config: {{ include "oncall.configFiles" . | sha256sum | quote }}
        kubectl.kubernetes.io/default-container: airflow-oncall
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ .Values.serviceAccount.existingName | default (include "oncall.name" .) | quote }}
      {{- include "oncall.podSettings" . | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "oncall.selector" . | nindent 14 }}
      containers:
        - {{ include "oncall.container" . | indent 10 | trim }}
          args: [serve, "--listen=0.0.0.0:9112"]
          ports:
            - {name: http, containerPort: 9112}
          # Not /-/ready, which fails while Airflow cannot be read: that is when the web UI and the gauges matter most.
          startupProbe:
            httpGet: {path: /-/healthy, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 90
          readinessProbe:
            httpGet: {path: /-/healthy, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /-/healthy, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
        {{- if .Values.loginProxy.enabled }}
        - {{ include "oncall.loginProxy" . | indent 10 | trim }}
        {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ include "oncall.name" . | quote }}}
        {{- include "oncall.volumes" . | nindent 8 }}
        {{- if not .Values.persistence.enabled }}
        - name: state
          emptyDir: {}
        {{- end }}
  {{- if .Values.persistence.enabled }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote .Values.persistence.size }}}
  {{- end }}
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "oncall.metadata" (dict "root" .) }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "oncall.selector" . | nindent 6 }}
{{- end }}
