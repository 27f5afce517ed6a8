# When a Tenant is deleted, has your backup service confirm a backup, and only then deletes the Tenant's Namespaces.
version: 1
rules:
  - name: backup
    # Adapt: your type. Give both rules the same watch, or a Tenant that only "wipe" matches gets no backup.
    watch: {resources: [tenants.example.com]}
    finalizer: sexton.dev/backup
    webhook:
      url: https://backup.example.com/hooks/sexton # Adapt: it answers 202 while it works, and 200 once the backup is whole.
      secretFile: /etc/sexton/backup.secret # Adapt: a key in base64, with which Sexton signs each call.
  - name: wipe
    watch: {resources: [tenants.example.com]}
    finalizer: sexton.dev/wipe
    after: [backup]
    gc:
      targets:
        - resource: namespaces
          matchLabels: {example.com/tenant: "${owner.name}"} # Adapt: what marks a Namespace as this Tenant's.
