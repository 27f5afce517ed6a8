{{- $fullname := include "sexton.fullname" . }}
{{- $labels := merge (include "sexton.labels" . | fromYaml) .Values.monitoring.labels }}
{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $fullname }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- toYaml $labels | nindent 4 }}
spec:
  # The alerts and the dashboard look for job="sexton".
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "sexton.selector" . | nindent 6 }}
  endpoints:
    # honorLabels keeps an owner's namespace from being replaced by the pod's.
    - port: http
      interval: {{ .Values.monitoring.interval }}
      honorLabels: true
    {{- if .Values.api.tlsSecret }}
    - port: https
      scheme: https
      interval: {{ .Values.monitoring.interval }}
      honorLabels: true
      tlsConfig:
        {{- .Values.monitoring.tlsConfig | default nil | required "with api.tlsSecret, the ServiceMonitor needs monitoring.tlsConfig: a serverName, and the ca" | toYaml | nindent 8 }}
    {{- end }}
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $fullname }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- toYaml $labels | nindent 4 }}
spec:
  {{- .Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $fullname }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge dict $labels (dict "grafana_dashboard" "1") | toYaml | nindent 4 }}
data:
  sexton.json: |
    {{- .Files.Get "monitoring/dashboard.json" | nindent 4 }}
{{- end }}
