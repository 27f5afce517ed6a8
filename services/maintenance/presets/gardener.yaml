# Gardener marks a Node whose machine is going away for good.
watch:
  resources: [nodes]
  maintenance: {condition: Terminating}
trigger: {maintenance: ["True"]}
budget: {tasks: 5, per: 1h}
maintenance:
  state: termination
  undo: false
