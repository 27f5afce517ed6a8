package hub

import (
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/util/cert"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// mirrorServer gives as its identity the token, or the certificate's name, that it was asked with.
// It accepts only tokens that end in "-ok".
func mirrorServer(t *testing.T) *httptest.Server {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		who := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		if len(r.TLS.PeerCertificates) > 0 {
			who, _, _ = strings.Cut(r.TLS.PeerCertificates[0].Subject.CommonName, "@")
		} else if !strings.HasSuffix(who, "-ok") {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": {"uid": %q}}`, who)
	}))
	server.TLS, server.Config.ErrorLog = &tls.Config{ClientAuth: tls.RequestClientCert}, log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return server
}

// kubeconfigOf returns a kubeconfig that ends with its user.
func kubeconfigOf(server *httptest.Server, user string) string {
	return fmt.Sprintf(`current-context: a
contexts: [{name: a, context: {cluster: a, user: a}}, {name: b, context: {cluster: a, user: b}}]
clusters: [{name: a, cluster: {server: %q, certificate-authority: ca.pem}}]
users:
- {name: b, user: {token: other-ok}}
- name: a
  user:
    %s`, server.URL, user)
}

// writeKubeconfig puts a kubeconfig for the server into a folder, and returns the settings that name it.
func writeKubeconfig(t *testing.T, dir string, server *httptest.Server, user string) Settings {
	file := filepath.Join(dir, "kubeconfig")
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	check(t, os.WriteFile(filepath.Join(dir, "ca.pem"), authority, 0o600))
	check(t, os.WriteFile(file, []byte(kubeconfigOf(server, user)), 0o600))
	return Settings{Name: "eu", Kubeconfig: yamlfile.Path(file), MaxInFlight: 4}
}

func expectIdentity(t *testing.T, h *Hub, want string) {
	t.Helper()
	if got, err := h.Identity(t.Context()); got != want {
		t.Fatalf("the server sees %q, not %q: %v", got, want, err)
	}
}

// settle returns the client that is in force once the files have been looked at twice.
func settle(t *testing.T, h *Hub) *Hub {
	t.Helper()
	if h.successor(t.Context()) != nil {
		t.Fatal("a file was taken up at first sight")
	}
	if next := h.successor(t.Context()); next != nil {
		return next
	}
	return h
}

func TestNoPartOfAKubeconfigReplacesAWholeOne(t *testing.T) {
	server := mirrorServer(t)
	settings := writeKubeconfig(t, t.TempDir(), server, "token: old-ok")
	h, err := Open(settings)
	check(t, err)
	file, whole := string(settings.Kubeconfig), kubeconfigOf(server, "token: new-ok")
	for length := range len(whole) {
		check(t, os.WriteFile(file, []byte(whole[:length]), 0o600))
		if settle(t, h) != h || len(h.Health.Faults()) != 1 || len(h.Health.Problems()) != 0 {
			t.Fatalf("with %q: %v", whole[:length], h.Health.Faults())
		}
	}
	expectIdentity(t, h, "old-ok")

	check(t, os.WriteFile(file, []byte(kubeconfigOf(server, "token: old-ok # As before.")), 0o600))
	if settle(t, h) != h || len(h.Health.Faults()) > 0 {
		t.Errorf("a comment counts as a change, or these stay: %v", h.Health.Faults())
	}
	check(t, os.WriteFile(file, []byte(whole), 0o600))
	expectIdentity(t, settle(t, h), "new-ok")
}

func TestASecretsFilesAreFollowedThroughTheirLinks(t *testing.T) {
	server, mount := mirrorServer(t), t.TempDir()
	// The kubelet writes a new folder, and renames a link to it over the old one.
	publish := func(name string) {
		dir := t.TempDir()
		writeKubeconfig(t, dir, server, "{client-certificate: tls.crt, client-key: tls.key}")
		certificate, key, err := cert.GenerateSelfSignedCertKey(name, nil, nil)
		check(t, err)
		check(t, os.WriteFile(filepath.Join(dir, "tls.crt"), certificate, 0o600))
		check(t, os.WriteFile(filepath.Join(dir, "tls.key"), key, 0o600))
		check(t, os.Symlink(dir, filepath.Join(mount, "..data_tmp")))
		check(t, os.Rename(filepath.Join(mount, "..data_tmp"), filepath.Join(mount, "..data")))
	}
	publish("old")
	for _, name := range []string{"kubeconfig", "ca.pem", "tls.crt", "tls.key"} {
		check(t, os.Symlink(filepath.Join("..data", name), filepath.Join(mount, name)))
	}
	settings := Settings{Name: "eu", Kubeconfig: yamlfile.Path(filepath.Join(mount, "kubeconfig")), MaxInFlight: 4}
	h, err := Open(settings)
	check(t, err)
	expectIdentity(t, settle(t, h), "old")
	publish("new")
	expectIdentity(t, settle(t, h), "new")
}

func TestKubectlsOwnFileIsFollowedButNotItsCurrentContext(t *testing.T) {
	server := mirrorServer(t)
	settings := writeKubeconfig(t, t.TempDir(), server, "token: old-ok")
	file := string(settings.Kubeconfig)
	t.Setenv("KUBECONFIG", file)
	settings.Kubeconfig = ""
	h, err := Open(settings)
	check(t, err)
	switched := strings.Replace(kubeconfigOf(server, "token: new-ok"), "current-context: a", "current-context: b", 1)
	check(t, os.WriteFile(file, []byte(switched), 0o600))
	expectIdentity(t, settle(t, h), "new-ok")
}
