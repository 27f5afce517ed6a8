// Package cloudlab gives a test an OpenStack on loopback, the real one or the
// stand-in, and the same means to set it up, break it and look into it.
package cloudlab

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/sexton-hq/sexton/test/lab"
	"github.com/sexton-hq/sexton/test/openstack/standin"
)

// Service is one of the cloud's APIs.
type Service string

// The services, by their types in the catalog.
const (
	Keystone  Service = "identity"
	Nova      Service = "compute"
	Placement Service = "placement"
)

// Cloud is one test's use of a cloud. Its methods stop the test on an error.
type Cloud struct {
	// Gateway is how Sexton reaches the cloud. The test's own calls pass it by.
	Gateway *Gateway
	// Password is the administrator's.
	Password string
	// StandIn is nil for the real cloud.
	StandIn *standin.Cloud

	t           lab.T
	urls        map[Service]string
	labDir      string
	token, user string
}

// StandIn starts a stand-in that lasts as long as the test.
func StandIn(t lab.T) *Cloud {
	t.Helper()
	c := &Cloud{t: t, StandIn: standin.New(), Password: standin.Password}
	server := httptest.NewServer(c.StandIn)
	t.Cleanup(server.Close)
	c.urls = map[Service]string{
		Keystone: server.URL + standin.KeystonePath, Nova: server.URL + standin.NovaPath, Placement: server.URL + standin.PlacementPath,
	}
	return c.connect()
}

// Real returns the lab that test/openstack/run.sh has started. Tests share it, so
// each names its hosts with Name.
func Real(t lab.T) *Cloud {
	t.Helper()
	dir := os.Getenv("SEXTON_TEST_OPENSTACK")
	if dir == "" {
		t.Fatalf("there is no OpenStack lab; run make test-openstack")
	}
	openrc, err := os.ReadFile(filepath.Join(dir, "openrc"))
	lab.Check(t, err)
	vars := map[string]string{}
	for _, match := range regexp.MustCompile(`export (\w+)=(.*)`).FindAllStringSubmatch(string(openrc), -1) {
		vars[match[1]] = match[2]
	}
	c := &Cloud{t: t, labDir: dir, Password: vars["OS_PASSWORD"], urls: map[Service]string{
		Keystone: vars["OS_AUTH_URL"], Nova: vars["LAB_NOVA_URL"], Placement: vars["LAB_PLACEMENT_URL"],
	}}
	return c.connect()
}

func (c *Cloud) connect() *Cloud {
	c.t.Helper()
	var issued struct {
		Token struct{ User struct{ ID string } }
	}
	status, header, body := c.send(Keystone, http.MethodPost, "/auth/tokens", fmt.Sprintf(`{"auth": {
		"identity": {"methods": ["password"], "password": {"user": {"name": "admin", "domain": {"id": "default"}, "password": %q}}},
		"scope": {"project": {"name": "admin", "domain": {"id": "default"}}}}}`, c.Password))
	if status != http.StatusCreated || json.Unmarshal(body, &issued) != nil {
		c.t.Fatalf("logging in: %d %s", status, body)
	}
	c.token, c.user = header.Get("X-Subject-Token"), issued.Token.User.ID
	c.Gateway = c.NewGateway(httptest.NewServer)
	return c
}

func (c *Cloud) send(service Service, method, path, body string) (int, http.Header, []byte) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), lab.Patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, c.urls[service]+path, strings.NewReader(body))
	lab.Check(c.t, err)
	request.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json"}, "X-Auth-Token": {c.token}}
	request.Header.Set("OpenStack-API-Version", map[Service]string{Nova: "compute 2.87", Placement: "placement 1.28"}[service])
	response, err := http.DefaultClient.Do(request)
	lab.Check(c.t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	lab.Check(c.t, err)
	return response.StatusCode, response.Header, bytes.TrimSpace(answer)
}

// Do makes a call as the administrator, expects success, and decodes the answer
// unless into is nil.
func (c *Cloud) Do(service Service, method, path, body string, into any) {
	c.t.Helper()
	status, _, answer := c.send(service, method, path, body)
	if status >= http.StatusMultipleChoices {
		c.t.Fatalf("%s %s: %d %s", method, path, status, answer)
	}
	if into != nil {
		lab.Check(c.t, json.Unmarshal(answer, into))
	}
}

// ApplicationCredential creates one for the administrator.
func (c *Cloud) ApplicationCredential() (id, secret string) {
	c.t.Helper()
	var created map[string]struct{ ID, Secret string }
	c.Do(Keystone, http.MethodPost, "/users/"+c.user+"/application_credentials",
		fmt.Sprintf(`{"application_credential": {"name": %q}}`, Name("credential")), &created)
	return created["application_credential"].ID, created["application_credential"].Secret
}

// script runs a verb of the real lab's script.
func (c *Cloud) script(verb string, args ...string) {
	c.t.Helper()
	path := filepath.Join(lab.Root(), "test", "openstack", "lab.sh")
	if out, err := exec.CommandContext(context.Background(), path, append([]string{verb, c.labDir}, args...)...).CombinedOutput(); err != nil {
		c.t.Fatalf("lab.sh %s: %v\n%s", verb, err, out)
	}
}
