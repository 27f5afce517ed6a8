{{- range include "sexton.parts" . | fromJsonArray }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "sexton.labels" $ | nindent 4 }}
    app.kubernetes.io/component: {{ .component }}
spec:
  selector:
    {{- include "sexton.selector" $ | nindent 4 }}
    app.kubernetes.io/component: {{ .component }}
  ports:
    - {name: {{ .scheme }}, port: 8470, targetPort: {{ .scheme }}}
{{- end }}
