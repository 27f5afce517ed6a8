# Frees the deleted Applications of a cluster whose Secret was removed from Argo CD.
version: 1
visibleSecretKeys: [name, server]
rules:
  - name: argo-cd
    watch:
      resources: [secrets]
      selector: argocd.argoproj.io/secret-type=cluster
      # Adapt: Argo CD's namespace. Argo CD still reaches its own cluster without a Secret.
      where: >-
        object.metadata.namespace == "argocd" &&
        !string(base64.decode(object.?data.?server.orValue(""))).startsWith("https://kubernetes.default.svc")
      # Each field checks the label again, or a repository's Secret of the same name would pass for the cluster.
      fields:
        name: >-
          object.metadata.?labels[?"argocd.argoproj.io/secret-type"].orValue("") != "cluster" ? "" :
          string(base64.decode(object.?data.?name.orValue("")))
        # The added space marks the end, so that only a trailing slash is cut.
        server: >-
          object.metadata.?labels[?"argocd.argoproj.io/secret-type"].orValue("") != "cluster" ? "" :
          (string(base64.decode(object.?data.?server.orValue(""))) + " ").replace("/ ", "").trim()
    release:
      targets:
        - resource: applications.argoproj.io
          namespace: "*"
          # The Application belongs to this Argo CD, deploys to another cluster than Argo CD's own, and names this one.
          where: >-
            (object.metadata.namespace == owner.namespace ||
             object.?status.?controllerNamespace.orValue("") == owner.namespace) &&
            object.spec.destination.?name.orValue("") != "in-cluster" &&
            !object.spec.destination.?server.orValue("").startsWith("https://kubernetes.default.svc") &&
            (object.spec.destination.?name.orValue("") == owner.fields.name ||
             object.spec.destination.?server.orValue("") == owner.fields.server ||
             object.spec.destination.?server.orValue("") == owner.fields.server + "/")
      finalizers:
        - resources-finalizer.argocd.argoproj.io
        - resources-finalizer.argocd.argoproj.io/background
        - resources-finalizer.argocd.argoproj.io/foreground
        - pre-delete-finalizer.argocd.argoproj.io
        - pre-delete-finalizer.argocd.argoproj.io/cleanup
        - post-delete-finalizer.argocd.argoproj.io
        - post-delete-finalizer.argocd.argoproj.io/cleanup
      forceAfter: 10m # Adapt: longer than it takes you to register a cluster again.
