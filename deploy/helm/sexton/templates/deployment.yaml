{{- $fullname := include "sexton.fullname" . }}
{{- $allInOne := eq .Values.mode "all-in-one" }}
{{- range $part := include "sexton.parts" . | fromJsonArray }}
{{- $tokens := and .servesAPI $.Values.api.tokensSecret }}
{{- $tls := eq .scheme "https" }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "sexton.labels" $ | nindent 4 }}
    app.kubernetes.io/component: {{ .component }}
spec:
  replicas: {{ .replicas }}
  strategy:
    {{- if $allInOne }}
    # One process at a time can hold the data folder.
    type: Recreate
    {{- else }}
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- end }}
  selector:
    matchLabels:
      {{- include "sexton.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ .component }}
  template:
    metadata:
      labels:
        {{- merge (dict "app.kubernetes.io/component" .component) (include "sexton.labels" $ | fromYaml) $.Values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- /* A changed configuration replaces the pods. */}}
        {{- merge (dict "sexton.dev/config-checksum" (include "sexton.configText" $ | sha256sum)) $.Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ .name }}
      automountServiceAccountToken: {{ include "sexton.localHubs" $ | fromJsonArray | empty | not }}
      enableServiceLinks: false
      securityContext:
        {{- toYaml $.Values.podSecurityContext | nindent 8 }}
      {{- with $.Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- range $field := list "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- if not $allInOne }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "sexton.selector" $ | nindent 14 }}
              app.kubernetes.io/component: {{ .component }}
      {{- end }}
      {{- $copied := list }}
      {{- range $.Values.plugins }}{{ if .image }}{{ $copied = append $copied . }}{{ end }}{{ end }}
      {{- with $copied }}
      initContainers:
        {{- range . }}
        - name: plugin-{{ .name }}
          image: {{ quote .image }}
          command: [cp, {{ quote .path }}, /plugins/{{ .name }}/]
          securityContext:
            {{- include "sexton.containerSecurity" $ | nindent 12 }}
          resources:
            {{- toYaml $.Values.resources | nindent 12 }}
          volumeMounts:
            - {name: plugin-{{ .name }}, mountPath: /plugins/{{ .name }}}
        {{- end }}
      {{- end }}
      containers:
        - name: sexton
          image: {{ printf "%s:%s" $.Values.image.repository ($.Values.image.tag | default $.Chart.AppVersion) | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args:
            {{- toYaml .command | nindent 12 }}
            - --config=/etc/sexton/sexton.yaml
            - --data-dir=/var/lib/sexton
            - --listen=:8470
            - --log-level={{ $.Values.log.level }}
            - --log-format={{ $.Values.log.format }}
            {{- if $tokens }}
            - --tokens-file=/run/sexton/tokens/tokens.yaml
            {{- end }}
            {{- if $tls }}
            - --tls-cert=/run/sexton/tls/tls.crt
            - --tls-key=/run/sexton/tls/tls.key
            {{- end }}
          env:
            # For commands run with kubectl exec.
            - {name: SEXTON_CONFIG, value: /etc/sexton/sexton.yaml}
            - {name: SEXTON_DATA_DIR, value: /var/lib/sexton}
            {{- with $.Values.plugins }}
            - name: PATH
              value: /usr/local/bin{{ range . }}:{{ list "/plugins" .name (.dir | default "") | join "/" | clean }}{{ end }}
            # Plugins keep their tokens there.
            - {name: HOME, value: /home/sexton}
            {{- end }}
            {{- with concat ($.Values.env | default list) (.env | default list) }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: {{ .scheme }}, containerPort: 8470}
          livenessProbe:
            httpGet: {path: /healthz, port: {{ .scheme }}, scheme: {{ upper .scheme }}}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            {{- /*
            The api's /readyz depends on the bus alone. Any other part's fails while one
            hub is away, which must not stop a rollout or a drain, or empty a Service.
            /metrics answers once the part has started on the bus.
            */}}
            httpGet: {path: {{ eq .component "api" | ternary "/readyz" "/metrics" }}, port: {{ .scheme }}, scheme: {{ upper .scheme }}}
            timeoutSeconds: 5
          securityContext:
            {{- include "sexton.containerSecurity" $ | nindent 12 }}
          resources:
            {{- .resources | default $.Values.resources | toYaml | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /etc/sexton, readOnly: true}
            - {name: data, mountPath: /var/lib/sexton}
            {{- range $.Values.plugins }}
            - {name: plugin-{{ .name }}, mountPath: /plugins/{{ .name }}, readOnly: true}
            {{- end }}
            {{- if $.Values.plugins }}
            - {name: home, mountPath: /home/sexton}
            {{- end }}
            {{- if $tokens }}
            - {name: tokens, mountPath: /run/sexton/tokens, readOnly: true}
            {{- end }}
            {{- if $tls }}
            - {name: tls, mountPath: /run/sexton/tls, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          projected:
            sources:
              {{- range concat (list (print $fullname "-config")) ($.Values.secrets | default list) (.secrets | default list) (list (and .servesAPI $.Values.api.oidcSecret)) | compact | uniq }}
              - secret: {name: {{ quote . }}}
              {{- end }}
        - name: data
          {{- if $allInOne }}
          persistentVolumeClaim: {claimName: {{ $.Values.persistence.existingClaim | default $fullname | quote }}}
          {{- else }}
          emptyDir: {sizeLimit: 16Mi}
          {{- end }}
        {{- range $.Values.plugins }}
        - name: plugin-{{ .name }}
          {{- .volume | default (dict "emptyDir" (dict "sizeLimit" "512Mi")) | toYaml | nindent 10 }}
        {{- end }}
        {{- if $.Values.plugins }}
        - name: home
          emptyDir: {sizeLimit: 16Mi}
        {{- end }}
        {{- if $tokens }}
        - name: tokens
          secret: {secretName: {{ quote $tokens }}}
        {{- end }}
        {{- if $tls }}
        - name: tls
          secret: {secretName: {{ quote $.Values.api.tlsSecret }}}
        {{- end }}
{{- end }}
