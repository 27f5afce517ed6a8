package api

import (
	"bytes"
	"cmp"
	"encoding"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/invopop/jsonschema"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
)

const (
	schemasPath = "#/components/schemas/"
	eventSchema = "events.Event"
)

func (a *api) openAPIRoutes() []route {
	document := sync.OnceValues(func() (json.RawMessage, error) { return describe(a.routes()) })
	return []route{get(route{path: "/v1/openapi.json", summary: "Get this description of the API"},
		func(*request) (json.RawMessage, error) { return document() })}
}

type operation struct {
	ID          string             `json:"operationId"`
	Summary     string             `json:"summary"`
	Description string             `json:"description"`
	Role        string             `json:"x-role"`
	Parameters  []parameter        `json:"parameters,omitempty"`
	RequestBody *payload           `json:"requestBody,omitempty"`
	Responses   map[string]payload `json:"responses"`
}

type parameter struct {
	Name        string             `json:"name"`
	In          string             `json:"in"`
	Description string             `json:"description,omitempty"`
	Required    bool               `json:"required,omitempty"`
	Schema      *jsonschema.Schema `json:"schema"`
}

type payload struct {
	Description string           `json:"description,omitempty"`
	Content     map[string]media `json:"content"`
}

type media struct {
	Schema *jsonschema.Schema `json:"schema"`
}

const documentFrame = `{
	"openapi": "3.1.0",
	"info": {"title": "Sexton", "version": "1", "license": {"name": "Apache-2.0", "identifier": "Apache-2.0"}},
	"security": [{"token": []}],
	"paths": %s,
	"components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}, "schemas": %s}
}`

// describe makes the OpenAPI document from the routes and their Go types.
func describe(routes []route) (json.RawMessage, error) {
	schemas, paths := schemaSet{}, map[string]map[string]operation{}
	for _, rt := range routes {
		if paths[rt.path] == nil {
			paths[rt.path] = map[string]operation{}
		}
		paths[rt.path][strings.ToLower(rt.method)] = schemas.operation(rt)
	}
	components := map[string]json.RawMessage{}
	for name, schema := range schemas {
		encoded, err := encodeSchemas(schema)
		if err != nil {
			return nil, err
		}
		components[name] = encoded
	}
	components[eventSchema] = json.RawMessage(strings.ReplaceAll(events.Schema, "#/", schemasPath+eventSchema+"/"))
	encodedPaths, err := encodeSchemas(paths)
	if err != nil {
		return nil, err
	}
	encodedComponents, err := json.Marshal(components)
	return fmt.Appendf(nil, documentFrame, encodedPaths, encodedComponents), err
}

// encodeSchemas points the references to where OpenAPI keeps definitions.
func encodeSchemas[T any](value T) ([]byte, error) {
	encoded, err := json.Marshal(value)
	return bytes.ReplaceAll(encoded, []byte("#/$defs/"), []byte(schemasPath)), err
}

// schemaSet collects the definitions that operations refer to.
type schemaSet jsonschema.Definitions

var (
	pathParameter = regexp.MustCompile(`\{(\w+)\}`)
	notWord       = regexp.MustCompile(`\W+`)
)

func (s schemaSet) operation(rt route) operation {
	answerType, meaning := "application/json", "The answer"
	if rt.streams {
		answerType, meaning = "application/x-ndjson", "One such document a line"
	}
	name := strings.TrimSuffix(notWord.ReplaceAllString(strings.TrimPrefix(rt.path, "/v1"), "_"), "_")
	answer := map[string]media{answerType: {s.of(rt.answer)}}
	problem := map[string]media{"application/problem+json": {s.of(reflect.TypeFor[apiv1.Problem]())}}
	op := operation{
		ID:      strings.ToLower(rt.method) + name,
		Summary: rt.summary, Description: "Needs at least the role " + rt.role.String() + ".", Role: rt.role.String(),
		Responses: map[string]payload{
			strconv.Itoa(cmp.Or(rt.status, http.StatusOK)): {meaning, answer},
			"default": {"An RFC 9457 problem", problem},
		},
	}
	text := &jsonschema.Schema{Type: "string"}
	for _, match := range pathParameter.FindAllStringSubmatch(rt.path, -1) {
		op.Parameters = append(op.Parameters, parameter{Name: match[1], In: "path", Required: true, Schema: text})
	}
	for _, name := range slices.Sorted(maps.Keys(rt.query)) {
		query := parameter{Name: name, In: "query", Description: rt.query[name], Schema: text}
		op.Parameters = append(op.Parameters, query)
	}
	for _, name := range slices.Sorted(maps.Keys(rt.headers)) {
		header := parameter{Name: name, In: "header", Description: rt.headers[name], Schema: text}
		op.Parameters = append(op.Parameters, header)
	}
	if rt.body != nil && rt.body != reflect.TypeFor[apiv1.None]() {
		op.RequestBody = &payload{Content: map[string]media{"application/json": {s.of(rt.body)}}}
	}
	if rt.cloudEvents {
		envelope := &jsonschema.Schema{
			Type: "object", Required: []string{"specversion", "id", "source", "type", "data"},
			Properties: jsonschema.NewProperties(),
		}
		envelope.Properties.Set("data", s.of(rt.body))
		op.RequestBody.Content[events.ContentType] = media{envelope}
	}
	return op
}

func (s schemaSet) of(t reflect.Type) *jsonschema.Schema {
	if t == nil {
		return &jsonschema.Schema{}
	}
	reflector := jsonschema.Reflector{
		Anonymous: true, AllowAdditionalProperties: true, Namer: schemaName, Mapper: ownEncoding,
	}
	schema := reflector.ReflectFromType(t)
	maps.Copy(s, schema.Definitions)
	schema.Definitions, schema.Version = nil, ""
	return schema
}

// schemaName has the package in it, as several packages have a Task or a Status.
func schemaName(t reflect.Type) string {
	if t.Name() == "" {
		return ""
	}
	name := path.Base(t.PkgPath()) + "." + notWord.ReplaceAllString(t.Name(), "_")
	return cmp.Or(publishedNames[name], name)
}

// publishedNames keeps the names under which generated clients know these schemas.
var publishedNames = map[string]string{
	"apiv1.Task": "task.Task", "apiv1.Request": "task.Request",
	"apiv1.Gone": "inventory.Gone", "apiv1.Watch": "inventory.Checkpoint", "apiv1.Leftover": "inventory.Hold",
	"apiv1.Brakes": "brake.State", "apiv1.Stop": "brake.Stop", "apiv1.DeadLetter": "bus.DeadLetter",
}

// ownEncoding describes the types whose JSON does not follow from their fields.
func ownEncoding(t reflect.Type) *jsonschema.Schema {
	switch {
	case t == reflect.TypeFor[events.Event]():
		return &jsonschema.Schema{Ref: schemasPath + eventSchema}
	case t.Implements(reflect.TypeFor[encoding.TextMarshaler]()) && !t.Implements(reflect.TypeFor[json.Marshaler]()):
		return &jsonschema.Schema{Type: "string"}
	}
	return nil
}
