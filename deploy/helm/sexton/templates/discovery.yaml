{{- $discover := (include "sexton.config" . | fromJson).discover | default dict }}
{{- if and .Values.rbac.create (include "sexton.localHubs" . | fromJsonArray) (or $discover.rules $discover.hubs) }}
{{- $parts := include "sexton.parts" . | fromJsonArray }}
{{- $here := include "sexton.discoversHere" . }}
{{- $printed := dict }}
{{- range regexSplit "(?m)^---\\s*$" (.Files.Get "generated/discovery.yaml") -1 }}
  {{- with fromYaml . }}{{ $_ := set $printed .metadata.name .rules }}{{ end }}
{{- end }}

{{- /* Each grant has a name, the parts that get it, and rules or a selector. */}}
{{- $common := list }}
{{- range get $printed "sexton-discovery" }}
  {{- if or (not (has "cleanuprules" .resources)) (and $here $discover.rules) }}{{ $common = append $common . }}{{ end }}
{{- end }}
{{- $grants := list (dict "name" "discovery" "parts" $parts "rules" $common) }}
{{- if and $here $discover.hubs }}
  {{- $grants = append $grants (dict "name" "hubs" "parts" $parts "rules" (get $printed "sexton-hubs") "namespace" $discover.hubs.namespace) }}
{{- end }}
{{- range $parts }}
  {{- $allInOne := eq .component "all-in-one" }}
  {{- if and $here $discover.rules (or $allInOne (eq .component "watcher")) }}
    {{- $grants = append $grants (dict "name" "cleanuprule-status" "parts" (list .) "rules" (get $printed "sexton-cleanuprule-status")) }}
  {{- end }}
  {{- if $discover.rules }}
    {{- $label := $allInOne | ternary "sexton.dev/rule" (print "sexton.dev/aggregate-to-" .component) }}
    {{- $grants = append $grants (dict "name" (print .component "-rules") "parts" (list .) "selects" $label) }}
  {{- end }}
{{- end }}

{{- range $grants }}
{{- $name := printf "%s:%s:%s" (include "sexton.fullname" $) $.Release.Namespace .name }}
{{- $kind := .namespace | empty | ternary "ClusterRole" "Role" }}
{{- $metadata := dict "name" $name "labels" (include "sexton.labels" $ | fromYaml) }}
{{- with .namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
{{- if .selects }}
aggregationRule:
  clusterRoleSelectors:
    - matchExpressions: [{key: {{ .selects }}, operator: Exists}]
{{- else }}
rules:
  {{- toYaml .rules | nindent 2 }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name }}
subjects:
  {{- range .parts }}
  - kind: ServiceAccount
    name: {{ .name }}
    namespace: {{ $.Release.Namespace | quote }}
  {{- end }}
{{- end }}
{{- end }}
