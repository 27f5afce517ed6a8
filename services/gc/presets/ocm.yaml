# Takes the place of Open Cluster Management's own collector, which must be off.
watch:
  resources: [managedclusters.cluster.open-cluster-management.io]
# OCM's own name, so that clusters which carry it are adopted and going back is clean.
finalizer: cluster.open-cluster-management.io/resource-cleanup
gc:
  targets:
    - resource: managedclusteraddons.addon.open-cluster-management.io
      namespace: ${owner.name}
    - resource: manifestworks.work.open-cluster-management.io
      namespace: ${owner.name}
  priorityAnnotation: open-cluster-management.io/cleanup-priority
  condition: Deleting
  events:
    completed: ResourceCleanupCompleted
    failed: ResourceCleanupFail
