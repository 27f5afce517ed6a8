package hub

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"strconv"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
)

const crdPath = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/"

// discoveryHub serves fixed discovery documents and has no CRDs. An override is the
// body for a path, or a status code.
func discoveryHub(t *testing.T, overrides map[string]string) *Hub {
	group := func(name string, versions ...string) string {
		for i, version := range versions {
			versions[i] = fmt.Sprintf(`{"groupVersion": "%s/%s", "version": %q}`, name, version, version)
		}
		return fmt.Sprintf(`{"name": %q, "versions": [%s]}`, name, strings.Join(versions, ","))
	}
	hash := sha256.Sum256([]byte("a.io/v1/Cluster"))
	resource := func(plural, kind, short string) string {
		return fmt.Sprintf(`{"name": %q, "kind": %q, "shortNames": [%q], "storageVersionHash": %q,
			"namespaced": true, "verbs": ["list", "patch"]}`,
			plural, kind, short, base64.StdEncoding.EncodeToString(hash[:8]))
	}
	list := func(resources ...string) string {
		return `{"kind": "APIResourceList", "apiVersion": "v1", "resources": [` + strings.Join(resources, ",") + "]}"
	}
	clusters, events := resource("clusters", "Cluster", "cl"), resource("events", "Event", "ev")
	documents := map[string]string{
		"/api":          `{"versions": ["v1"]}`,
		"/api/v1":       list(events),
		"/apis":         `{"groups": [` + group("a.io", "v2", "v1") + "," + group("b.io", "v1") + "]}",
		"/apis/a.io":    group("a.io", "v2", "v1"),
		"/apis/a.io/v2": list(clusters, resource("clusters/status", "Cluster", "")),
		"/apis/a.io/v1": list(clusters, resource("policies", "Policy", "pol")),
		"/apis/b.io":    group("b.io", "v1"),
		"/apis/b.io/v1": list(clusters, events),
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		body, overridden := overrides[r.URL.Path]
		if !overridden {
			body = documents[r.URL.Path]
		}
		status, err := strconv.Atoi(body)
		switch {
		case err == nil:
			http.Error(w, "from a proxy", status)
		case body != "":
			_, _ = io.WriteString(w, body)
		case strings.HasPrefix(r.URL.Path, crdPath):
			w.WriteHeader(http.StatusNotFound)
			fmt.Fprintf(w, `{"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": 404,
				"reason": "NotFound", "details": {"name": %q}}`, path.Base(r.URL.Path))
		default:
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	h := &Hub{Name: "eu", transport: newTransport(4)}
	if err := h.connect(&rest.Config{Host: server.URL}); err != nil {
		t.Fatal(err)
	}
	return h
}

var (
	clustersA = Resource{Group: "a.io", Plural: "clusters"}
	clustersB = Resource{Group: "b.io", Plural: "clusters"}
	policies  = Resource{Group: "a.io", Plural: "policies"}
)

func TestResolveReadsOnlyItsOwnGroup(t *testing.T) {
	h := discoveryHub(t, map[string]string{"/api": "403", "/apis": "403", "/apis/b.io/v1": "503"})
	kind, err := h.Resolve(t.Context(), clustersA)
	if err != nil || kind.Version != "v2" || kind.stored != "v1" || !kind.HasStatus {
		t.Fatalf("got %+v, %v", kind, err)
	}
	if sent := h.transport.counts()["get"]; sent != 4 {
		t.Errorf("sent %d requests for a group, its two versions and the CRD", sent)
	}
	kind, err = h.Resolve(t.Context(), policies)
	if err != nil || kind.Version != "v1" {
		t.Errorf("a type that the preferred version lacks: got %+v, %v", kind, err)
	}
}

func TestATypeIsAbsentOnlyWhenThatIsConfirmed(t *testing.T) {
	const crd = `{"kind": "PartialObjectMetadata", "apiVersion": "meta.k8s.io/v1", "metadata": {"name": "x"}}`
	for _, c := range []struct {
		overrides map[string]string
		absent    bool
	}{
		{map[string]string{"/apis/b.io": "404"}, true},
		{map[string]string{"/apis/b.io": "404", crdPath + "clusters.b.io": crd}, false},
		{map[string]string{"/apis/b.io": "404", crdPath + "clusters.b.io": "404"}, false},
		{map[string]string{"/apis/b.io": "403"}, false},
		{map[string]string{"/apis/b.io": "<html>"}, false},
		{map[string]string{"/apis/b.io/v1": "503"}, false},
		{map[string]string{"/apis/b.io/v1": "<html>"}, false},
		{map[string]string{"/apis/b.io": "error: please sign in"}, false},
		{map[string]string{"/apis/b.io/v1": "error: please sign in"}, false},
	} {
		_, err := discoveryHub(t, c.overrides).Resolve(t.Context(), clustersB)
		if err == nil || IsAbsent(err) != c.absent {
			t.Errorf("%v: got %v", c.overrides, err)
		}
	}
}

func TestAProviderThatCouldNotBeReadIsAskedForAgain(t *testing.T) {
	answers := map[string]string{crdPath + "clusters.b.io": "500"}
	h := discoveryHub(t, answers)
	for range 2 {
		if _, err := h.Resolve(t.Context(), clustersB); err != nil {
			t.Fatal(err)
		}
		clear(answers)
	}
	answers["/apis/b.io"] = "404"
	h.Forget(clustersB)
	if _, err := h.Resolve(t.Context(), clustersB); !IsNotServed(err) || IsAbsent(err) {
		t.Errorf("a type that an APIService has withdrawn: %v", err)
	}
}

func TestAGroupThatFailsIsAnErrorAndHoldsUpNoOther(t *testing.T) {
	const withoutB = "[events clusters.a.io policies.a.io]"
	for _, c := range []struct{ path, answer, want string }{
		{"/apis/b.io/v1", "503", withoutB},
		{"/apis/b.io/v1", "404", withoutB},
		{"/apis/b.io/v1", "{}", withoutB},
		{"/api/v1", "404", "[clusters.a.io policies.a.io clusters.b.io events.b.io]"},
		{"/api", "404", "[]"},
		{"/api", "{}", "[]"},
		{"/apis", "404", "[]"},
		{"/apis", "{}", "[]"},
	} {
		h := discoveryHub(t, map[string]string{c.path: c.answer})
		found, err := h.Contents(t.Context(), func(string) bool { return true })
		if err == nil || fmt.Sprint(found) != c.want {
			t.Errorf("%s for %s: got %v, %v", c.answer, c.path, found, err)
		}
	}
}

func TestAGroupThatIsUnwantedOrEmptyIsNoError(t *testing.T) {
	h := discoveryHub(t, map[string]string{
		"/apis/b.io/v1": "503", "/apis/a.io/v1": `{"groupVersion": "a.io/v1", "resources": []}`,
	})
	found, err := h.Contents(t.Context(), func(group string) bool { return group == "a.io" })
	if err != nil || fmt.Sprint(found) != "[clusters.a.io]" {
		t.Errorf("got %v, %v", found, err)
	}
}

func TestDiscoveryEndsWithItsContext(t *testing.T) {
	h := discoveryHub(t, nil)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, resolving := h.Resolve(ctx, clustersA)
	_, searching := h.Contents(ctx, func(string) bool { return true })
	if !errors.Is(resolving, context.Canceled) || !errors.Is(searching, context.Canceled) {
		t.Errorf("got %v and %v", resolving, searching)
	}
}

func TestAWordNamesOneType(t *testing.T) {
	up, away := discoveryHub(t, nil), discoveryHub(t, map[string]string{"/apis/a.io": "503"})
	one, both := []Resource{clustersA, clustersA, policies}, []Resource{clustersA, clustersB}
	const ambiguous = `"cl" could be clusters.a.io or clusters.b.io; add its group`
	for _, c := range []struct {
		lookup  func(context.Context, string, []Resource) (Resource, error)
		word    string
		watched []Resource
		// want is the resource, or the start of the error.
		want    string
		badName bool
	}{
		{up.Lookup, "cl", one, "clusters.a.io", false},
		{up.Lookup, "Policy", one, "policies.a.io", false},
		{up.Lookup, "cluster.b.io", both, "clusters.b.io", false},
		{up.Lookup, "cl", both, "unknown or ambiguous type: " + ambiguous, true},
		{up.Lookup, "events", one, `unknown or ambiguous type: no rule watches "events" on hub eu`, true},
		{away.Lookup, "clusters", one, "clusters.a.io", false},
		{away.Lookup, "Cluster", one, "clusters.a.io", false},
		{away.Lookup, "cl", one, "discovering clusters.a.io on hub eu", false},
	} {
		resource, err := c.lookup(t.Context(), c.word, c.watched)
		asWanted := resource.String() == c.want || err != nil && strings.HasPrefix(err.Error(), c.want)
		if !asWanted || errors.Is(err, ErrBadName) != c.badName {
			t.Errorf("%s among %v: got %s, %v; want %s", c.word, c.watched, resource, err, c.want)
		}
	}
}

func TestAWordNamesEveryServedTypeThatHasIt(t *testing.T) {
	up, partly := discoveryHub(t, nil), discoveryHub(t, map[string]string{"/apis/a.io/v1": "503"})
	for _, c := range []struct {
		hub  *Hub
		word string
		// want is the resources, or a part of the error.
		want    string
		badName bool
	}{
		{up, "cl", "[clusters.a.io clusters.b.io]", false},
		{up, "ev", "[events events.b.io]", false},
		{up, "Event.b.io", "[events.b.io]", false},
		{up, "clusters.v1.b.io", "[clusters.b.io]", false},
		{up, "nothing", `hub eu serves no type "nothing"`, true},
		{partly, "ev", "[events events.b.io]", false},
		{partly, "pol", "discovering the API groups of hub eu", false},
	} {
		found, err := c.hub.LookupServed(t.Context(), c.word, nil)
		if !strings.Contains(fmt.Sprint(found, err), c.want) || errors.Is(err, ErrBadName) != c.badName {
			t.Errorf("%s: got %s, %v; want %s", c.word, found, err, c.want)
		}
	}
	pinned := Resource{Group: "a.io", Version: "v1", Plural: "clusters"}
	found, err := up.LookupServed(t.Context(), "cl", []Resource{pinned})
	if err != nil || found[0] != pinned {
		t.Errorf("a watched type lost its version: %#v, %v", found, err)
	}
}
