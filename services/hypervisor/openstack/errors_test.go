package openstack

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2"

	"github.com/sexton-hq/sexton/internal/remote"
)

func TestARefusalKeepsItsRetryAfter(t *testing.T) {
	for _, status := range []int{http.StatusTooManyRequests, http.StatusServiceUnavailable} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "90")
			w.WriteHeader(status)
		}))
		t.Cleanup(server.Close)
		file := filepath.Join(t.TempDir(), "clouds.yaml")
		clouds := fmt.Sprintf("clouds: {lab: {auth: {auth_url: %q, username: a, password: b}}}", server.URL+"/v3")
		if err := os.WriteFile(file, []byte(clouds), 0o600); err != nil {
			t.Fatal(err)
		}
		c := &Client{Source: Source{Cloud: "lab", CloudsFile: file}, Timeout: time.Minute}
		_, fromKeystone := c.Service(t.Context(), "host")
		c.session.Store(&session{provider: &gophercloud.ProviderClient{}, endpoints: map[api]string{nova: server.URL}})
		_, fromNova := c.Service(t.Context(), "host")
		for _, err := range []error{fromKeystone, fromNova} {
			if got := remote.PauseOf(err); got != 90*time.Second {
				t.Errorf("%v asks for %s", err, got)
			}
		}
	}
}
