# Releases the Flux objects of a deleted Cluster API cluster. It holds no finalizer:
# the work needs only the Cluster's name, so it need not delay the teardown.
watch:
  resources: [clusters.cluster.x-k8s.io]
flux: {}
