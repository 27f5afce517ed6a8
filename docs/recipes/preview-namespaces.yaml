# Deletes the Namespace of a preview deployment after three days, or when its own annotation says.
version: 1
rules:
  - name: preview-namespaces
    watch:
      resources: [namespaces]
      selector: env=preview # Adapt: a label that your pipeline gives to previews, and to nothing else.
    budget: {tasks: 25, per: 10m} # Adapt: more previews than ever expire together.
    expire:
      after: 3d
      notice: 12h
      annotations: true # Obey sexton.dev/ttl and sexton.dev/expires.
      kubeJanitor: true # Obey janitor/ttl and janitor/expires. Leave this out if you never ran kube-janitor.
