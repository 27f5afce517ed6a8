# SAP's maintenance-controller sums up a Node's profiles in this label.
watch:
  resources: [nodes]
  maintenance: {label: cloud.sap/maintenance-state}
trigger: {maintenance: [in-maintenance]}
maintenance:
  state: auto
