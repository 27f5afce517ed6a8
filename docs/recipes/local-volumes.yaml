# Deletes the claims and the local volumes of a Node that was deleted and has not come back.
version: 1
rules:
  - name: local-volumes
    watch:
      resources: [nodes]
      fields:
        # A volume names its Node by this label, which can differ from the Node's name.
        hostname: object.metadata.?labels[?"kubernetes.io/hostname"].orValue(object.metadata.name)
    delay: 1h # Adapt: longer than any repair after which a machine comes back with its disks.
    budget: {tasks: 3, per: 1h} # Adapt: when more Nodes than this lose their volumes, a person must approve.
    gc:
      targets:
        - resource: persistentvolumeclaims
          namespace: "*"
          # Adapt: list only classes whose data is on the Node, because claims of network volumes have this annotation too.
          # A claim with neither a class nor a volume holds no data.
          where: >-
            (object.metadata.?annotations[?"volume.kubernetes.io/selected-node"].orValue("") == owner.name ||
             object.metadata.?annotations[?"volume.kubernetes.io/selected-node"].orValue("") == owner.fields.hostname) &&
            (object.spec.?storageClassName.orValue("") in ["local-path", "local-storage"] ||
             !has(object.spec.storageClassName) && !has(object.spec.volumeName))
        - resource: persistentvolumes
          # Adapt: the same classes. The volume is a path on a Node, is not retained for a claim, and allows this Node alone.
          where: >-
            object.spec.?storageClassName.orValue("") in ["local-path", "local-storage", ""] &&
            (has(object.spec.local) || has(object.spec.hostPath)) &&
            (object.spec.persistentVolumeReclaimPolicy == "Delete" || !has(object.spec.claimRef)) &&
            size(object.spec.?nodeAffinity.?required.?nodeSelectorTerms.orValue([])) == 1 &&
            object.spec.nodeAffinity.required.nodeSelectorTerms.exists(term, term.?matchExpressions.orValue([]).exists(e,
              e.key == "kubernetes.io/hostname" && e.operator == "In" && size(e.values) == 1 && owner.fields.hostname in e.values))
