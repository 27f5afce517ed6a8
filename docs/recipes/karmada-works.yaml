# Frees the Works of a deleted member cluster that Karmada cannot reach.
# Run it against the Karmada API server, and not the cluster that hosts Karmada.
version: 1
rules:
  - name: karmada-works
    watch:
      resources: [clusters.cluster.karmada.io]
      # While a member is ready, Karmada can remove its workloads, however long that takes.
      where: >-
        !object.?status.?conditions.orValue([]).exists(c, c.type == "Ready" && c.status == "True")
    release:
      targets:
        - resource: works.work.karmada.io
          namespace: karmada-es-${owner.name}
      finalizers: [karmada.io/execution-controller]
      forceAfter: 15m # Adapt: longer than an outage that a member may come back from.
