package metrics

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"

	"github.com/sexton-hq/sexton/test/lab"
)

var (
	cluster *lab.Cluster
	// otherApp shares its kind's name with lab.App.
	otherApp = lab.Kind{Group: "example.org", Version: "v1", Plural: "apps", Kind: "App", Namespaced: true}

	clusterStore   = lab.Kind{Group: "external-secrets.io", Version: "v1", Plural: "clustersecretstores", Kind: "ClusterSecretStore"}
	externalSecret = lab.Kind{Group: "external-secrets.io", Version: "v1", Plural: "externalsecrets", Kind: "ExternalSecret", Namespaced: true}
)

func TestMain(m *testing.M) {
	lab.Main(m, &cluster, lab.Terraform, lab.Tenant, lab.App, otherApp, clusterStore, externalSecret)
}

const proxyPath = "/proxy/tofu/metrics"

// terraformRule is the preset with one watched type, so that no test waits for the others.
func terraformRule(metrics string, more ...string) string {
	return fmt.Sprintf("rules: [{preset: flux-metrics, watch: {resources: [%s]}, metrics: {%s}, %s}]", lab.Terraform, metrics, strings.Join(more, ", "))
}

func proxyOf(c *lab.LeakyController) string { return fmt.Sprintf("proxy: {tofu: %q}", c.URL) }

func scrape(t *testing.T, s *lab.Sexton) string {
	t.Helper()
	status, body := s.Fetch(proxyPath)
	if status != http.StatusOK {
		t.Fatalf("the proxy answered %d: %s", status, body)
	}
	return body
}

func waitDropped(t *testing.T, s *lab.Sexton, object lab.Object) (body string) {
	t.Helper()
	lab.Eventually(t, "the series of "+object.String()+" to go", func() bool {
		body = scrape(t, s)
		return len(lab.SeriesOf(body, object)) == 0
	})
	return body
}

func expectPassed(t *testing.T, body string, objects ...lab.Object) {
	t.Helper()
	for _, object := range objects {
		if got := len(lab.SeriesOf(body, object)); got != lab.SeriesPerObject {
			t.Fatalf("%s has %d series, not %d", object, got, lab.SeriesPerObject)
		}
	}
}

func TestOnlyTheSeriesOfObjectsThatAreGoneAreDropped(t *testing.T) {
	h, controller := cluster.Use(t), lab.StartLeakyController(t)
	live, doomed, reborn := h.Create(lab.Terraform, "a/live"), h.Create(lab.Terraform, "a/doomed"), h.Create(lab.Terraform, "a/reborn")
	terminating, namesake := h.Create(lab.Terraform, "a/terminating", lab.Held), h.Create(lab.Terraform, "b/doomed")
	leaked, unwatched := h.Object(lab.Terraform, "a/leaked"), h.Object(lab.App, "a/doomed")
	notInstalled := h.Object(lab.Kind{Kind: "HelmRelease"}, "a/doomed")
	controller.Reconcile(live, doomed, reborn, terminating, namesake, leaked, unwatched, notInstalled)
	s := h.Run("rules: [{preset: flux-metrics, metrics: {" + proxyOf(controller) + "}}]")

	expectPassed(t, waitDropped(t, s, leaked), live, doomed, reborn)
	terminating.Delete()
	reborn.Delete()
	waitDropped(t, s, reborn)
	h.Create(lab.Terraform, "a/reborn")
	doomed.Delete()
	expectPassed(t, waitDropped(t, s, doomed), live, reborn, terminating, namesake, unwatched, notInstalled)

	if _, own := s.Fetch("/metrics"); !strings.Contains(own, `sexton_proxy_deleted_objects{proxy="tofu"} 2`) {
		t.Errorf("two deleted objects are not reported in:\n%s", own)
	}
	if tasks := s.Tasks(""); len(tasks) > 0 {
		t.Errorf("a rule with only a proxy has %d tasks", len(tasks))
	}
}

// fetch returns a body as it was sent, and the header.
func fetch(t *testing.T, url, accept, encoding string) ([]byte, http.Header) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	lab.Check(t, err)
	request.Header = http.Header{"Accept": {accept}, "Accept-Encoding": {encoding}}
	response, err := http.DefaultClient.Do(request)
	lab.Check(t, err)
	defer response.Body.Close()
	var body io.Reader = response.Body
	if zipped := response.Header.Get("Content-Encoding") == "gzip"; zipped != (encoding == "gzip") {
		t.Fatalf("asked for the encoding %q, and got %v", encoding, response.Header)
	} else if zipped {
		body, err = gzip.NewReader(body)
		lab.Check(t, err)
	}
	content, err := io.ReadAll(body)
	lab.Check(t, err)
	return content, response.Header
}

