package api

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/sexton-hq/sexton/test/lab"
)

type described struct {
	Paths map[string]map[string]struct {
		Role        string `json:"x-role"`
		Parameters  []struct{ Name, In string }
		RequestBody json.RawMessage
	}
	compiler *jsonschema.Compiler
}

func readDescription(t *testing.T, s *lab.Sexton) (d described) {
	body := s.Call(viewer, "GET", "/v1/openapi.json", "").Expect(200, `"openapi":"3.1.0"`).Body
	lab.Check(t, json.Unmarshal([]byte(body), &d))
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(body))
	lab.Check(t, err)
	d.compiler = jsonschema.NewCompiler()
	lab.Check(t, d.compiler.AddResource("urn:api", document))
	if len(d.Paths) < 10 {
		t.Fatalf("too few paths: %s", body)
	}
	return d
}

// schema compiles the schema at a place in an operation.
func (d described) schema(t *testing.T, path, method string, place ...string) *jsonschema.Schema {
	t.Helper()
	pointer := "urn:api#/paths"
	for _, part := range slices.Concat([]string{path, strings.ToLower(method)}, place, []string{"schema"}) {
		pointer += "/" + url.PathEscape(strings.ReplaceAll(part, "/", "~1"))
	}
	schema, err := d.compiler.Compile(pointer)
	lab.Check(t, err)
	return schema
}

// check fails unless the document describes this answer.
func (d described) check(t *testing.T, path, method string, answer lab.Answer) {
	t.Helper()
	status := "default"
	if answer.Status < http.StatusBadRequest {
		status = fmt.Sprint(answer.Status)
	}
	schema := d.schema(t, path, method, "responses", status, "content", answer.Header.Get("Content-Type"))
	for line := range strings.Lines(answer.Body) {
		value, err := jsonschema.UnmarshalJSON(strings.NewReader(line))
		lab.Check(t, err)
		if err := schema.Validate(value); err != nil {
			t.Errorf("%s %s: %v\n%s", method, path, err, line)
		}
	}
}

func TestEveryRouteRefusesAMissingOrTooWeakToken(t *testing.T) {
	_, s, _ := prepare(t, "run", "")
	s.Start()
	weaker := map[string][]string{"maintenance": {viewer}, "admin": {viewer, maintainer}}
	for path, methods := range readDescription(t, s).Paths {
		for method, operation := range methods {
			method = strings.ToUpper(method)
			if method != http.MethodGet && operation.Role == "viewer" {
				t.Errorf("a viewer may %s %s", method, path)
			}
			s.Call("", method, path, "{}").Expect(401)
			s.Call(admin+"x", method, path, "{}").Expect(401)
			s.Call("", method, path, "{}", "Authorization", "Basic "+admin).Expect(401)
			for _, token := range weaker[operation.Role] {
				s.Call(token, method, path, "{}").Expect(403, "needs "+operation.Role)
			}
		}
	}
}

func TestTheHandlersAnswerAsTheDocumentSays(t *testing.T) {
	h, s, _ := prepare(t, "run", "")
	s.Start()
	s.WaitInventory(h, lab.Tenant)
	lab.Eventually(t, "a task", func() bool { return len(s.Tasks("state=done")) > 0 })
	d, id := readDescription(t, s), s.Tasks("state=done")[0].ID
	asked := `{"hub": "eu", "resource": "tenant", "state": "on", "name": "` + h.Create(lab.Tenant, lab.Name("tenant")).Name + `"}`
	d.check(t, "/v1/maintenance", "POST", s.Call(maintainer, "POST", "/v1/maintenance", asked).Expect(202))
	d.check(t, "/v1/alertmanager", "POST", s.Call(maintainer, "POST", "/v1/alertmanager", `{"alerts": [{"status": "firing"}]}`).Expect(202))
	for path, methods := range d.Paths {
		for method, operation := range methods {
			method = strings.ToUpper(method)
			query := url.Values{}
			for _, parameter := range operation.Parameters {
				if parameter.In == "query" {
					query.Set(parameter.Name, "")
				}
			}
			answer := s.Call(admin, method, strings.ReplaceAll(path, "{id}", id)+"?"+query.Encode(), "")
			if d.check(t, path, method, answer); strings.Contains(answer.Body, "no route") || strings.Contains(answer.Body, "unknown parameter") {
				t.Errorf("%s %s: %s", method, path, answer.Body)
			}
			if operation.RequestBody != nil {
				d.schema(t, path, method, "requestBody", "content", "application/json")
			}
		}
	}
}
