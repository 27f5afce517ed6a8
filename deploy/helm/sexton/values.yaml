# all-in-one: one pod with the embedded bus on a volume.
# split: the watcher, the api and each worker apart, on the NATS in config's bus.url.
mode: all-in-one

# Sexton's configuration file, as text: --set-file config=sexton.yaml
# This one records what it would do and changes nothing.
config: |
  version: 1
  rules:
    - preset: ocm
      dryRun: true

# The configuration's key "discover", as values. hubs.namespace is the release's by default.
#   discover: {rules: true, hubs: {}}
discover: {}

# With discover.rules, install the CRD of CleanupRules. It outlives the release.
installCRD: true

# Credential plugins for kubeconfigs, each put on PATH in every pod. They must be static binaries.
#   - {name: aws, image: IMAGE, path: /aws-iam-authenticator}     # copied by an init container, with the image's cp
#   - {name: gke, volume: {image: {reference: IMAGE}}, dir: bin}  # any kind of volume
plugins: []

# For the pods' identity in a cloud, which such plugins use.
serviceAccountAnnotations: {}

# Secrets whose keys become files beside the configuration, in every pod:
# kubeconfigs, NATS credentials, clouds.yaml.
secrets: []

# A released chart names its own image. From the source, "make image" builds and pushes one.
image:
  repository: sexton
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

rbac:
  # Grant roles on this cluster, if it is a hub: one that has no kubeconfig in config.
  create: true
  # What "sexton rbac" prints for config: --set-file rbac.roles=roles.yaml
  # Needed for a rule of your own, or one that changes what its preset touches.
  # It takes the place of the presets' roles.
  roles: ""

api:
  # A Secret with the key tokens.yaml. Needed in split mode, unless config has the key auth.
  tokensSecret: ""
  # A Secret whose keys become files beside the configuration, only in the pods that serve the API.
  # Name one of them in auth.oidc.clientSecretFile.
  oidcSecret: ""
  # A Secret of type kubernetes.io/tls, to serve the API over HTTPS.
  tlsSecret: ""

# The volume of all-in-one mode. Its claim outlives the release.
persistence:
  # The streams' bounds come to 18.1Gi with the default bus.maxLogSize and snapshots.maxSize.
  size: 20Gi
  storageClass: ""
  existingClaim: ""

split:
  replicas: 2
  # The workers of presets and notifications always run. Name those of your own rules here.
  # With discover.rules, every worker runs unless some are named.
  workers: []
  # By part: replicas, resources, and secrets and env on top of the common ones.
  #   hypervisor: {replicas: 3, secrets: [openstack]}
  parts: {}

monitoring:
  # These two need the Prometheus operator's CRDs.
  serviceMonitor: false
  alerts: false
  # A ConfigMap with the label that Grafana's sidecar looks for.
  dashboard: false
  # Labels for all three, such as those that your Prometheus selects by.
  labels: {}
  interval: 30s
  # The ServiceMonitor's tlsConfig for the API, when api.tlsSecret is set.
  tlsConfig: {}

log:
  level: info
  format: text

# Memory grows with the number of owners and tasks, so there is no default limit.
resources:
  requests:
    cpu: 50m
    memory: 128Mi

# Where the platform assigns IDs, set runAsUser, runAsGroup and fsGroup to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault

env: []
podLabels: {}
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
