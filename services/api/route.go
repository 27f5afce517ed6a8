package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"time"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/task"
	"github.com/sexton-hq/sexton/internal/text"
)

const ioTimeout = 10 * time.Second

var errStopping = errors.New("the server is stopping")

// route describes one operation. Build it with get, post or stream.
type route struct {
	path, summary string
	role          role
	// query describes the accepted parameters. Any other is refused.
	query map[string]string
	// headers describes the request headers that the route reads.
	headers map[string]string
	// status is that of a good answer, if it is not 200.
	status int
	// cloudEvents says that the body may also be the data of a CloudEvent.
	cloudEvents bool
	// public says that anyone may call the route, with any parameters. Its request has no caller.
	public bool

	method       string
	body, answer reflect.Type
	streams      bool
	serve        func(http.ResponseWriter, *request) error
}

// request is a request whose caller has been checked.
type request struct {
	*http.Request
	caller caller
	// answerHeader, if a handler sets it, is sent with a good answer.
	answerHeader http.Header
}

func (r *request) param(name string) string { return r.URL.Query().Get(name) }

// get completes a route that answers with one document.
func get[Answer any](rt route, handle func(*request) (Answer, error)) route {
	rt.method, rt.answer = http.MethodGet, reflect.TypeFor[Answer]()
	rt.serve = func(w http.ResponseWriter, r *request) error {
		answer, err := handle(r)
		if err == nil {
			maps.Copy(w.Header(), r.answerHeader)
			writeJSON(w, cmp.Or(rt.status, http.StatusOK), answer)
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
			deadline := time.Now().Add(ioTimeout)
			return errors.Join(control.SetWriteDeadline(deadline), encoder.Encode(item), control.Flush())
		})
		if err != nil && r.Context().Err() == nil {
			slog.Warn("an answer was cut short", "path", r.URL.Path, "error", err)
		}
		if err != nil && r.Header.Get(apiv1.ExplainCutHeader) == "true" {
			cause := cmp.Or(context.Cause(r.Context()), err)
			if errors.Is(cause, context.Canceled) { // Or the client has gone, and reads nothing.
				cause = errStopping
			}
			cut := apiv1.Cut{Problem: problemFor(cause)}
			_ = errors.Join(control.SetWriteDeadline(time.Now().Add(time.Second)), encoder.Encode(cut), control.Flush())
		}
		if err != nil {
			panic(http.ErrAbortHandler) // The status is sent; only a cut shows that more was due.
		}
		return control.SetWriteDeadline(time.Now().Add(ioTimeout))
	}
	return rt
}

func writeJSON[Answer any](w http.ResponseWriter, status int, answer Answer) {
	w.Header().Set("Content-Type", "application/json")
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(time.Minute))
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(answer) // The client has gone.
}

func (a *api) mount(routes []route) {
	for _, rt := range routes {
		a.Mux.Handle(rt.method+" "+rt.path, a.handler(rt))
	}
}

func (a *api) handler(rt route) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		r.Body = http.MaxBytesReader(w, r.Body, maxBody)
		if err := a.serve(rt, w, r); err != nil {
			if r.ContentLength != 0 {
				w.Header().Set("Connection", "close") // Or the refusal would wait for the rest of the body.
			}
			problemFor(err).Write(w)
		}
	}
}

func (a *api) serve(rt route, w http.ResponseWriter, r *http.Request) error {
	if rt.public {
		return rt.serve(w, &request{Request: r})
	}
	who, err := a.identify(r)
	if errors.Is(err, errUnknownCaller) {
		w.Header().Set("WWW-Authenticate", `Bearer realm="sexton"`)
	}
	if err != nil {
		return err
	}
	leave, err := who.admit()
	if err != nil {
		return err
	}
	defer leave()
	who, err = who.as(rt.role)
	if err != nil {
		return err
	}
	if r.ContentLength > maxBody {
		return errTooLarge
	}
	if r.Method != http.MethodPost {
		r = r.WithContext(bus.ForViewer(r.Context()))
	}
	if rt.streams {
		ctx, stop := context.WithCancelCause(r.Context())
		defer stop(nil)
		defer who.whenRevoked(func() { stop(errRightsChanged) })()
		r = r.WithContext(ctx)
		if who.person {
			go func(r *http.Request) { stop(a.whileUnchanged(r, who)) }(r.Clone(ctx))
		}
	}
	for name := range r.URL.Query() {
		if _, accepted := rt.query[name]; !accepted && rt.method != "" {
			hint := text.Suggest(name, slices.Sorted(maps.Keys(rt.query)))
			return apiv1.Errorf(http.StatusBadRequest, "unknown parameter %q; %s", name, hint)
		}
	}
	checked := &request{Request: r, caller: who}
	return a.explainMissingTask(checked, rt.serve(w, checked))
}

// explainMissingTask turns "there is no task" into a refusal, if the caller can see the
// task and only lacks the role on its hub.
func (a *api) explainMissingTask(r *request, err error) error {
	if err == nil || r.caller.role == viewer || problemFor(err).Status != http.StatusNotFound {
		return err
	}
	id := cmp.Or(r.PathValue("id"), r.param("task"))
	if id != "" {
		record, missing := a.findTask(&request{Request: r.Request, caller: r.caller.viewing()}, id)
		if missing == nil && !r.caller.sees(record.Hub) {
			return r.caller.refusedOn(record.Hub)
		}
	}
	return err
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
	case errors.Is(err, apiv1.ErrWrongState):
		status = http.StatusConflict
	case errors.Is(err, hub.ErrBadName):
		status = http.StatusBadRequest
	}
	return apiv1.Errorf(status, "%v", err)
}