func TestEachFormatPassesAsIfTheObjectHadNeverBeenExported(t *testing.T) {
	h, leaky, clean := cluster.Use(t), lab.StartLeakyController(t), lab.StartLeakyController(t)
	live, gone := h.Create(lab.Terraform, "a/live"), h.Object(lab.Terraform, "a/gone")
	leaky.Reconcile(live, gone)
	clean.Reconcile(live)
	other := prometheus.NewHistogram(prometheus.HistogramOpts{
		Name: "other_seconds", Help: "Line one,\nline \\ two.", Buckets: []float64{1, 2}, NativeHistogramBucketFactor: 1.1,
		ConstLabels: prometheus.Labels{"kind": "Terraform", "namespace": "a", "name": "gone-too", "note": "a \"b\", {c}\n"},
	})
	other.(prometheus.ExemplarObserver).ObserveWithExemplar(1.5, prometheus.Labels{"trace": "t1"})
	leaky.Registry.MustRegister(other)
	clean.Registry.MustRegister(other)
	s := h.Run(terraformRule(proxyOf(leaky)))
	waitDropped(t, s, gone)

	for _, kind := range []expfmt.FormatType{expfmt.TypeTextPlain, expfmt.TypeOpenMetrics, expfmt.TypeProtoDelim} {
		for _, encoding := range []string{"identity", "gzip", "gzip;q=0"} {
			accept := string(expfmt.NewFormat(kind))
			got, header := fetch(t, s.URL+proxyPath, accept, encoding)
			want, wantHeader := fetch(t, clean.URL, accept, "identity")
			if header.Get("Content-Type") != wantHeader.Get("Content-Type") || expfmt.ResponseFormat(header).FormatType() != kind {
				t.Errorf("asked for %s, and got %s", accept, header.Get("Content-Type"))
			}
			if kind == expfmt.TypeProtoDelim {
				got, want = decoded(t, got), decoded(t, want)
			}
			if !bytes.Equal(got, want) {
				t.Errorf("%s, %s: got\n%s\nwant\n%s", accept, encoding, got, want)
			}
		}
	}
}

// decoded prints protobuf, less the time at which each series was made.
func decoded(t *testing.T, body []byte) (printed []byte) {
	t.Helper()
	for decoder := expfmt.NewDecoder(bytes.NewReader(body), expfmt.NewFormat(expfmt.TypeProtoDelim)); ; {
		var family dto.MetricFamily
		err := decoder.Decode(&family)
		if errors.Is(err, io.EOF) {
			return printed
		}
		lab.Check(t, err)
		for _, metric := range family.GetMetric() {
			if metric.Histogram != nil {
				metric.Histogram.CreatedTimestamp = nil
			}
		}
		printed = fmt.Appendln(printed, &family)
	}
}

