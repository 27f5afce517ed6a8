# Deletes the DNSEndpoints of a deleted Tenant's domain. ExternalDNS then removes the records.
version: 1
rules:
  - name: dns-records
    watch:
      resources: [tenants.example.com] # Adapt: your type, and where its spec has the domain.
      fields:
        domain: object.?spec.?domain.orValue("").lowerAscii()
    finalizer: sexton.dev/dns-records
    gc:
      targets:
        - resource: dnsendpoints.externaldns.k8s.io
          # Adapt: a namespace and a label that only the Tenants' records have, and that a Tenant's author cannot set.
          namespace: dns
          matchLabels: {example.com/made-for: tenant}
          # It holds the domain, and no other name but the domain's wildcard.
          where: >-
            object.?spec.?endpoints.orValue([]).exists(e, e.?dnsName.orValue("") == owner.fields.domain) &&
            object.spec.endpoints.all(e, e.?dnsName.orValue("") in [owner.fields.domain, "*." + owner.fields.domain])
