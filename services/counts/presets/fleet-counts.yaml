# Counts each Rancher Fleet Cluster's resources from its own BundleDeployments.
watch:
  resources: [clusters.fleet.cattle.io]
counts:
  write: annotation