func TestNothingIsDroppedWhileUnsure(t *testing.T) {
	h, controller := cluster.Use(t), lab.StartLeakyController(t)
	live, leaked := h.Create(lab.Terraform, "a/live"), h.Object(lab.Terraform, "a/leaked")
	controller.Reconcile(live, leaked)
	s := h.Prepare(terraformRule(proxyOf(controller) + ", timeout: 4s"))
	h.Grant(lab.Roles(t, "--config", s.ConfigFile)...)

	t.Log("before the first list")
	listing, release := h.Gateway.Hold(lab.Match(http.MethodGet, "/terraforms"))
	s.Launch()
	listing()
	lab.Eventually(t, "the proxy to answer", func() bool { status, _ := s.Fetch(proxyPath); return status == http.StatusOK })
	expectPassed(t, scrape(t, s), live, leaked)
	release()
	waitDropped(t, s, leaked)

	t.Log("while the hub is silent, with the watch still open")
	_, release = h.Gateway.Hold(func(lab.Request) bool { return true })
	expectPassed(t, scrape(t, s), live, leaked)
	release()
	waitDropped(t, s, leaked)

	t.Log("while only the watch fails")
	h.Gateway.Fail(http.StatusServiceUnavailable, lab.Match("WATCH", "/terraforms"))
	h.Gateway.Cut()
	lab.Eventually(t, "the series to be back", func() bool { return len(lab.SeriesOf(scrape(t, s), leaked)) > 0 })
	expectPassed(t, scrape(t, s), live, leaked)
	live.Delete()
	h.Gateway.Intercept(nil)
	waitDropped(t, s, live)

	t.Log("on what seems another cluster")
	h.Gateway.Intercept(func(w http.ResponseWriter, r lab.Request, forward func()) {
		if !r.Is(http.MethodGet, "/namespaces/kube-system") {
			forward()
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": {"name": "kube-system", "uid": "another"}}`)
	})
	expectPassed(t, scrape(t, s), live, leaked)
	if _, own := s.Fetch("/metrics"); strings.Contains(own, `result="unsure"} 0`) {
		t.Errorf("no scrape is reported as unsure")
	}
}

// mute is a watch that is open and reports nothing.
func mute(t *testing.T) lab.Interceptor {
	return func(w http.ResponseWriter, r lab.Request, forward func()) {
		if !r.Is("WATCH", "/terraforms") {
			forward()
			return
		}
		w.Header().Set("Content-Type", "application/json")
		lab.Check(t, http.NewResponseController(w).Flush())
		<-t.Context().Done()
	}
}

func TestObjectsThatTheWatchHasNotReportedYetPass(t *testing.T) {
	h, controller := cluster.Use(t), lab.StartLeakyController(t)
	h.Gateway.Intercept(mute(t))
	s := h.Run(terraformRule(proxyOf(controller)))
	// A few are confirmed one by one, and many by a list.
	for _, count := range []int{1, 30} {
		fresh := h.CreateMany(lab.Terraform, count, func(int) (string, []string) { return "a/" + lab.Name("fresh"), nil })
		leaked := h.Object(lab.Terraform, "a/"+lab.Name("leaked"))
		controller.Reconcile(append(fresh, leaked)...)
		expectPassed(t, waitDropped(t, s, leaked), fresh...)
	}
}

func TestADryRunDropsNothingAndSaysHowMuchItWould(t *testing.T) {
	h, controller := cluster.Use(t), lab.StartLeakyController(t)
	leaked := h.Object(lab.Terraform, "a/leaked")
	controller.Reconcile(leaked)
	s := h.Run(terraformRule(proxyOf(controller), "dryRun: true"))
	lab.Eventually(t, "the object to be reported", func() bool {
		expectPassed(t, scrape(t, s), leaked)
		_, own := s.Fetch("/metrics")
		return strings.Contains(own, `sexton_proxy_deleted_objects{proxy="tofu"} 1`)
	})
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func TestAUsersRuleCoversAnyKind(t *testing.T) {
	h := cluster.Use(t)
	h.Create(lab.Tenant, "acme")
	h.Create(lab.App, "a/first")
	h.Create(otherApp, "a/second")
	kept := []string{
		`size{type="Tenant",object="acme"} 1`, `size{type="App",ns="a",object="first"} 2`, `size{type="App",ns="a",object="second"} 3`,
		`size{type="App",object="no-namespace"} 4`, `size{type="App",ns="a"} 5`, `size{type="App",ns="a",object="no/name"} 6`, `size 7`,
		`age{type="Tenant",object="gone"} 8`,
	}
	dropped := []string{`size{type="Tenant",object="gone"} 9`, `size{type="App",ns="a",object="gone"} 10`}
	upstream := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, strings.Join(slices.Concat(dropped, kept), "\n"))
	})
	s := h.Run(fmt.Sprintf(`
rules:
  - name: sizes
    watch: {resources: [tenants.example.com, apps.example.com, apps.example.org], selector: tier=none}
    metrics:
      labels: {kind: type, namespace: ns, name: object}
      families: [size]
      proxy: {tofu: %q}
`, upstream))
	var body string
	lab.Eventually(t, "series to go", func() bool { body = scrape(t, s); return !strings.Contains(body, dropped[0]) })
	if want := strings.Join(kept, "\n") + "\n"; body != want {
		t.Errorf("got\n%swant\n%s", body, want)
	}
}

