{{- if and (eq .Values.mode "all-in-one") (not .Values.persistence.existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "sexton.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "sexton.labels" . | nindent 4 }}
  annotations:
    # It holds the receipts and the unfinished tasks.
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.persistence.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ .Values.persistence.size }}
{{- end }}
