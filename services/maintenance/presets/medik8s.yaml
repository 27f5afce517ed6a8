# A NodeMaintenance is a signal for as long as it exists.
watch:
  resources: [nodemaintenances.nodemaintenance.medik8s.io]
  maintenance: {field: spec.nodeName}
trigger: {delete: true, maintenance: ["*"]}
finalizer: sexton.dev/maintenance
maintenance:
  nameField: spec.nodeName
  state: auto
