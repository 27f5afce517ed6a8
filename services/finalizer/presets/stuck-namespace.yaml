# Releases the contents of terminating Namespaces. The rule must add release.finalizers.
watch:
  resources: [namespaces]
release:
  apiGroups: ["*"]
