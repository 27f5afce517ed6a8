package recipes

import (
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/test/lab"
)

var dnsEndpoint = lab.Kind{Group: "externaldns.k8s.io", Version: "v1alpha1", Plural: "dnsendpoints", Kind: "DNSEndpoint", Namespaced: true}

func testDNSRecords(_ *testing.T, h *lab.Hub, r recipe) {
	// Kubernetes takes a type under k8s.io only with this annotation.
	standIn := dnsEndpoint.StandIn()
	standIn.Annotations = map[string]string{"api-approved.kubernetes.io": "unapproved, a stand-in for tests"}
	h.Install(standIn)

	forTenants := lab.Label("example.com/made-for", "tenant")
	names := func(names ...string) string {
		return "spec: {endpoints: [{dnsName: '" + strings.Join(names, "'}, {dnsName: '") + "'}]}"
	}
	tenants := []lab.Object{
		h.Create(lab.Tenant, "shop", "spec: {domain: Shop.example.com}"),
		h.Create(lab.Tenant, "blog", "spec: {domain: blog.example.com}"),
		h.Create(lab.Tenant, "squatter", "spec: {domain: example.com}"),
		h.Create(lab.Tenant, "without-domain"),
	}
	heir := h.Create(lab.Tenant, "blog-2", "spec: {domain: blog.example.com}")
	shop := h.Create(dnsEndpoint, "dns/shop", forTenants, names("shop.example.com", "*.shop.example.com"))
	shared := h.Create(dnsEndpoint, "dns/blog", forTenants, names("blog.example.com"))
	kept := []lab.Object{
		h.Create(dnsEndpoint, "dns/company", names("example.com")),
		h.Create(dnsEndpoint, "team/copy", forTenants, names("shop.example.com")),
		h.Create(dnsEndpoint, "dns/mixed", forTenants, names("shop.example.com", "mail.example.com")),
		h.Create(dnsEndpoint, "dns/subdomain", forTenants, names("eu.shop.example.com")),
		h.Create(dnsEndpoint, "dns/unnamed", forTenants, names("")),
		h.Create(dnsEndpoint, "dns/empty", forTenants),
	}
	r.run(h)

	for _, tenant := range tenants {
		tenant.WaitFinalizer("sexton.dev/dns-records")
	}
	deleteAll(tenants...)
	for _, tenant := range tenants {
		tenant.WaitGone()
	}
	lab.Gone(shop)
	lab.Untouched(shared)

	heir.WaitFinalizer("sexton.dev/dns-records")
	heir.Delete()
	heir.WaitGone()
	lab.Gone(shared)
	lab.Untouched(kept...)
}
