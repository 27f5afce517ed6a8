package hub

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"k8s.io/client-go/util/cert"
)

// pluginHub returns a hub whose plugin is a shell, and a function that sets its script.
func pluginHub(t *testing.T) (h *Hub, setScript func(string)) {
	dir := t.TempDir()
	script := filepath.Join(dir, "plugin")
	h, err := Open(writeKubeconfig(t, dir, mirrorServer(t), fmt.Sprintf(`exec: {apiVersion: client.authentication.k8s.io/v1,
      interactiveMode: Never, provideClusterInfo: true, command: sh, args: [%q], env: [{name: WHO, value: env}]}`, script)))
	check(t, err)
	return h, func(content string) { check(t, os.WriteFile(script, []byte(content), 0o600)) }
}

// answer returns shell that prints credentials with these fields.
func answer(fields string, values ...any) string {
	return "cat <<END\n" + `{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {` +
		fmt.Sprintf(fields, values...) + "}}\nEND\n"
}

func TestAPluginsCredentialsLastUntilTheyExpireOrAreRefused(t *testing.T) {
	h, setScript := pluginHub(t)
	const expired = `, "expirationTimestamp": "2020-01-01T00:00:00Z"`
	setScript(`case $KUBERNETES_EXEC_INFO in *'"server":"https://127.0.0.1:'*) ;; *) exit 1; esac` + "\n" +
		answer(`"token": "$WHO-ok"`+expired))
	expectIdentity(t, h, "env-ok")
	for _, name := range []string{"first", "second"} {
		certificate, key, err := cert.GenerateSelfSignedCertKey(name, nil, nil)
		check(t, err)
		setScript(answer(`"clientCertificateData": %q, "clientKeyData": %q`+expired, certificate, key))
		expectIdentity(t, h, name)
	}
	setScript(answer(`"token": "revoked"`))
	if _, err := h.Identity(t.Context()); err == nil {
		t.Fatal("the server took a revoked token")
	}
	setScript(answer(`"token": "lasting-ok"`))
	expectIdentity(t, h, "lasting-ok")
	setScript("exit 1")
	expectIdentity(t, h, "lasting-ok")
}

func TestAPluginsFailureIsNamedAndItsOutputIsNot(t *testing.T) {
	for script, want := range map[string]string{
		"echo hunter2; exit 3":               "sh failed: exit status 3",
		"echo hunter2":                       "sh printed no ExecCredential",
		"yes hunter2":                        "sh failed",
		answer(`"clientKeyData": "hunter2"`): "nor a certificate with its key",
	} {
		h, setScript := pluginHub(t)
		setScript(script)
		_, err := h.Identity(t.Context())
		for _, said := range []string{fmt.Sprint(err), fmt.Sprint(h.Health.Problems())} {
			if !strings.Contains(said, want) || strings.Contains(said, "hunter2") {
				t.Errorf("%q gives %s", script, said)
			}
		}
	}
}

func TestAPluginThatHangsIsKilledWithItsChildren(t *testing.T) {
	h, setScript := pluginHub(t)
	pipe := filepath.Join(t.TempDir(), "pipe")
	check(t, syscall.Mkfifo(pipe, 0o600))
	setScript(fmt.Sprintf("sleep 900 >%q & wait", pipe))
	ctx, cancel := context.WithCancel(t.Context())
	failure := make(chan error)
	go func() {
		_, err := h.Identity(ctx)
		failure <- err
	}()
	child, err := os.Open(pipe)
	check(t, err)
	defer child.Close()
	cancel()
	if err := <-failure; !errors.Is(err, context.Canceled) {
		t.Errorf("a request that was given up ends with %v", err)
	}
	check(t, child.SetReadDeadline(time.Now().Add(time.Minute)))
	_, err = io.ReadAll(child) // It ends when the child does.
	check(t, err)

	setScript("sleep 900")
	h.plugin.timeout = 50 * time.Millisecond
	if _, err := h.Identity(t.Context()); err == nil || !strings.Contains(fmt.Sprint(h.Health.Problems()), "was killed") {
		t.Errorf("%v, with the problems %v", err, h.Health.Problems())
	}
	setScript(answer(`"token": "back-ok"`))
	h.plugin.timeout, h.plugin.latest.endedAt = time.Minute, time.Now().Add(-2*failurePause)
	expectIdentity(t, h, "back-ok")
	if problems := h.Health.Problems(); len(problems) > 0 {
		t.Errorf("these stay: %v", problems)
	}
}
