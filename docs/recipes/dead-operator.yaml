# Takes the finalizer of an operator that is gone for good off each of its objects that someone deletes.
version: 1
rules:
  - name: dead-operator
    watch:
      resources: [manifestworks.work.open-cluster-management.io] # Adapt: the operator's types.
      # Adapt: only the objects that no living operator serves. Leave this out if the operator is gone everywhere.
      where: object.metadata.namespace in ["edge-2"]
    release:
      self: true
      finalizers: [cluster.open-cluster-management.io/manifest-work-cleanup] # Adapt: "sexton why" names them.
      forceAfter: 5m
