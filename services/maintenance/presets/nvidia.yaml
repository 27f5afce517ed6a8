# A NodeMaintenance is a signal from when the operator starts on it until it is deleted. A driver
# upgrade creates one for every node at once, and all but a few are only queued.
watch:
  resources: [nodemaintenances.maintenance.nvidia.com]
  where: >-
    object.?status.?conditions.orValue([]).exists(c,
    c.type == "Ready" && !(c.?reason.orValue("") in ["", "Pending"]))
  maintenance: {field: spec.nodeName}
trigger: {delete: true, maintenance: ["*"]}
finalizer: sexton.dev/maintenance
maintenance:
  nameField: spec.nodeName
  state: auto
