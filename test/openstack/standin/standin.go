// Package standin is a small Keystone, Nova and Placement in one HTTP handler, for
// tests and demos that have no root. It copies the real ones' surprises, at the
// microversions that Sexton uses. The suite in test/openstack runs against both.
package standin

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/uuid"
)

// Where the services are.
const (
	KeystonePath  = "/identity/v3"
	NovaPath      = "/compute/v2.1"
	PlacementPath = "/placement"
)

// Password is that of the user "admin", in the project "admin" of the default domain.
const Password = "stand-in-password"

// Cloud is the whole state. It keeps everything, so it is for short runs.
type Cloud struct {
	mux *http.ServeMux

	mu sync.Mutex
	// secrets holds the application credentials by id.
	secrets    map[string]string
	tokens     map[string]bool
	agents     map[string]*agent
	services   []*service
	aggregates []*aggregate
	servers    []*server
	migrations []*migration
	providers  []*provider
	consumers  map[string]*consumer
	cellDown   bool
}

// New returns a cloud with no hosts.
func New() *Cloud {
	c := &Cloud{
		mux: http.NewServeMux(), secrets: map[string]string{}, tokens: map[string]bool{},
		agents: map[string]*agent{}, consumers: map[string]*consumer{},
	}
	c.routeKeystone()
	c.routeServices()
	c.routeAggregates()
	c.routeServers()
	c.routePlacement()
	return c
}

func (c *Cloud) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.runAgents()
	c.mux.ServeHTTP(w, r)
}

// SetCellDown makes the cell's database refuse connections, or accept them again.
func (c *Cloud) SetCellDown(down bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cellDown = down
}

// object is a JSON object.
type object = map[string]any

// reply is a status, with a body or with the message of an error.
type reply struct {
	status  int
	body    object
	message string
}

var noContent = reply{status: http.StatusNoContent}

func ok(key string, value any) reply { return reply{status: http.StatusOK, body: object{key: value}} }

func refuse(status int, format string, args ...any) reply {
	return reply{status: status, message: fmt.Sprintf(format, args...)}
}

func notFound(what, id string) reply {
	return refuse(http.StatusNotFound, "%s %s could not be found.", what, id)
}

// route serves a path below base to callers with a token.
func (c *Cloud) route(method, base, path string, handle func(*http.Request) reply) {
	c.mux.HandleFunc(method+" "+base+path, func(w http.ResponseWriter, r *http.Request) {
		answer := refuse(http.StatusUnauthorized, "The request you have made requires authentication.")
		if c.tokens[r.Header.Get("X-Auth-Token")] {
			answer = handle(r)
		}
		w.Header().Set("OpenStack-API-Version", r.Header.Get("OpenStack-API-Version"))
		answer.send(w, base)
	})
}

func (r reply) send(w http.ResponseWriter, base string) {
	switch {
	case r.message != "" && base == PlacementPath:
		r.body = object{"errors": []object{{"status": r.status, "detail": r.message}}}
	case r.message != "":
		r.body = object{"error": object{"code": r.status, "message": r.message}}
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(r.status)
	if r.body != nil {
		_ = json.NewEncoder(w).Encode(r.body) // The caller has left.
	}
}

// withBody decodes the request's body for handle.
func withBody[T any](handle func(*http.Request, T) reply) func(*http.Request) reply {
	return func(r *http.Request) reply {
		var body T
		if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
			return refuse(http.StatusBadRequest, "Malformed request body: %v", err)
		}
		return handle(r, body)
	}
}

func newID() string { return string(uuid.NewUUID()) }

func find[T any](items []*T, matches func(*T) bool) *T {
	if i := slices.IndexFunc(items, matches); i >= 0 {
		return items[i]
	}
	return nil
}

// filter never returns nil, which would be null in JSON.
func filter[T any](items []*T, matches func(*T) bool) []*T {
	return slices.DeleteFunc(append([]*T{}, items...), func(item *T) bool { return !matches(item) })
}

func without[T any](items []*T, item *T) []*T {
	return filter(items, func(other *T) bool { return other != item })
}
