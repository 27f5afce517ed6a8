# Takes the place of the offboarding in openstack-hypervisor-operator.
watch:
  resources: [hypervisors.kvm.cloud.sap]
  where: has(object.spec) && has(object.spec.lifecycleEnabled) && object.spec.lifecycleEnabled
  maintenance: {field: spec.maintenance}
trigger: {delete: true, maintenance: [termination]}
finalizer: cobaltcore.cloud.sap/decommission-hypervisor
budget: {tasks: 5, per: 1h}
# A drain is slow.
stuckAfter: 24h
decommission:
  condition: Offboarded
  agentCondition: AgentPodsEvicted
