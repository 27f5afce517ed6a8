package api

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/events"
)

func cloudEventRequest(t *testing.T, body string, headers ...string) *request {
	r := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/v1/maintenance", strings.NewReader(body))
	r.Body = http.MaxBytesReader(nil, r.Body, maxBody)
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	return &request{Request: r}
}

func binaryHeaders(source string, more ...string) []string {
	return append([]string{"ce-specversion", "1.0", "ce-type", "t", "ce-id", "7", "ce-source", source}, more...)
}

// The keys are stored, so a request that is repeated after an upgrade must get the same one.
func TestACloudEventKeepsItsIdempotencyKey(t *testing.T) {
	const data = `{"name":"a"}`
	const envelope = `{"specversion":"1.0","id":"7","source":"my dcim","type":"t","data":` + data + `}`
	for name, c := range map[string]struct {
		body    string
		headers []string
		key     string
	}{
		"no event":           {data, nil, ""},
		"structured":         {envelope, []string{"Content-Type", events.ContentType}, `event "my%20dcim" "7"`},
		"binary":             {data, binaryHeaders("/dcim"), `event "/dcim" "7"`},
		"a key of its own":   {data, binaryHeaders("/dcim", "Idempotency-Key", "k"), "k"},
		"a space":            {data, binaryHeaders("my dcim"), `event "my dcim" "7"`},
		"a source, no URI":   {data, binaryHeaders("127.0.0.1:80"), `event "127.0.0.1:80" "7"`},
		"a local time":       {data, binaryHeaders("/dcim", "ce-time", "2026-01-31 12:00"), `event "/dcim" "7"`},
		"an odd extension":   {data, binaryHeaders("/dcim", "ce-trace-id", "1"), `event "/dcim" "7"`},
		"an empty extension": {data, binaryHeaders("/dcim", "ce-", "1"), `event "/dcim" "7"`},
	} {
		t.Run(name, func(t *testing.T) {
			r := cloudEventRequest(t, c.body, c.headers...)
			if err := unwrapCloudEvent(r); err != nil {
				t.Fatal(err)
			}
			body, _ := io.ReadAll(r.Body)
			if key := r.Header.Get("Idempotency-Key"); key != c.key || string(body) != data {
				t.Errorf("got the key %s and the body %s", key, body)
			}
		})
	}
}

func TestABadCloudEventIsRefused(t *testing.T) {
	structured := []string{"Content-Type", events.ContentType}
	for _, c := range []struct {
		body    string
		headers []string
		status  int
		want    string
	}{
		{"{}", binaryHeaders(""), 400, "needs the headers"},
		{"{}", binaryHeaders("/dcim", "ce-specversion", "0.3"), 400, "ce-specversion: 1.0"},
		{"{}", []string{"ce-id", "7"}, 400, "needs the headers"},
		{`{"specversion":"1.0"}`, structured, 400, "not a CloudEvent"},
		{strings.Repeat("[", 100), structured, 400, "nests deeper"},
		{strings.Repeat(" ", maxBody+1), structured, 413, "larger than"},
	} {
		err := unwrapCloudEvent(cloudEventRequest(t, c.body, c.headers...))
		if err == nil || problemFor(err).Status != c.status || !strings.Contains(err.Error(), c.want) {
			t.Errorf("want %d %q, got %v", c.status, c.want, err)
		}
	}
}
