package api

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/util/cert"

	"github.com/sexton-hq/sexton/test/lab"
)

// sendPart sends the start of a request, and returns all that the server says before it hangs up.
func sendPart(t *testing.T, s *lab.Sexton, part string) func() string {
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", strings.TrimPrefix(s.URL, "http://"))
	lab.Check(t, err)
	lab.Check(t, conn.SetDeadline(time.Now().Add(lab.Patience)))
	_, err = io.WriteString(conn, "POST /v1/pause HTTP/1.1\r\nHost: sexton\r\nAuthorization: Bearer "+admin+"\r\n"+part)
	lab.Check(t, err)
	return func() string {
		defer conn.Close()
		answer, err := io.ReadAll(conn)
		lab.Check(t, err)
		return string(answer)
	}
}

func TestBadRequestsAreRefusedAndChangeNothing(t *testing.T) {
	_, s, _ := prepare(t, "run", "")
	s.Start()
	slowHeaders, slowBody := sendPart(t, s, ""), sendPart(t, s, "Content-Length: 100\r\n\r\n{")
	large := sendPart(t, s, "Content-Length: 1048577\r\n\r\n")
	chunked := sendPart(t, s, fmt.Sprintf("Transfer-Encoding: chunked\r\n\r\n100001\r\n%1048577s\r\n0\r\n\r\n", "{}"))

	s.Call(admin, "POST", "/v1/pause", strings.Repeat("[", 33)).Expect(400, "nests deeper")
	s.Call(admin, "POST", "/v1/pause", `{"hubs": "eu"}`).Expect(400, `unknown field "hubs"`)
	s.Call(admin, "POST", "/v1/pause", `{"hub": 7}`).Expect(400, "hub cannot be a JSON number")
	s.Call(admin, "POST", "/v1/pause", `{} {"hub": "eu"}`).Expect(400, "more after")
	s.Call(admin, "GET", "/v1/pause", "").Expect(405, "takes POST")
	s.Call(admin, "GET", "/v1/nothing", "").Expect(404)
	for _, c := range []struct{ got, want string }{{large(), " 413 "}, {chunked(), " 413 "}, {slowBody(), " 408 "}, {slowHeaders(), ""}} {
		if !strings.Contains(c.got, c.want) {
			t.Errorf("want %q, got %s", c.want, c.got)
		}
	}
	if pauses := s.Events("type=operator"); len(pauses) > 0 {
		t.Errorf("a refused request took effect: %+v", pauses)
	}
}

func TestATokenOverItsRateIsRefusedAlone(t *testing.T) {
	_, s, _ := prepare(t, "run", "", "--rate-limit", "1")
	s.Start()
	lab.Eventually(t, "the limit", func() bool {
		answer := s.Call(viewer, "GET", "/v1/tasks", "")
		return answer.Status == http.StatusTooManyRequests && answer.Header.Get("Retry-After") != ""
	})
	s.Call(admin, "GET", "/v1/tasks", "").Expect(200)
	_, err := lab.Run([]string{"SEXTON_SERVER=" + s.URL, "SEXTON_TOKEN=" + viewer}, "tasks")
	lab.Check(t, err) // The command line waits its turn.
}

func TestTLSWithARenewedCertificate(t *testing.T) {
	certFile, keyFile := lab.WriteFile(t, "tls.crt", ""), lab.WriteFile(t, "tls.key", "")
	renew := func() {
		chain, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
		lab.Check(t, err)
		lab.Check(t, os.WriteFile(certFile, chain, 0o600))
		lab.Check(t, os.WriteFile(keyFile, key, 0o600))
	}
	_, s, _ := prepare(t, "run", "", "--tls-cert", certFile, "--tls-key", keyFile)
	trusted := func() bool { _, err := lab.Run(s.Env, "tasks", "--ca-file", certFile); return err == nil }
	renew()
	s.Launch()
	lab.Eventually(t, "an answer over TLS", trusted)
	if _, err := lab.Run(s.Env, "tasks"); err == nil || !strings.Contains(err.Error(), "--ca-file") {
		t.Errorf("without the CA: %v", err)
	}
	renew()
	lab.Eventually(t, "the new certificate", trusted)
}

func TestATokenHas256RequestsOpenAtMost(t *testing.T) {
	_, s, _ := prepare(t, "run", "")
	s.Start()
	var streams []io.Closer
	for i := range 256 {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, s.URL+"/v1/events?follow=true", nil)
		lab.Check(t, err)
		request.Header.Set("Authorization", "Bearer "+viewer)
		response, err := http.DefaultClient.Do(request) //nolint:bodyclose // The test's end closes it.
		if lab.Check(t, err); response.StatusCode != http.StatusOK {
			t.Fatalf("with %d requests open, the next gets %s", i, response.Status)
		}
		streams = append(streams, response.Body)
	}
	s.Call(viewer, "GET", "/v1/tasks", "").Expect(429, `"wall" has 256 requests open`)
	s.Call(admin, "POST", "/v1/pause", "").Expect(200)

	lab.Check(t, streams[0].Close())
	lab.Eventually(t, "room for a request", func() bool { return s.Call(viewer, "GET", "/v1/tasks", "").Status == http.StatusOK })
}
