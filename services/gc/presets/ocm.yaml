# Takes the place of Open Cluster Management's own collector, which must be off.
watch:
  resources: [managedclusters.cluster.open-cluster-management.io]
# OCM's own name, so that clusters which carry it are adopted and going back is clean.
finalizer: cluster.open-cluster-management.io/resource-cleanup
gc:
  # Uninstalling OCM removes these two CRDs before that of the clusters.
  targets:
    - resource: managedclusteraddons.addon.open-cluster-management.io
      namespace: ${owner.name}
      optional: true
    - resource: manifestworks.work.open-cluster-management.io
      namespace: ${owner.name}
      optional: true
  priorityAnnotation: open-cluster-management.io/cleanup-priority
  condition: Deleting
  events:
    completed: ResourceCleanupCompleted
    failed: ResourceCleanupFail
