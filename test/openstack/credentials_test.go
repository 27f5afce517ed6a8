package openstack

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sexton-hq/sexton/services/hypervisor/openstack"
	"github.com/sexton-hq/sexton/test/lab"
	"github.com/sexton-hq/sexton/test/openstack/cloudlab"
)

// setEnv sets OS_* variables, given without that prefix.
func setEnv(t *testing.T, variables string) {
	for variable := range strings.FieldsSeq(variables) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv("OS_"+name, value)
	}
}

func TestCredentials(t *testing.T) {
	cloud := newCloud(t)
	plain, secure := cloud.Gateway, cloud.NewGateway(httptest.NewTLSServer)
	ca := lab.WriteFile(t, "ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Server.Certificate().Raw})))
	id, secret := cloud.ApplicationCredential()
	file := func(content string) openstack.Source {
		return openstack.Source{Cloud: "lab", CloudsFile: lab.WriteFile(t, "clouds.yaml", content)}
	}
	split := file(plain.Clouds(""))
	lab.Check(t, os.WriteFile(filepath.Join(filepath.Dir(split.CloudsFile), "secure.yaml"), fmt.Appendf(nil, "clouds: {lab: {auth: {password: %q}}}", cloud.Password), 0o600))
	openrc := "AUTH_URL=" + plain.AuthURL + " USERNAME=admin PROJECT_NAME=admin USER_DOMAIN_NAME=Default PROJECT_DOMAIN_ID=default PASSWORD=" + cloud.Password

	for name, c := range map[string]struct {
		source    openstack.Source
		env, fail string
	}{
		"clouds.yaml":          {source: file(plain.Clouds(cloud.Password))},
		"secure.yaml":          {source: split},
		"OS_CLOUD":             {env: "CLOUD=lab CLIENT_CONFIG_FILE=" + plain.CloudsFile},
		"an openrc":            {env: openrc + " REGION_NAME=RegionOne INTERFACE=internal"},
		"an unversioned URL":   {env: openrc + " AUTH_URL=" + strings.TrimSuffix(plain.AuthURL, "/v3")},
		"a credential by env":  {env: openrc + " PASSWORD=hunter2 APPLICATION_CREDENTIAL_ID=" + id + " APPLICATION_CREDENTIAL_SECRET=" + secret},
		"a credential in file": {source: file(fmt.Sprintf("clouds: {lab: {auth: {auth_url: %q, application_credential_id: %q, application_credential_secret: %q}}}", plain.AuthURL, id, secret))},
		"caFile":               {source: openstack.Source{Cloud: "lab", CloudsFile: secure.CloudsFile, CAFile: ca}},
		"OS_CACERT":            {env: openrc + " CACERT=" + ca + " AUTH_URL=" + secure.AuthURL},

		"none":                 {fail: "there are no OpenStack credentials"},
		"no cloud chosen":      {source: openstack.Source{CloudsFile: plain.CloudsFile}, fail: "set decommission.cloud"},
		"a missing cloud":      {source: openstack.Source{Cloud: "prod", CloudsFile: plain.CloudsFile}, fail: `cloud "prod" in ` + plain.CloudsFile},
		"a missing file":       {source: openstack.Source{Cloud: "lab", CloudsFile: filepath.Join(t.TempDir(), "absent.yaml")}, fail: "absent.yaml"},
		"no auth section":      {source: file("clouds: {lab: {region_name: a}}"), fail: "no auth section"},
		"a misplaced secret":   {source: file("clouds: {lab: {auth: hunter2}}"), fail: "line 1"},
		"an unquoted secret":   {source: file("clouds: {lab: {auth: {password: *hunter2 }}}"), fail: `reading cloud "lab"`},
		"a wrong password":     {source: file(plain.Clouds("hunter2")), fail: "clouds.yaml: Keystone answered 401"},
		"a wrong OS_PASSWORD":  {env: openrc + " PASSWORD=hunter2", fail: "logging in with the OS_* variables"},
		"an unknown region":    {source: openstack.Source{Region: "Mars"}, env: openrc, fail: `no public compute endpoint in region "Mars"`},
		"an unlisted endpoint": {source: openstack.Source{Interface: "admin"}, env: openrc, fail: "no admin compute endpoint"},
		"an unknown CA":        {source: file(secure.Clouds(cloud.Password)), fail: "certificate"},
	} {
		t.Run(name, func(t *testing.T) {
			setEnv(t, c.env)
			_, err := (&openstack.Client{Source: c.source, Timeout: 55 * time.Second}).Service(t.Context(), "nobody")
			if message := fmt.Sprint(err); (err == nil) != (c.fail == "") || !strings.Contains(message, c.fail) || strings.Contains(message, "hunter2") {
				t.Errorf("got the error %v; want %q", err, c.fail)
			}
		})
	}
}

func TestARefusedTokenIsRenewed(t *testing.T) {
	t.Parallel()
	cloud := newCloud(t)
	var logins atomic.Int32
	cloud.Gateway.Intercept(func(r *http.Request, forward func() cloudlab.Answer) cloudlab.Answer {
		answer := forward()
		if strings.HasSuffix(r.URL.Path, "/auth/tokens") && logins.Add(1) == 1 {
			answer.Header.Set("X-Subject-Token", "expired")
		}
		return answer
	})
	client := newClient(cloud)
	for range 3 {
		must(client.Services(t.Context()))
	}
	expect(t, logins.Load() == 2, "one more login serves all later calls")
}

func TestARegionIsNeverGuessed(t *testing.T) {
	t.Parallel()
	cloud := newCloud(t)
	cloud.Gateway.Intercept(func(_ *http.Request, forward func() cloudlab.Answer) cloudlab.Answer {
		answer := forward()
		second := fmt.Sprintf(`"endpoints":[{"interface": "public", "region": "Two", "url": %q},`, cloud.Gateway.Server.URL)
		answer.Body = bytes.ReplaceAll(bytes.ReplaceAll(answer.Body, []byte(`": [`), []byte(`":[`)), []byte(`"endpoints":[`), []byte(second))
		return answer
	})
	client := newClient(cloud)
	client.Source.CloudsFile = lab.WriteFile(t, "clouds.yaml", strings.Replace(cloud.Gateway.Clouds(cloud.Password), "region_name: RegionOne", "", 1))
	_, err := client.Services(t.Context())
	expect(t, err != nil && strings.Contains(err.Error(), "regions Two, RegionOne"), "the regions are named")
	client.Source.Region = "RegionOne"
	must(client.Services(t.Context()))
}
