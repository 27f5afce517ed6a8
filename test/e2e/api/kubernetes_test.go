package api

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sexton-hq/sexton/test/lab"
)

const (
	staticToken = "static-0123456789"
	sessionPath = "/console/api/session"
	tenantsRule = `rules: [{name: tenants, dryRun: true, watch: {resources: [tenants.example.com]},
  gc: {targets: [{resource: configmaps, namespace: "${owner.name}"}]}}]
`
)

var tokenReviews = lab.Match(http.MethodPost, "/tokenreviews")

func staticTokens(t *testing.T) string {
	return lab.WriteFile(t, "tokens.yaml", "tokens: [{name: ops, role: admin, token: "+staticToken+"}]")
}

// runWithAuth starts a Sexton whose only hub checks tokens.
func runWithAuth(t *testing.T, h *lab.Hub) *lab.Sexton {
	s := h.Prepare(tenantsRule+"auth: {kubernetes: {}}", "--tokens-file", staticTokens(t))
	h.Grant(lab.Roles(t, "--config", s.ConfigFile)...)
	s.Start()
	return s
}

// openStream follows the log, and returns a function that reports whether the stream has ended.
func openStream(t *testing.T, s *lab.Sexton, token string) (ended func() bool) {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, s.URL+"/v1/events?follow=true", nil)
	lab.Check(t, err)
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request) //nolint:bodyclose // Its reader closes it.
	lab.Check(t, err)
	if response.StatusCode != http.StatusOK {
		t.Fatalf("the stream answers %s", response.Status)
	}
	var done atomic.Bool
	go func() {
		defer response.Body.Close()
		_, _ = io.Copy(io.Discard, response.Body)
		done.Store(true)
	}()
	return done.Load
}

func sessionCookie(t *testing.T, s *lab.Sexton, token string) string {
	cookie, err := http.ParseSetCookie(s.Call(token, "POST", sessionPath, "").Expect(200).Header.Get("Set-Cookie"))
	lab.Check(t, err)
	return cookie.Name + "=" + cookie.Value
}

func TestTheHubsRBACGivesTheRoleOnEachHub(t *testing.T) {
	eu, us, later := cluster.Use(t), cluster.Use(t), cluster.Use(t)
	us.Gateway.PoseAsAnotherCluster()
	later.Gateway.PoseAsAnotherCluster()
	config := func(auth, moreHubs string) string {
		return fmt.Sprintf("hubs: [{name: eu, kubeconfig: %s}, {name: us, kubeconfig: %s}%s]\n", eu.Gateway.Kubeconfig, us.Gateway.Kubeconfig, moreHubs) + tenantsRule + auth
	}
	const auth = "auth: {kubernetes: {hub: eu}}"
	s := lab.NewSexton(t, config("", ""), "run", "--tokens-file", staticTokens(t))
	mayReview := func(flags ...string) bool {
		return strings.Contains(fmt.Sprint(lab.Roles(t, append(flags, "--config", s.ConfigFile)...)), "tokenreviews")
	}
	if mayReview("--hub", "eu") {
		t.Error("without auth, the roles allow reviews")
	}
	eu.Grant(lab.Roles(t, "--config", s.ConfigFile, "--hub", "eu")...)
	us.Grant(lab.Roles(t, "--config", s.ConfigFile, "--hub", "us")...)
	s.Start()
	lab.Says(t, s.Log(), "console="+s.URL+"/console/", "sexton token --data-dir "+s.DataDir)

	mixed, everywhere := eu.NewAccount("admin eu", "view us"), eu.NewAccount("maintain")
	s.Call(mixed.Token(), "GET", "/v1/tasks", "").Expect(401)
	s.Reload(config(auth, ""))
	s.Call(mixed.Token(), "GET", "/v1/tasks", "").Expect(503, "sexton rbac")
	if mayReview("--hub", "us") || !mayReview("--hub", "eu", "--read-only") {
		t.Error("the roles must allow reviews on eu alone, also in a dry run")
	}
	eu.Grant(lab.Roles(t, "--config", s.ConfigFile, "--hub", "eu")...)

	token, wide := mixed.Token(), everywhere.Token()
	s.Call(token, "GET", sessionPath, "").Expect(200, mixed.Actor, `"roles":{"eu":"admin","us":"viewer"}`)
	s.Call(token, "GET", "/v1/tasks?hub=us", "").Expect(200)
	s.Call(token, "POST", "/v1/pause", `{"hub": "us"}`).Expect(403, `the user "`+mixed.Actor+`" has the role viewer on the hub "us", and this needs admin`)
	eu.Create(lab.Tenant, lab.Name("tenant")).Remove()
	lab.Eventually(t, "a task on us", func() bool { return len(s.Tasks("hub=us")) > 0 })
	id := s.Tasks("hub=us")[0].ID
	s.Call(token, "GET", "/v1/tasks/"+id, "").Expect(200)
	s.Call(token, "POST", "/v1/tasks/"+id+"/skip", "").Expect(403, `viewer on the hub "us"`)
	s.Call(token, "GET", "/v1/snapshots?task="+id, "").Expect(403, `viewer on the hub "us"`)
	s.Call(eu.NewAccount("admin eu").Token(), "POST", "/v1/tasks/"+id+"/skip", "").Expect(404)
	s.Call(token, "POST", "/v1/pause", "").Expect(200)
	if pauses := s.Events("type=operator.pause"); len(pauses) != 1 || pauses[0].Data.Hub != "eu" || pauses[0].Data.Actor != mixed.Actor {
		t.Errorf("want one pause, of eu and by %s: %+v", mixed.Actor, pauses)
	}
	s.Call(wide, "POST", "/v1/resume", "").Expect(403, "has the role maintenance")
	s.Call(staticToken, "POST", "/v1/resume", "").Expect(200)

	s.Call(eu.NewAccount().Token(), "GET", "/v1/deadletters", "").Expect(403, "no role on any hub")
	s.Call(eu.NewAccount("admin mars").Token(), "GET", "/v1/tasks", "").Expect(403, "no role on any hub")
	s.Call(mixed.Token("sexton"), "GET", "/v1/tasks", "").Expect(401)

	s.Reload(config(auth, ", {name: later, kubeconfig: "+later.Gateway.Kubeconfig+"}"))
	s.Call(wide, "GET", sessionPath, "").Expect(200, `"later":"maintenance"`)
	s.Call(token, "GET", "/v1/tasks?hub=later", "").Expect(403, "may not use the hub")

	s.Reload(config("auth: {kubernetes: {hub: eu, audiences: [sexton]}}", ""))
	s.Call(token, "GET", "/v1/tasks", "").Expect(401)
	s.Call(mixed.Token("sexton"), "GET", "/v1/tasks", "").Expect(200)
	if strings.Contains(s.Log(), token) {
		t.Error("the log has a token")
	}
}

