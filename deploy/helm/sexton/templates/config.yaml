{{- /* A Secret, since a URL in the configuration may hold a password. */ -}}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "sexton.fullname" . }}-config
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "sexton.labels" . | nindent 4 }}
data:
  sexton.yaml: {{ include "sexton.configText" . | b64enc | quote }}
