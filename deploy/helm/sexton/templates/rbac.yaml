{{- $parts := include "sexton.parts" . | fromJsonArray }}
{{- range $parts }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "sexton.labels" $ | nindent 4 }}
    app.kubernetes.io/component: {{ .component }}
  {{- with $.Values.serviceAccountAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{- if and .Values.rbac.create (include "sexton.localHubs" . | fromJsonArray) }}
{{- range $part, $rules := include "sexton.roles" . | fromJson }}
{{- $account := "" }}
{{- range $parts }}
  {{- if has .component (list "all-in-one" $part) }}{{ $account = .name }}{{ end }}
{{- end }}
{{- if not $account }}{{ fail (printf "rbac.roles has a role for the worker %s; add that to split.workers" $part) }}{{ end }}
{{- /* The namespace keeps two releases of one name apart. */}}
{{- $name := printf "%s:%s:%s" (include "sexton.fullname" $) $.Release.Namespace $part }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "sexton.labels" $ | nindent 4 }}
    sexton.dev/part: {{ $part }}
rules:
  {{- range $rules }}
  {{- list . | toYaml | nindent 2 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "sexton.labels" $ | nindent 4 }}
    sexton.dev/part: {{ $part }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ $account }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- end }}
