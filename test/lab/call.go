package lab

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
)

// Answer is what the API said.
type Answer struct {
	Status int
	Header http.Header
	Body   string

	t T
}

// Call sends a request as an outside system would. headers are names and values in turn.
func (s *Sexton) Call(token, method, path, body string, headers ...string) Answer {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, s.URL+path, strings.NewReader(body))
	Check(s.t, err)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := http.DefaultClient.Do(request)
	Check(s.t, err)
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	Check(s.t, err)
	return Answer{Status: response.StatusCode, Header: response.Header, Body: string(content), t: s.t}
}

// Expect stops the test unless the answer has this status, and says all these things.
// A refusal must be a problem document.
func (a Answer) Expect(status int, says ...string) Answer {
	a.t.Helper()
	said := a.Body
	if a.Status >= http.StatusBadRequest {
		var problem struct{ Detail string }
		if json.Unmarshal([]byte(a.Body), &problem) != nil || a.Header.Get("Content-Type") != "application/problem+json" {
			a.t.Fatalf("%d is no problem document: %s", a.Status, a.Body)
		}
		said = problem.Detail
	}
	if a.Status != status || slices.ContainsFunc(says, func(part string) bool { return !strings.Contains(said, part) }) {
		a.t.Fatalf("got %d %s\nwant %d with %q", a.Status, a.Body, status, says)
	}
	return a
}
