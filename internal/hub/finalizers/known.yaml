- name: cluster.open-cluster-management.io/api-resource-cleanup
  controller: Open Cluster Management's registration controller
  waitsFor: every ManifestWork in the cluster's namespace to go, also one that Sexton keeps or skips
  leaks: the work agent's RoleBinding in the cluster's namespace

- name: cobaltcore.cloud.sap/decommission-hypervisor
  controller: Sexton's hypervisor preset
  waitsFor: the host to be taken out of OpenStack
  leaks: the compute service and its resource providers
  abandoned: true
