{{/* What "sexton rbac" prints for a preset. Takes (list $ PRESET DRY_RUN). */}}
{{- define "sexton.presetRoles" -}}
{{- $preset := index . 1 -}}
{{- $file := printf "roles/%s%s.yaml" $preset (index . 2 | ternary ".dry-run" "") -}}
{{- (first .).Files.Get $file | required (printf "config: there is no preset %q" $preset) -}}
{{- end -}}

{{/*
Turns the output of one or more runs of "sexton rbac" into JSON: by part, a map
with one rule for each resource, merged as that command merges them.
*/}}
{{- define "sexton.parseRoles" -}}
{{- $parts := dict -}}
{{- range regexSplit "(?m)^---\\s*$" . -1 -}}
  {{- $role := fromYaml . -}}
  {{- /* discovery.yaml grants those that have this label. */ -}}
  {{- if and $role (not (dig "metadata" "labels" "sexton.dev/discovery" "" $role)) -}}
    {{- $part := dig "metadata" "labels" "sexton.dev/part" "" $role | required "rbac.roles is not the output of \"sexton rbac\"" -}}
    {{- $rules := get $parts $part | default dict -}}
    {{- range $rule := $role.rules -}}
      {{- $key := list $rule.apiGroups $rule.resources $rule.resourceNames | toJson -}}
      {{- $verbs := concat $rule.verbs (dig $key "verbs" list $rules) | uniq | sortAlpha -}}
      {{- $_ := set $rules $key (set $rule "verbs" $verbs) -}}
    {{- end -}}
    {{- $_ := set $parts $part $rules -}}
  {{- end -}}
{{- end -}}
{{- toJson $parts -}}
{{- end -}}

{{/*
Why a rule may need other roles than its preset's, or nothing. Only the keys named
here are known to leave them as they are; a guess could grant too much.
*/}}
{{- define "sexton.departure" -}}
{{- $neutral := dict
  "flux" (list "grace" "forceAfter")
  "release" (list "finalizers" "forceAfter")
  "decommission" (list "cloud" "cloudsFile")
  "metrics" (list "proxy") -}}
{{- $set := list -}}
{{- range $key, $value := omit . "preset" "name" "hubs" "dryRun" "budget" "stuckAfter" "retry" "delay" -}}
  {{- if and (hasKey $neutral $key) (kindIs "map" $value) -}}
    {{- range keys $value | sortAlpha -}}
      {{- if not (has . (get $neutral $key)) }}{{ $set = append $set (print $key "." .) }}{{ end -}}
    {{- end -}}
  {{- else -}}
    {{- $set = append $set $key -}}
  {{- end -}}
{{- end -}}
{{- if not .preset }}has no preset{{ else if $set }}sets {{ join ", " $set }}{{ else if eq .preset "ttl" }}needs watch.resources{{ end -}}
{{- end -}}

{{/* What the api needs on the hub of auth.kubernetes: to ask about tokens and rights, and to know the cluster. */}}
{{- define "sexton.reviewRole" -}}
---
metadata: {labels: {sexton.dev/part: api}}
rules:
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
{{- end -}}

{{/* The roles to grant on this cluster, as sexton.parseRoles gives them. */}}
{{- define "sexton.roles" -}}
{{- $printed := .Values.rbac.roles -}}
{{- if not $printed -}}
  {{- $local := include "sexton.localHubs" . | fromJsonArray -}}
  {{- range $rule := (include "sexton.config" . | fromJson).rules -}}
    {{- $applies := false -}}
    {{- range $local }}{{ $applies = or $applies (not (or $rule.hubs $rule.hubSelector)) (has . ($rule.hubs | default list)) }}{{ end -}}
    {{- /* The chart reads no selector. One that may match here counts as a key that changes the roles. */ -}}
    {{- range (include "sexton.config" $ | fromJson).hubs | default (list dict) -}}
      {{- $mayMatch := or .labels (regexMatch "!|notin" ($rule.hubSelector | default "")) -}}
      {{- $applies = or $applies (and $rule.hubSelector (not .kubeconfig) $mayMatch) -}}
    {{- end -}}
    {{- if $applies -}}
      {{- with include "sexton.departure" $rule -}}
        {{- fail (printf "the rule %q %s; set rbac.roles to what \"sexton rbac\" prints for config" ($rule.name | default $rule.preset) .) -}}
      {{- end -}}
      {{- $printed = print $printed "\n" (include "sexton.presetRoles" (list $ $rule.preset (not (empty $rule.dryRun)))) -}}
    {{- end -}}
  {{- end -}}
  {{- $auth := (include "sexton.config" . | fromJson).auth | default dict -}}
  {{- if and (hasKey $auth "kubernetes") (has (($auth.kubernetes).hub | default (first $local)) $local) -}}
    {{- $printed = print $printed "\n" (include "sexton.reviewRole" .) -}}
  {{- end -}}
{{- end -}}
{{- include "sexton.parseRoles" $printed -}}
{{- end -}}
