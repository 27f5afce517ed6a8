{{- /* A template, since Helm never upgrades what is in crds/. */ -}}
{{- if and ((include "sexton.config" . | fromJson).discover).rules (include "sexton.discoversHere" .) (ne (toString .Values.installCRD) "false") }}
{{- $crd := .Files.Get "generated/cleanuprules.yaml" | fromYaml }}
{{- /* Deleting it would delete every rule. */}}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
{{- toYaml $crd }}
{{- end }}