func TestNeitherARevokedTokenNorAnErrorLetsAnyoneIn(t *testing.T) {
	h, away := cluster.Use(t), cluster.Use(t)
	s, cutOff := runWithAuth(t, h), runWithAuth(t, away)
	leaving, staying, deleted := h.NewAccount("admin"), h.NewAccount("admin"), h.NewAccount("admin")
	revoked, kept, orphaned := leaving.Token(), staying.Token(), deleted.Token()
	revokedEnded, keptEnded, cutOffEnded := openStream(t, s, revoked), openStream(t, s, kept), openStream(t, cutOff, kept)
	revokedSession, cutOffSession, signedOut := sessionCookie(t, s, revoked), sessionCookie(t, cutOff, kept), sessionCookie(t, s, kept)
	deleted.Remove()
	leaving.Bindings[0].Remove()
	revokedAt := time.Now()

	s.Call("", "GET", "/v1/tasks", "", "Cookie", signedOut).Expect(200)
	s.Call("", "DELETE", sessionPath, "", "Cookie", signedOut, "Sec-Fetch-Site", "same-site").Expect(403)
	s.Call("", "DELETE", sessionPath, "", "Cookie", signedOut).Expect(200)
	s.Call("", "GET", "/v1/tasks", "", "Cookie", signedOut).Expect(401)

	for _, failing := range []func(lab.Request) bool{tokenReviews, lab.Match(http.MethodPost, "/subjectaccessreviews")} {
		away.Gateway.Fail(http.StatusInternalServerError, failing)
		cutOff.Call(staying.Token(), "GET", "/v1/tasks", "").Expect(503, "only static tokens work")
	}
	away.Gateway.Fail(http.StatusServiceUnavailable, func(lab.Request) bool { return true })
	cutOff.Call("not-a-token", "GET", "/v1/tasks", "").Expect(503)
	cutOff.Call(staticToken, "GET", "/v1/tasks", "").Expect(200)

	before := len(away.Gateway.Requests(tokenReviews))
	cutOff.Call(staticToken+"x", "GET", "/v1/tasks", "").Expect(401)
	cutOff.Call(staticToken[1:], "POST", sessionPath, "").Expect(401)
	cutOff.Call(cutOff.API().Token[1:], "GET", "/v1/tasks", "").Expect(401)
	cutOff.Call("", "GET", "/v1/tasks", "", "Authorization", "Basic "+kept).Expect(401)
	if len(away.Gateway.Requests(tokenReviews)) != before {
		t.Error("a mistyped static token went to the hub")
	}

	before, began := len(h.Gateway.Requests(tokenReviews)), time.Now()
	lab.Check(t, lab.Parallel(400, func(i int) error {
		if status := s.Call(fmt.Sprint("guess-", i), "GET", "/v1/tasks", "").Status; status != 401 && status != 429 {
			return fmt.Errorf("a wrong token got %d", status)
		}
		if status := s.Call([]string{staticToken, kept}[i%2], "GET", sessionPath, "").Status; status != 200 {
			return fmt.Errorf("during a flood, a good token got %d", status)
		}
		return nil
	}))
	if asked, limit := len(h.Gateway.Requests(tokenReviews))-before, 25+int(11*time.Since(began).Seconds()); asked > limit {
		t.Errorf("the flood caused %d reviews, and the limit is %d", asked, limit)
	}

	lab.Eventually(t, "the streams to end", func() bool { return revokedEnded() && cutOffEnded() })
	t.Logf("the streams ended after %s", time.Since(revokedAt))
	lab.Eventually(t, "the deleted account's token to be refused", func() bool { return s.Call(orphaned, "GET", "/v1/tasks", "").Status == 401 })
	s.Call(revoked, "GET", "/v1/tasks", "").Expect(403, "no role")
	s.Call("", "GET", "/v1/tasks", "", "Cookie", revokedSession).Expect(403, "no role")
	if keptEnded() {
		t.Error("the stream of a user who kept their role has ended")
	}
	cutOff.Call(kept, "GET", "/v1/tasks", "").Expect(503)
	cutOff.Call("", "GET", "/v1/tasks", "", "Cookie", cutOffSession).Expect(503)

	away.Gateway.Intercept(nil)
	lab.Eventually(t, "the session to work again", func() bool { return cutOff.Call("", "GET", "/v1/tasks", "", "Cookie", cutOffSession).Status == 200 })
	cutOff.Call("", "DELETE", sessionPath, "", "Cookie", cutOffSession).Expect(200)

	away.Gateway.PoseAsAnotherCluster()
	cutOff.Call(staying.Token(), "GET", "/v1/tasks", "").Expect(503, "another cluster")

	oldest := sessionCookie(t, s, kept)
	for range 20 {
		sessionCookie(t, s, kept)
	}
	s.Call("", "GET", sessionPath, "", "Cookie", oldest).Expect(401)
}

