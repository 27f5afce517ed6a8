package promises

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/test/lab"
)

func TestRoutesAreKept(t *testing.T) {
	forEachRelease(t, func(t *testing.T, released, today lab.Build) {
		h := cluster.Use(t)
		h.Grant(rulesOf(printedRoles(t, released, "--preset", "ocm"))...)
		routes := func(build lab.Build) surface {
			s := h.Prepare("rules: [{preset: ocm}]\n")
			s.Binary = build.Binary
			s.Start()
			defer s.Stop()
			return routesOf(t, get(t, s, "/v1/openapi.json"))
		}
		expectKept(t, routes(released), routes(today),
			"GET /v1/tasks query state",
			"GET /v1/tasks 200 application/json.items[].owner.uid",
			"GET /v1/events 200 application/x-ndjson.data.receipts[].target.name",
			"POST /v1/maintenance header Idempotency-Key",
			"POST /v1/maintenance body application/json.state",
		)
	})
}

// operation is the part of an OpenAPI operation that a client depends on.
type operation struct {
	ID         string `json:"operationId"`
	Role       string `json:"x-role"`
	Parameters []struct {
		Name, In string
		Required bool
		Schema   json.RawMessage
	}
	RequestBody payload
	Responses   map[string]payload
}

type payload struct {
	Required bool
	Content  map[string]struct{ Schema json.RawMessage }
}

// routesOf reads an OpenAPI document.
func routesOf(t *testing.T, document []byte) surface {
	s := newSurface()
	requests := schemaReader{surface: s, t: t, document: document, direction: input}
	answers := schemaReader{surface: s, t: t, document: document, direction: output}
	for path, methods := range decode[struct {
		Paths map[string]map[string]operation
	}](t, document).Paths {
		for method, op := range methods {
			route := strings.ToUpper(method) + " " + path
			s.offers[route] = "for the role " + op.Role
			s.offers[route+" operationId"] = op.ID
			for _, parameter := range op.Parameters {
				requests.add(route+" "+parameter.In+" "+parameter.Name, parameter.Schema)
				if parameter.Required {
					s.demands[demand{on: route, field: parameter.Name}] = true
				}
			}
			if op.RequestBody.Required {
				s.demands[demand{on: route, field: "a body"}] = true
			}
			for mediaType, body := range op.RequestBody.Content {
				requests.add(route+" body "+mediaType, body.Schema)
			}
			for status, answer := range op.Responses {
				for mediaType, body := range answer.Content {
					answers.add(route+" "+status+" "+mediaType, body.Schema)
				}
			}
		}
	}
	return s
}
