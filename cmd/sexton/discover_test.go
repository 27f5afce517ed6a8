package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/sexton-hq/sexton/internal/discover"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/manager"
)

const discovering = `version: 1
hubs: [{name: central, labels: {env: ops}}]
discover:
  rules: true
  hubs:
    namespace: hubs
    plugins:
      - command: aws-iam-authenticator
        args: [token, -i, "*"]
        env: {AWS_REGION: "*", AWS_STS_REGIONAL_ENDPOINTS: regional}
        servers: ["https://*.*.eu-west-1.eks.amazonaws.com"]
  credentials:
    - {name: cmdb, urls: ["https://cmdb.example.com/hooks"], webhook: {secretFile: cmdb.secret}}
    - {name: fixed, webhook: {urlFile: hook.url, secretFile: hook.secret}}
    - {name: cloud, decommission: {cloud: prod, cloudsFile: clouds.yaml}}
    - {name: flux, urls: ["http://*.flux.example.com:8080"]}
`

func asJSON(t *testing.T, spec string) string {
	t.Helper()
	encoded, err := yaml.YAMLToJSON([]byte(spec))
	if err != nil {
		t.Fatal(err)
	}
	return string(encoded)
}

// object returns a CleanupRule. With two specs, the first is its last good version.
func object(t *testing.T, name string, age int, specs ...string) discover.Rule {
	r := discover.Rule{
		Name: name, UID: name, Generation: int64(len(specs)), Accepted: true,
		CreatedAt: time.Unix(int64(1000-age), 0), Spec: asJSON(t, specs[len(specs)-1]),
	}
	if len(specs) > 1 {
		r.Status.InForce = &manager.RuleVersion{Generation: 1, Spec: asJSON(t, specs[0])}
	}
	return r
}

func resolve(t *testing.T, file string, found discover.Objects) manager.Spec {
	t.Helper()
	c, err := parse(file)
	if err != nil {
		t.Fatal(err)
	}
	return discover.Resolve(c, found)
}

