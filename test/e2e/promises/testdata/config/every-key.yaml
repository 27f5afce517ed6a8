# Every key of the first release, mostly with a value that is not its default. It is only ever read
# by commands that contact nothing. Do not add later keys here: put them in a new file.
version: 1
x-patient: &patient {initial: 3s, max: 7m, giveUpAfter: 2d}
bus:
  url: tls://127.0.0.1:4222,tls://127.0.0.1:4223
  credentials: nats.creds
  tls: {ca: ca.pem, cert: cert.pem, key: key.pem}
  replicas: 3
  retention: 14d
  maxLogSize: 512Mi
hubs:
  - {name: eu, kubeconfig: eu.kubeconfig, context: admin, maxInFlight: 16, namespace: sexton}
  - {name: us, kubeconfig: us.kubeconfig}
retry: {initial: 2s, max: 90s, giveUpAfter: 48h}
rules:
  - preset: ocm
    budget: none
    gc: {condition: null}

  - name: tenants
    hubs: [eu]
    watch:
      resources: [example.com/v1/tenants]
      selector: tier in (dev, test)
      where: object.metadata.name != "shared"
      maintenance: {annotation: example.com/state, readOnly: true}
    trigger: {delete: true, maintenance: [retired]}
    finalizer: sexton.dev/tenants
    budget: {tasks: 50, per: 20m}
    stuckAfter: 1h
    retry: {<<: *patient, max: 9m}
    gc:
      targets:
        - resource: configmaps
          namespace: "*"
          matchLabels: {example.com/tenant: "${owner.name}"}
          where: object.metadata.labels[?"keep"].orValue("") == ""
        - {resource: dashboards.example.com, hub: us, namespace: monitoring, name: "t-${owner.name}", optional: true}
        - {resource: secrets, namespace: scratch, looseTie: true}
      priorityAnnotation: example.com/priority
      condition: Cleaning
      events: {completed: Cleaned, failed: NotCleaned}

  - preset: hypervisor
    decommission:
      cloud: prod
      cloudsFile: clouds.yaml
      region: one
      interface: internal
      caFile: ca.pem
      host: ${owner.name}.example.com
      looseTie: true
      waitForAgent: false
      agentSilence: 2m
      trimOrphans: true
      onAnyDelete: true
      condition: Retired
      recheck: 20s
      timeout: 30s

  - name: ipam
    watch: {resources: [hypervisors.kvm.cloud.sap]}
    finalizer: sexton.dev/ipam
    after: [hypervisor]
    webhook: {url: "https://127.0.0.1/ipam", secretFile: secret, tokenFile: token, caFile: ca.pem, timeout: 5s}

  - name: dns
    dryRun: true
    watch: {resources: [hypervisors.kvm.cloud.sap]}
    webhook: {urlFile: dns.url, secretFile: secret}

  - preset: capi-flux
    flux: {grace: 2m, forceAfter: 20m, live: delete, includeLabelled: true, unpause: true}

  - preset: stuck-namespace
    release: {apiGroups: [example.com], finalizers: [example.com/cleanup], forceAfter: 30m}

  - name: apps
    watch: {resources: [tenants.example.com]}
    release:
      targets: [{resource: apps.example.com, namespace: "${owner.name}"}]
      finalizers: [example.com/app]

  - preset: flux-metrics
    hubs: [eu]
    metrics:
      labels: {kind: type, namespace: exported_namespace, name: object, hub: cluster}
      families: [gotk_suspend_status]
      proxy: {tofu: "http://127.0.0.1:8080/metrics"}
      pushgateways: ["http://127.0.0.1:9091"]
      matchLabels: {job: tofu}
      timeout: 4s
      maxSize: 8Mi

  - preset: fleet-counts
    counts: {write: status, backoff: 5m}

  - preset: gardener
    watch: {maintenance: {condition: Retiring}}

  - preset: maintenance-controller
    watch: {maintenance: {label: example.com/state}}
    maintenance: {resource: hosts.example.com, field: spec.mode, name: "h-${owner.name}", state: manual, undo: false}

  - preset: medik8s
    watch: {maintenance: {field: spec.host}}
    maintenance: {nameField: spec.host}

alertmanager:
  - {match: {alertname: FanFailed}, hub: eu, resource: hypervisors.kvm.cloud.sap, nameLabel: node, state: manual}
  - match: {alertname: HostFailing}
    resource: hypervisors.kvm.cloud.sap
    nameLabel: instance
    namespaceLabel: namespace
    hubLabel: cluster
    stateLabel: wanted
    batchLabel: change

notifications:
  - name: dcim
    url: https://127.0.0.1/dcim
    secretFile: secret
    tokenFile: token
    caFile: ca.pem
    timeout: 3s
    format: cloudevents
    states: [done, skipped]
    reasons: [Drained]
    rules: [hypervisor, hypervisor.request]
    hubs: [eu]
  - {name: ops, format: slack, urlFile: slack.url}
