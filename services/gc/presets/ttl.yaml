# Deletes objects by their sexton.dev/ttl or sexton.dev/expires. The rule must add watch.resources.
expire:
  annotations: true