func kubeconfig(cluster, user string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}],
clusters: [{name: c, cluster: {%s}}], users: [{name: u, user: {%s}}]}`, cluster, user)
}

const eks = "server: https://A1B2.gr7.eu-west-1.eks.amazonaws.com"

func secret(name string, labels ...string) discover.Secret {
	s := discover.Secret{Name: "hubs/" + name, Labels: map[string]string{discover.HubLabel: name}, Kubeconfig: kubeconfig(eks, "token: t")}
	for pair := range slices.Chunk(labels, 2) {
		s.Labels[pair[0]] = pair[1]
	}
	return s
}

const (
	watchTenants = "watch: {resources: [tenants.example.com]}"
	collect      = watchTenants + `, gc: {targets: [{resource: configmaps, namespace: "${owner.name}"}]}`
)

func TestACleanupRuleReachesNothingThatTheFileDoesNotOffer(t *testing.T) {
	const (
		notOffered, onlyTheFile = "is not among the urls", "only the configuration file may set this"
		noSecrets               = "may read of a Secret only"
	)
	hook := func(keys string) string { return watchTenants + ", credentials: cmdb, webhook: {" + keys + "}" }
	secrets := func(where string) string {
		return watchTenants + `, gc: {targets: [{resource: /v1/secrets, namespace: "${owner.name}", where: '` + where + `'}]}`
	}
	for spec, says := range map[string]string{
		hook("url: 'https://cmdb.example.com/hooks/a?b=c'"):                  "",
		hook("url: https://CMDB.example.com:443/hooks"):                      "",
		hook("url: https://cmdb.example.com/hooks-of-others"):                notOffered,
		hook("url: https://cmdb.example.com/hooks/../admin"):                 notOffered,
		hook("url: https://cmdb.example.com/hooks/%2e%2e/admin"):             notOffered,
		hook("url: https://cmdb.example.com/hooks/%252e%252e/admin"):         notOffered,
		hook("url: https://cmdb.example.com@example.org/hooks"):              notOffered,
		hook("url: https://cmdb.example.com.example.org/hooks"):              notOffered,
		hook("url: http://cmdb.example.com/hooks"):                           notOffered,
		hook("url: https://cmdb.example.com:8443/hooks"):                     notOffered,
		hook("urlFile: sexton.yaml"):                                         onlyTheFile,
		hook("url: https://cmdb.example.com/hooks, caFile: ca"):              onlyTheFile,
		watchTenants + ", webhook: {url: https://cmdb.example.com/hooks}":    "may call only what the configuration file offers",
		watchTenants + ", credentials: fixed, webhook: {}":                   "",
		watchTenants + ", credentials: fixed, webhook: {url: https://a.org}": notOffered,
		watchTenants + ", credentials: cmbd, webhook: {}":                    `did you mean "cmdb"`,

		"preset: hypervisor":                                                 "must name credentials with a decommission section",
		"preset: hypervisor, credentials: cmdb":                              "must name credentials with a decommission section",
		"preset: hypervisor, credentials: cloud":                             "",
		"preset: hypervisor, credentials: cloud, decommission: {cloud: lab}": onlyTheFile,
		"preset: hypervisor, credentials: cloud, decommission: {region: b}":  onlyTheFile,

		`preset: flux-metrics, credentials: flux, metrics: {proxy: {a: "http://${hub}.flux.example.com:8080/m"}}`: "",
		`preset: flux-metrics, credentials: flux, metrics: {proxy: {a: "http://a.flux.${hub}.com:8080/m"}}`:       notOffered,
		`preset: flux-metrics, credentials: flux, metrics: {pushgateways: ["http://gateway:9091"]}`:               notOffered,

		secrets(`object.metadata.labels.a == "b" && object.type == "Opaque"`):                                    "",
		secrets(`object.metadata.annotations["example.com/a"] == "b"`):                                           "",
		secrets(`object.data.token == "guess"`):                                                                  noSecrets,
		secrets(`[object].all(o, has(o.data))`):                                                                  noSecrets,
		secrets(`object.metadata.annotations.all(key, key != "")`):                                               noSecrets,
		secrets(`object.metadata.annotations["kubectl.kubernetes.io/last-applied-configuration"] > ""`):          noSecrets,
		`watch: {resources: [secrets], where: 'has(object.data.a)'}, release: {self: true, finalizers: [a.b/c]}`: noSecrets,
		`preset: gardener, maintenance: {resource: secrets, field: stringData.a}`:                                noSecrets,
	} {
		verdict := resolve(t, discovering, discover.Objects{Rules: []discover.Rule{object(t, "r", 0, "{"+spec+"}")}}).Objects[0]
		if !strings.Contains(verdict.Problem, says) || (says == "") != (verdict.InForce.Spec != "") {
			t.Errorf("%s\nwant %q, got %+v", spec, says, verdict)
		}
	}
}

func TestADiscoveredKubeconfigIsConfined(t *testing.T) {
	plugin := func(keys string) string {
		return "exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: aws-iam-authenticator, " + keys + "}"
	}
	good := plugin("args: [token, -i, prod-1], env: [{name: AWS_REGION, value: eu-west-1}]")
	for _, c := range []struct{ kubeconfig, says string }{
		{kubeconfig(eks, "token: s3cret"), ""},
		{"\ufeff" + strings.ReplaceAll(kubeconfig(eks, "token: s3cret"), "\n", "\r\n"), ""},
		{strings.Replace(kubeconfig(eks, "token: s3cret"), "current-context: c, ", "", 1), ""},
		{kubeconfig(eks, good), ""},
		{"token: s3cret: [", "holds no kubeconfig"},
		{kubeconfig("", "token: s3cret"), "no current context with a server"},
		{kubeconfig(eks+", certificate-authority: ca.crt", ""), "names a file"},
		{kubeconfig(eks, "client-key: key"), "names a file"},
		{kubeconfig(eks, "client-certificate: crt"), "names a file"},
		{kubeconfig(eks, "tokenFile: token"), "names a file"},
		{kubeconfig(eks, "auth-provider: {name: oidc}"), "auth-provider"},
		{kubeconfig(eks, strings.Replace(good, "aws-iam", "./aws-iam", 1)), "does not define"},
		{kubeconfig(eks, plugin("args: [token, -i, prod, --role, admin]")), "other arguments"},
		{kubeconfig(eks, plugin("args: [token, -i, 'file://token']")), "other arguments"},
		{kubeconfig(eks, plugin(`args: [token, -i, "a\nb"]`)), "other arguments"},
		{kubeconfig(eks, plugin("args: [token, -i, a], env: [{name: LD_PRELOAD, value: a}]")), "another environment"},
		{kubeconfig(eks, plugin("args: [token, -i, a], env: [{name: AWS_STS_REGIONAL_ENDPOINTS, value: a}]")), "another environment"},
		{kubeconfig("server: https://a.b.eu-west-1.eks.amazonaws.com.example.org", good), "does not list for it"},
		{kubeconfig(strings.Replace(eks, "https", "http", 1), good), "does not list for it"},
		{kubeconfig(eks+", proxy-url: http://example.org", good), "may not set proxy-url"},
		{kubeconfig(eks+", insecure-skip-tls-verify: true", good), "may not set proxy-url"},
	} {
		s := secret("eu")
		s.Kubeconfig = c.kubeconfig
		settings := *hub.Named(resolve(t, discovering, discover.Objects{Secrets: []discover.Secret{s}}).Hubs, "eu")
		_, err := hub.Open(settings)
		if said := fmt.Sprint(err); (err == nil) != (c.says == "") || !strings.Contains(said, c.says) || strings.Contains(said, "s3cret") {
			t.Errorf("%s\nwant %q, got %v", c.kubeconfig, c.says, err)
		}
	}
}

func TestADiscoveredHubGetsOnlyTheRulesThatNameOrSelectIt(t *testing.T) {
	file := discovering + fmt.Sprintf(`rules:
  - {name: plain, %[1]s}
  - {name: named, hubs: [us, later], %[1]s}
  - {name: both, hubs: [us], hubSelector: "env in (ops, prod)", %[1]s}