func TestOneEndpointIsFilteredForEachTypeByItsOwnFamilies(t *testing.T) {
	h := cluster.Use(t)
	vault := h.Create(clusterStore, "vault")
	h.Create(externalSecret, "eso/db")
	const exported = `# TYPE clustersecretstore_status_condition gauge
clustersecretstore_status_condition{condition="Ready",name="broken",namespace="",status="False"} 1
clustersecretstore_status_condition{condition="Ready",name="vault",namespace="",status="True"} 1
# TYPE externalsecret_status_condition gauge
externalsecret_status_condition{condition="Ready",name="db",namespace="eso",status="True"} 1
externalsecret_status_condition{condition="Ready",name="removed",namespace="eso",status="False"} 1
# TYPE pushsecret_status_condition gauge
pushsecret_status_condition{condition="Ready",name="not-installed",namespace="eso",status="True"} 1
`
	upstream := serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, exported) })
	s := h.Run(fmt.Sprintf(`
rules:
  - name: external-secrets
    watch: {resources: [%s, %s, pushsecrets.external-secrets.io]}
    metrics:
      labels: {namespace: namespace, name: name}
      familiesOf:
        %[1]s: [clustersecretstore_status_condition]
        %[2]s: [externalsecret_status_condition]
        pushsecrets.external-secrets.io: [pushsecret_status_condition]
      proxy: {tofu: %[3]q}
`, clusterStore, externalSecret, upstream))
	waitWithout := func(names ...string) {
		t.Helper()
		want := slices.DeleteFunc(slices.Collect(strings.Lines(exported)), func(line string) bool {
			return slices.ContainsFunc(names, func(name string) bool { return strings.Contains(line, name) })
		})
		lab.Eventually(t, fmt.Sprint("a scrape that lacks only ", names), func() bool { return scrape(t, s) == strings.Join(want, "") })
	}
	waitWithout("broken", "removed")
	vault.Delete()
	waitWithout("broken", "removed", "vault")
}

func TestAFailingUpstreamGives502WithItsCause(t *testing.T) {
	h := cluster.Use(t)
	elsewhere := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("a redirect was followed") })
	upstream := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "scraper" || password != "hunter2" {
			t.Errorf("the upstream was sent the user %q", user)
		}
		w.Header().Set("Content-Type", "text/plain")
		switch r.URL.Path {
		case "/error":
			w.WriteHeader(http.StatusInternalServerError)
		case "/redirect":
			http.Redirect(w, r, elsewhere, http.StatusFound)
		case "/slow":
			<-r.Context().Done()
		case "/large":
			w.Header().Set("Content-Encoding", "gzip")
			zipped := gzip.NewWriter(w)
			fmt.Fprint(zipped, strings.Repeat("up 1\n", 1<<20))
			zipped.Close()
		case "/cut":
			w.Header().Set("Content-Length", "100")
			fmt.Fprintln(w, "up 1")
		case "/hangup":
			panic(http.ErrAbortHandler)
		case "/garbage":
			fmt.Fprintln(w, "up 1\nPlease log in")
		case "/page":
			w.Header().Set("Content-Type", "text/html")
		case "/unfinished":
			w.Header().Set("Content-Type", expfmt.OpenMetricsType)
			fmt.Fprintln(w, "up 1")
		case "/protobuf":
			w.Header().Set("Content-Type", string(expfmt.NewFormat(expfmt.TypeProtoDelim)))
			fmt.Fprint(w, "\xff\xff\xff\xff\xff\x7f")
		}
	})
	causes := map[string]string{
		"error": "answered 500", "redirect": "answered 302", "slow": "deadline exceeded", "large": "larger than metrics.maxSize",
		"cut": "unexpected EOF", "hangup": "EOF", "garbage": "line 2 is not a sample", "page": `"text/html" is not`,
		"unfinished": "# EOF", "protobuf": "protobuf is damaged",
	}
	var proxies []string
	for name := range causes {
		proxies = append(proxies, fmt.Sprintf(`%s: "%s/%[1]s?token=hunter2"`, name, strings.Replace(upstream, "://", "://scraper:hunter2@", 1)))
	}
	s := h.Run(terraformRule("timeout: 3s, maxSize: 1Mi, proxy: {" + strings.Join(proxies, ", ") + "}"))
	for name, cause := range causes {
		status, body := s.Fetch("/proxy/" + name + "/metrics")
		if status != http.StatusBadGateway || !strings.Contains(body, cause) || strings.Contains(body, "hunter2") {
			t.Errorf("%s: got %d %s", name, status, body)
		}
	}
	if status, _ := s.Fetch("/proxy/unknown/metrics?target=" + elsewhere); status != http.StatusNotFound {
		t.Errorf("an unknown proxy gave %d", status)
	}
	if strings.Contains(s.Log(), "hunter2") {
		t.Errorf("the log has the password")
	}
	s.WaitReady()
}
