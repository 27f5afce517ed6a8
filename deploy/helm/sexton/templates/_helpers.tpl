{{/* The release's name, short enough for any part's name to follow it. */}}
{{- define "sexton.fullname" -}}
{{- contains "sexton" .Release.Name | ternary .Release.Name (print .Release.Name "-sexton") | trunc 51 | trimSuffix "-" -}}
{{- end -}}

{{- define "sexton.selector" -}}
app.kubernetes.io/name: sexton
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "sexton.labels" -}}
{{ include "sexton.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "sexton.containerSecurity" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
{{- end -}}

{{/* The configuration's text, with the value discover added to it. */}}
{{- define "sexton.configText" -}}
{{- .Values.config -}}
{{- with deepCopy (.Values.discover | default dict) -}}
  {{- if hasKey (fromYaml $.Values.config) "discover" }}{{ fail "discover is both a value and a key of config; keep one" }}{{ end -}}
  {{- if hasKey . "hubs" }}{{ $_ := set . "hubs" (merge (.hubs | default dict) (dict "namespace" $.Release.Namespace)) }}{{ end -}}
  {{- print "\n" (toYaml (dict "discover" .)) "\n" -}}
{{- end -}}
{{- end -}}

{{/* Not empty if the objects are discovered on the cluster that the chart is in. */}}
{{- define "sexton.discoversHere" -}}
{{- $local := include "sexton.localHubs" . | fromJsonArray -}}
{{- with (include "sexton.config" . | fromJson).discover -}}
  {{- if and $local (or (not .hub) (has .hub $local)) }}true{{ end -}}
{{- end -}}
{{- end -}}

{{/* The configuration as JSON, once it is known to suit the other values. */}}
{{- define "sexton.config" -}}
{{- $config := include "sexton.configText" . | fromYaml -}}
{{- with $config.Error }}{{ fail (print "config is not a YAML map: " .) }}{{ end -}}
{{- if and .Values.discover (not $config.discover) }}{{ fail "the value discover cannot be added to a config in braces; write config as lines, or put discover into it" }}{{ end -}}
{{- if not (or $config.rules ($config.discover).rules) }}{{ fail "config has no rules; add one such as \"- preset: ocm\", or set discover.rules" }}{{ end -}}
{{- $signsIn := or .Values.api.tokensSecret $config.auth -}}
{{- if eq .Values.mode "split" -}}
  {{- if not ($config.bus).url }}{{ fail "split mode needs bus.url in config" }}{{ end -}}
  {{- if not $signsIn }}{{ fail "split mode needs api.tokensSecret, so that every replica of the api takes the same tokens" }}{{ end -}}
{{- end -}}
{{- if and .Values.api.tlsSecret (not $signsIn) -}}
  {{- fail "api.tlsSecret needs api.tokensSecret, since the pod's own token cannot be read from outside" -}}
{{- end -}}
{{- toJson $config -}}
{{- end -}}

{{/* The hubs without a kubeconfig, which the pods reach as their service accounts. */}}
{{- define "sexton.localHubs" -}}
{{- $names := list -}}
{{- range (include "sexton.config" . | fromJson).hubs | default (list (dict "name" "default")) -}}
  {{- if not .kubeconfig }}{{ $names = append $names .name }}{{ end -}}
{{- end -}}
{{- toJson $names -}}
{{- end -}}

{{/* The workers to run in split mode: those that the presets have roles for, the one that notifies, and split.workers. */}}
{{- define "sexton.workers" -}}
{{- $workers := .Values.split.workers | default list -}}
{{- $config := include "sexton.config" . | fromJson -}}
{{- if $config.notifications }}{{ $workers = append $workers "webhook" }}{{ end -}}
{{- if and ($config.discover).rules (not .Values.split.workers) -}}
  {{- /* A CleanupRule may call for any of them. */ -}}
  {{- $workers = list "gc" "finalizer" "hypervisor" "metrics" "counts" "maintenance" "webhook" -}}
{{- end -}}
{{- range $config.rules -}}
  {{- if eq (.preset | default "") "ttl" -}}
    {{- $workers = append $workers "gc" -}}
  {{- else if .preset -}}
    {{- $workers = include "sexton.presetRoles" (list $ .preset false) | include "sexton.parseRoles" | fromJson | keys | concat $workers -}}
  {{- else if not (or $.Values.split.workers ($config.discover).rules) -}}
    {{- fail (printf "the rule %q has no preset; name its worker in split.workers" .name) -}}
  {{- end -}}
{{- end -}}
{{- without $workers "watcher" "api" | uniq | sortAlpha | toJson -}}
{{- end -}}

{{/* One entry for each Deployment, with all that differs between them. */}}
{{- define "sexton.parts" -}}
{{- $fullname := include "sexton.fullname" . -}}
{{- $parts := list (dict "component" "all-in-one" "name" $fullname "command" (list "run") "replicas" 1 "servesAPI" true) -}}
{{- if eq .Values.mode "split" -}}
  {{- $parts = list -}}
  {{- range concat (list "watcher" "api") (include "sexton.workers" . | fromJsonArray) -}}
    {{- $command := has . (list "watcher" "api") | ternary (list .) (list "worker" .) -}}
    {{- $part := dict "component" . "name" (print $fullname "-" .) "command" $command "replicas" $.Values.split.replicas "servesAPI" (eq . "api") -}}
    {{- $parts = append $parts (mergeOverwrite $part (get $.Values.split.parts . | default dict)) -}}
  {{- end -}}
{{- end -}}
{{- range $parts -}}
  {{- $_ := set . "scheme" (and .servesAPI (not (empty $.Values.api.tlsSecret)) | ternary "https" "http") -}}
{{- end -}}
{{- toJson $parts -}}
{{- end -}}