`, collect)
	twin := secret("eu")
	twin.Name, twin.CreatedAt = "hubs/a-newer-one", time.Now()
	spec := resolve(t, file, discover.Objects{Secrets: []discover.Secret{twin, secret("eu", "env", "prod"), secret("us"), secret("Bad_Name")}})
	for name, want := range map[string]string{"central": "[plain both]", "eu": "[both]", "us": "[named both]"} {
		if got := fmt.Sprint(spec.Rules.On(name).Names()); got != want {
			t.Errorf("hub %s has the rules %s, want %s", name, got, want)
		}
	}
	if unused := fmt.Sprint(spec.Unused); len(spec.Hubs) != 3 || !strings.Contains(unused, "the older Secret hubs/eu") ||
		!strings.Contains(unused, "must be the hub's name") {
		t.Errorf("the hubs are %v, and unused are %s", spec.HubNames(), unused)
	}

	shared := watchTenants + `, gc: {targets: [{resource: configmaps, hub: central, namespace: "${owner.name}"}]}`
	if _, err := parse(discovering + "rules: [{name: a, hubSelector: env=none, " + shared + "}]"); err == nil ||
		!strings.Contains(err.Error(), "would share these dependents") {
		t.Errorf("a selector that matches no hub yet does not count as several: %v", err)
	}
}

func TestWhatIsInForceComesBeforeWhatIsNew(t *testing.T) {
	spec := func(keys string) string { return "{" + collect + ", " + keys + "}" }
	a, b := spec("finalizer: sexton.dev/a"), spec("finalizer: sexton.dev/b")
	prod, eu := spec("finalizer: sexton.dev/a, hubSelector: env=prod"), spec("finalizer: sexton.dev/a, hubSelector: region=eu")
	unaccepted := object(t, "x", 0, a)
	unaccepted.Accepted = false
	for name, c := range map[string]struct {
		rules []discover.Rule
		// want has each rule's generation in force, and its reason.
		want, stopped string
	}{
		"an edit of an older rule takes no finalizer": {rules: []discover.Rule{object(t, "x", 9, a, b), object(t, "w", 0, b, b)}, want: "w2 x1Invalid"},
		"two rules swap theirs":                       {rules: []discover.Rule{object(t, "x", 9, a, b), object(t, "w", 0, b, a)}, want: "w2 x2"},
		"the older of two new ones wins":              {rules: []discover.Rule{object(t, "x", 0, a), object(t, "w", 9, a)}, want: "w1 x0Invalid"},
		"a follower is older than its first": {
			rules: []discover.Rule{object(t, "x", 9, spec("after: [w]")), object(t, "w", 1, a), object(t, "z", 0, a)}, want: "w1 x1 z0Invalid",
		},
		"an edit makes a cycle": {
			rules: []discover.Rule{object(t, "x", 0, spec("after: [w]"), spec("after: [w]")), object(t, "w", 9, a, spec("after: [x]"))},
			want:  "w1Invalid x2",
		},
		"an object could still vanish":       {rules: []discover.Rule{unaccepted}, want: "x0Starting"},
		"a new rule overlaps on a hub":       {rules: []discover.Rule{object(t, "x", 0, prod, prod), object(t, "w", 9, eu)}, want: "w0Invalid x2"},
		"a hub brings two rules together":    {rules: []discover.Rule{object(t, "x", 0, prod, prod), object(t, "w", 9, eu, eu)}, want: "w2 x2", stopped: "both"},
		"a spec is too large":                {rules: []discover.Rule{object(t, "x", 0, a, spec("after: ["+strings.Repeat("a", 70_000)+"]"))}, want: "x1Invalid"},
		"a null removes a key of the preset": {rules: []discover.Rule{object(t, "x", 0, "{preset: ocm, finalizer: null}")}, want: "x1"},
	} {
		secrets := []discover.Secret{secret("both", "env", "prod", "region", "eu"), secret("one", "env", "prod")}
		resolved := resolve(t, discovering, discover.Objects{Rules: c.rules, Secrets: secrets})
		var got []string
		for _, verdict := range resolved.Objects {
			got = append(got, fmt.Sprint(verdict.Name, verdict.InForce.Generation)+verdict.Reason)
			if inForce := resolved.Rules.Get(verdict.Name) != nil; inForce != (verdict.InForce.Generation > 0) {
				t.Errorf("%s: the rules are %v, but the verdict is %+v", name, resolved.Rules.Names(), verdict)
			}
		}
		stopped := hub.Names(slices.DeleteFunc(resolved.Hubs, func(h hub.Settings) bool { return h.Refused == "" }))
		if strings.Join(got, " ") != c.want || strings.Join(stopped, " ") != c.stopped {
			t.Errorf("%s: got %v with the hubs %v stopped, want %s", name, got, stopped, c.want)
		}
	}
}

func TestMistakesUnderDiscoverAreNamed(t *testing.T) {
	for keys, says := range map[string]string{
		"hubs: {}":      "discover.hubs.namespace: is missing",
		"rule: true":    `did you mean "rules"`,
		"hub: defaults": `did you mean "default"`,
		"rules: false":  "there are no rules",
		"credentials: [{name: a, urls: ['https://*.com']}]":                    "which anyone could register",
		"credentials: [{name: a, webhook: {secretfile: a}}]":                   `did you mean "secretFile"`,
		"credentials: [{name: a}, {name: a}]":                                  "two credentials",
		"hubs: {namespace: a, plugins: [{command: a}]}":                        "servers: is missing",
		"hubs: {namespace: a, plugins: [{command: a, servers: ['http://a']}]}": "must start with https://",
	} {
		if _, err := parse("version: 1\ndiscover: {" + keys + "}"); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%s: want %q, got %v", keys, says, err)
		}
	}
}