func TestTheCommandLineSendsTheKubeconfigsTokenOnlyWhenAsked(t *testing.T) {
	h := cluster.Use(t)
	s, user := runWithAuth(t, h), h.NewAccount("admin")
	token := user.Token()
	plugin := lab.WriteFile(t, "login", fmt.Sprintf(
		"#!/bin/sh\necho '{\"apiVersion\": \"client.authentication.k8s.io/v1\", \"kind\": \"ExecCredential\", \"status\": {\"token\": %q}}'\n", token))
	lab.Check(t, os.Chmod(plugin, 0o700))
	kubeconfig := "KUBECONFIG=" + lab.WriteFile(t, "kubeconfig", fmt.Sprintf(`current-context: written
clusters: [{name: hub, cluster: {server: %q}}]
users:
  - {name: written, user: {token: %s}}
  - {name: file, user: {tokenFile: %s}}
  - {name: plugin, user: {exec: {apiVersion: client.authentication.k8s.io/v1, command: %s, interactiveMode: Never}}}
  - {name: posing, user: {token: %[2]s, as: someone}}
contexts:
  - {name: written, context: {cluster: hub, user: written}}
  - {name: file, context: {cluster: hub, user: file}}
  - {name: plugin, context: {cluster: hub, user: plugin}}
  - {name: posing, context: {cluster: hub, user: posing}}
`, h.Config.Host, token, lab.WriteFile(t, "token", token+"\n"), plugin))
	env := []string{kubeconfig, "SEXTON_SERVER=" + s.URL}

	for _, context := range []string{"", "file", "plugin"} {
		_, err := lab.Run(env, "pause", "--kube-token", "--kube-context="+context)
		lab.Check(t, err)
	}
	_, err := lab.Run(append(env, "SEXTON_KUBE_TOKEN=true"), "resume")
	lab.Check(t, err)
	for _, kind := range []string{"pause", "resume"} {
		if logged := s.Events("type=operator." + kind); len(logged) == 0 || logged[0].Data.Actor != user.Actor {
			t.Errorf("want a %s by %s: %+v", kind, user.Actor, logged)
		}
	}

	var reached atomic.Bool
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Store(true) }))
	defer elsewhere.Close()
	redirecting := httptest.NewServer(http.RedirectHandler(elsewhere.URL, http.StatusTemporaryRedirect))
	defer redirecting.Close()
	for _, c := range []struct{ says, env, flags string }{
		{"there is no token for this server", "", "--server " + elsewhere.URL},
		{"307", "", "--kube-token --server " + redirecting.URL},
		// Were the token sent after all, it would go to this test's own server.
		{"only over https://", "HTTP_PROXY=" + elsewhere.URL, "--kube-token --server sexton.invalid:8470"},
		{"only a client certificate", "KUBECONFIG=" + h.DirectKubeconfig(), "--kube-token"},
		{"impersonates", "", "--kube-token --kube-context posing"},
		{"missing", "", "--kube-token --kube-context missing"},
		{"pass that flag too", "", "--kube-context file"},
		{"only one of", "", "--kube-token --token-file " + plugin},
		{"true or false", "SEXTON_KUBE_TOKEN=" + token, ""},
	} {
		_, err := lab.Run(append(env, strings.Fields(c.env)...), strings.Fields("tasks "+c.flags)...)
		if err == nil || !strings.Contains(strings.SplitN(err.Error(), "\n", 2)[1], c.says) || strings.Contains(err.Error(), token) {
			t.Errorf("%s: got %v, want %q", c.flags, err, c.says)
		}
	}
	if reached.Load() {
		t.Error("a request went to another server")
	}
}
