package api

import (
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"time"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/owner"
	"github.com/sexton-hq/sexton/internal/task"
	"github.com/sexton-hq/sexton/internal/text"
)

const (
	maxBody   = 1 << 20
	ioTimeout = 10 * time.Second
)

// route describes one operation. Build it with get, post or stream.
type route struct {
	path, summary string
	role          role
	// query describes the accepted parameters. Any other is refused.
	query map[string]string

	method       string
	body, answer reflect.Type
	streams      bool
	serve        func(http.ResponseWriter, *request) error
}

// request is a request whose token has been checked.
type request struct {
	*http.Request
	caller caller
}

func (r *request) param(name string) string { return r.URL.Query().Get(name) }

// get completes a route that answers with one document.
func get[Answer any](rt route, handle func(*request) (Answer, error)) route {
	rt.method, rt.answer = http.MethodGet, reflect.TypeFor[Answer]()
	rt.serve = func(w http.ResponseWriter, r *request) error {
		answer, err := handle(r)
		if err == nil {
			writeJSON(w, http.StatusOK, answer)
		}
		return err
	}
	return rt
}

// post completes a route that takes a document and answers with one.
func post[Body, Answer any](rt route, handle func(*request, Body) (Answer, error)) route {
	rt = get(rt, func(r *request) (answer Answer, _ error) {
		body, err := readJSON[Body](r)
		if err != nil {
			return answer, err
		}
		return handle(r, body)
	})
	rt.method, rt.body = http.MethodPost, reflect.TypeFor[Body]()
	return rt
}

// stream completes a route that answers with a document a line. handle checks
// the request, and returns the function that produces them.
func stream[Item any](rt route, handle func(*request) (func(send func(Item) error) error, error)) route {
	rt.method, rt.answer, rt.streams = http.MethodGet, reflect.TypeFor[Item](), true
	rt.serve = func(w http.ResponseWriter, r *request) error {
		produce, err := handle(r)
		if err != nil {
			return err
		}
		w.Header().Set("Content-Type", "application/x-ndjson")
		control, encoder := http.NewResponseController(w), json.NewEncoder(w)
		_ = control.SetReadDeadline(time.Time{})
		_ = control.Flush()
		err = produce(func(item Item) error {
			return errors.Join(control.SetWriteDeadline(time.Now().Add(ioTimeout)), encoder.Encode(item), control.Flush())
		})
		if err != nil {
			panic(http.ErrAbortHandler) // The status is sent; only a cut shows that more was due.
		}
		return control.SetWriteDeadline(time.Now().Add(ioTimeout))
	}
	return rt
}

func readJSON[Body any](r *request) (body Body, _ error) {
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&body)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return body, apiv1.Errorf(http.StatusRequestEntityTooLarge, "the body is larger than 1 MiB")
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return body, apiv1.Errorf(http.StatusBadRequest, "the body: %v", err)
	}
	return body, nil
}

func writeJSON[Answer any](w http.ResponseWriter, status int, answer Answer) {
	w.Header().Set("Content-Type", "application/json")
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(time.Minute))
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(answer) // The client has gone.
}

func (a *api) handler(rt route) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		if r.ContentLength != 0 {
			_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(ioTimeout))
		}
		r.Body = http.MaxBytesReader(w, r.Body, maxBody)
		if err := a.serve(rt, w, r); err != nil {
			problemFor(err).Write(w)
		}
	}
}

func (a *api) serve(rt route, w http.ResponseWriter, r *http.Request) error {
	who, known := a.tokens.identify(r)
	if !known {
		w.Header().Set("WWW-Authenticate", `Bearer realm="sexton"`)
		return apiv1.Errorf(http.StatusUnauthorized, "the bearer token is missing or wrong")
	}
	if who.role < rt.role {
		return apiv1.Errorf(http.StatusForbidden, "the token %q may not do this", who.name)
	}
	for name := range r.URL.Query() {
		if _, accepted := rt.query[name]; !accepted && rt.method != "" {
			return apiv1.Errorf(http.StatusBadRequest, "unknown parameter %q; %s", name, text.Suggest(name, slices.Sorted(maps.Keys(rt.query))))
		}
	}
	return rt.serve(w, &request{Request: r, caller: who})
}

// problemFor takes an error with no better explanation to be the bus's or a hub's.
func problemFor(err error) *apiv1.Problem {
	if problem, ok := errors.AsType[*apiv1.Problem](err); ok {
		return problem
	}
	status := http.StatusServiceUnavailable
	switch {
	case errors.Is(err, task.ErrNotFound):
		status = http.StatusNotFound
	case errors.Is(err, task.ErrWrongState):
		status = http.StatusConflict
	case errors.Is(err, owner.ErrBadName):
		status = http.StatusBadRequest
	}
	return apiv1.Errorf(status, "%v", err)
}

// hubsFor returns the hubs that a request covers: the named one, or all that the
// caller may see.
func (a *api) hubsFor(r *request, named string) ([]string, error) {
	visible := slices.DeleteFunc(slices.Clone(a.Hubs), func(hub string) bool { return !r.caller.sees(hub) })
	switch {
	case named == "":
		return visible, nil
	case !r.caller.sees(named):
		return nil, apiv1.Errorf(http.StatusForbidden, "the token %q may not use the hub %q", r.caller.name, named)
	case !slices.Contains(visible, named):
		return nil, apiv1.Errorf(http.StatusNotFound, "there is no hub %q; %s", named, text.Suggest(named, visible))
	}
	return []string{named}, nil
}

// resourceFor returns the "plural.group" that a word names on these hubs.
func (a *api) resourceFor(r *request, hubs []string, word string) (resource string, err error) {
	for _, name := range hubs {
		client, failure := a.Clients.Get(name)
		if failure != nil {
			return "", failure
		}
		found, failure := owner.Lookup(r.Context(), a.Config, client, word)
		if failure == nil {
			return found.String(), nil
		}
		err = failure
	}
	return "", err
}
