package api

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/safety/guard"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/task"
	"github.com/sexton-hq/sexton/internal/text"
	"github.com/sexton-hq/sexton/services/maintenance/requests"
)

const (
	maxName          = 253
	maxRequestReason = 1024
)

func (a *api) maintenanceRoutes() []route {
	rt := post(route{
		path: "/v1/maintenance", summary: "Ask for an object's maintenance state",
		role: maintainer, status: http.StatusAccepted, cloudEvents: true,
		headers: map[string]string{
			"Idempotency-Key": "Makes a repeat the same request. A CloudEvent's source and id do too",
		},
	}, func(r *request, body apiv1.MaintenanceRequest) (apiv1.Accepted, error) {
		accepted, err := a.submit(r, body, cmp.Or(r.Header.Get("Idempotency-Key"), rand.Text()), false)
		r.answerHeader = http.Header{"Location": {accepted.URL}}
		return accepted, err
	})
	serve := rt.serve
	rt.serve = func(w http.ResponseWriter, r *request) error {
		if err := unwrapCloudEvent(r); err != nil {
			return err
		}
		return serve(w, r)
	}
	return []route{rt}
}

// submit accepts a request, or finds that it was before. With anyBody, a key that
// is known makes a repeat whatever the request now says.
func (a *api) submit(
	r *request, body apiv1.MaintenanceRequest, key string, anyBody bool,
) (accepted apiv1.Accepted, err error) {
	body.Hub, err = a.checkRequest(r, body)
	if err != nil {
		return accepted, err
	}
	digest := fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q",
		[]string{body.Hub, body.Resource, body.Namespace, body.Name, *body.State, body.Reason, body.Batch})))[:32]
	t, err := a.earlierRequest(r, key)
	accepted.Repeat = t != nil
	if t == nil && err == nil {
		t, err = a.newRequest(r, body, requests.ID(body.Hub, r.caller.name, key), digest)
	}
	if err != nil {
		return accepted, err
	}
	if t.Request.Digest != digest && !anyBody {
		return accepted, apiv1.Errorf(http.StatusConflict, "the idempotency key was used for another request, %s", t.ID)
	}
	accepted.ID, accepted.URL, accepted.Task = t.ID, "/v1/tasks/"+t.ID, a.shownTask(r.caller, t)
	return accepted, nil
}

// checkRequest makes the checks that need no hub, and returns the hub's name.
func (a *api) checkRequest(r *request, body apiv1.MaintenanceRequest) (string, error) {
	bad := func(format string, args ...any) (string, error) {
		return "", apiv1.Errorf(http.StatusBadRequest, format, args...)
	}
	names := []string{body.Hub, body.Resource, body.Namespace, body.Name, body.Batch}
	switch {
	case body.Resource == "" || body.Name == "" || body.State == nil:
		return bad("a request needs a resource, a name and a state; the state \"\" ends a maintenance")
	case slices.ContainsFunc(names, func(s string) bool { return len(s) > maxName }):
		return bad("hub, resource, namespace, name and batch may each have at most %d bytes", maxName)
	case len(body.Reason) > maxRequestReason:
		return bad("the reason is longer than %d bytes", maxRequestReason)
	case len(content.IsPathSegmentName(body.Name))+len(content.IsPathSegmentName(body.Namespace)) > 0:
		return bad("%q cannot be an object's name, or %q its namespace", body.Name, body.Namespace)
	case !rule.IsState(*body.State):
		return bad("%q is not a state: one has at most 63 letters, digits and any of . _ -",
			text.Clip(*body.State, 100))
	case len(r.caller.states) > 0 && !slices.Contains(r.caller.states, *body.State):
		return "", apiv1.Errorf(http.StatusForbidden, "the token %q may not ask for the state %q, only for %q",
			r.caller.name, *body.State, r.caller.states)
	}
	hubs, err := a.hubsFor(r, body.Hub)
	if err != nil {
		return "", err
	}
	if len(hubs) != 1 {
		return bad("the hub is missing; %s", text.Suggest("", hubs))
	}
	return hubs[0], nil
}

// earlierRequest returns the request that has this key, on any hub, or nil. A key
// lasts for the log's retention after its latest use.
func (a *api) earlierRequest(r *request, key string) (*apiv1.Task, error) {
	hubs, _ := a.hubsFor(r, "") // checkRequest has already let this caller in.
	for _, name := range hubs {
		earlier, err := a.Tasks.Retain(r.Context(), name, requests.ID(name, r.caller.name, key))
		if err != nil {
			return nil, err
		}
		if earlier != nil {
			return earlier.View(), requests.NewStore(a.Bus).Resubmit(r.Context(), earlier)
		}
	}
	return nil, nil
}

// newRequest binds a request to the object that has the name now.
func (a *api) newRequest(r *request, body apiv1.MaintenanceRequest, id, digest string) (*apiv1.Task, error) {
	reading, cancel := context.WithTimeout(r.Context(), hubPatience)
	defer cancel()
	object, err := a.requestedObject(reading, body)
	if err != nil {
		return nil, err
	}
	chosen, err := a.requestRule(object, *body.State)
	if err != nil {
		return nil, err
	}
	if err := a.checkReach(reading, r.caller, object, chosen, *body.State); err != nil {
		return nil, err
	}
	place := chosen.Watch.Maintenance
	if !chosen.DryRun {
		write := requests.Write{Mark: requests.ByRequest(id, *body.State), Place: place, Reason: body.Reason}
		if err := dryRunWrite(reading, object, write); err != nil {
			return nil, err
		}
	}
	change := events.Maintenance{Source: place.Source(), State: *body.State, Previous: chosen.State(object)}
	// Once begun, the request is stored whole even if its sender hangs up.
	return requests.NewStore(a.Bus).Submit(context.WithoutCancel(r.Context()),
		task.Subject{Hub: body.Hub, Rule: chosen.Ref(), Owner: a.state().Rules.Fit(object.Summary())},
		apiv1.Request{Maintenance: change, Reason: body.Reason, Digest: digest},
		apiv1.Origin{Request: events.Request{ID: id, Batch: body.Batch}, Actor: r.caller.name})
}

// checkReach refuses a limited token that would end a state which it may not set, replace a
// request for one, or start work on a hub that is not its own.
func (a *api) checkReach(ctx context.Context, who caller, object *hub.Object, chosen *rule.Rule, state string) error {
	hubName := object.Type.Hub.Name
	for _, work := range a.state().Rules.On(hubName).Watching(object.Ref().Resource) {
		if err := a.mayCause(who, hubName, work.Name, nil); err != nil && work.Trigger.Fires(false, state) {
			return err
		}
	}
	if len(who.states) == 0 {
		return nil
	}
	awaited, err := requests.NewStore(a.Bus).Unwritten(ctx, hubName, object)
	for _, current := range []string{chosen.State(object), awaited} {
		if !policy.MayReplace(who.states, current) {
			return apiv1.Errorf(http.StatusForbidden, "%s has, or is about to get, the state %q, "+
				"which the token %q may not set, and so may not end", object.Ref(), current, who.name)
		}
	}
	return err
}

func (a *api) requestedObject(ctx context.Context, body apiv1.MaintenanceRequest) (*hub.Object, error) {
	client, err := a.Manager.Clients.Get(body.Hub)
	if err != nil {
		return nil, err
	}
	resource, err := client.Lookup(ctx, body.Resource, a.state().Rules.On(body.Hub).Resources())
	if err != nil {
		return nil, err
	}
	if err := a.Inventory.Verify(ctx, client); err != nil {
		return nil, err
	}
	kind, err := client.Resolve(ctx, resource)
	switch {
	case hub.IsAbsent(err):
		return nil, apiv1.Errorf(http.StatusNotFound, "%v", err)
	case err != nil:
		return nil, err
	case kind.Namespaced && body.Namespace == "":
		return nil, apiv1.Errorf(http.StatusBadRequest, "the namespace is missing, and a %s has one", kind.Kind)
	case !kind.Namespaced && body.Namespace != "":
		return nil, apiv1.Errorf(http.StatusBadRequest, "a %s has no namespace", kind.Kind)
	}
	object, err := kind.Get(ctx, body.Namespace, body.Name)
	if object == nil && err == nil {
		ref := events.Ref{Kind: kind.Kind, Namespace: body.Namespace, Name: body.Name}
		err = apiv1.Errorf(http.StatusNotFound, "there is no %s on hub %s", ref, body.Hub)
	}
	return object, err
}

// requestRule picks where the state goes. Of the rules that match, one that acts
// comes before a dry run, and then one that the state triggers.
func (a *api) requestRule(object *hub.Object, state string) (best *rule.Rule, _ error) {
	better := func(r *rule.Rule) bool {
		if r.DryRun != best.DryRun {
			return best.DryRun
		}
		return r.Parent.Trigger.Fires(false, state) && !best.Parent.Trigger.Fires(false, state)
	}
	for _, r := range requests.Rules(a.state().Rules).On(object.Type.Hub.Name).Watching(object.Ref().Resource) {
		matches, err := r.Parent.Matches(object)
		if err != nil {
			return nil, apiv1.Errorf(http.StatusUnprocessableEntity, "rule %s: %v", r.Parent.Name, err)
		}
		if matches && (best == nil || better(r)) {
			best = r
		}
	}
	if best == nil {
		return nil, apiv1.Errorf(http.StatusUnprocessableEntity,
			"%s matches no rule with a watch.maintenance that can be written", object.Ref())
	}
	return best, nil
}

// dryRunWrite asks the hub whether it would take the write, so that the sender hears
// of a refusal at once.
func dryRunWrite(ctx context.Context, object *hub.Object, write requests.Write) error {
	result, err := guard.Rehearse(ctx, object, write.Fields(object))
	if cause, unknown := apierrors.StatusCause(err, metav1.CauseTypeFieldValueNotSupported); unknown {
		return apiv1.Errorf(http.StatusUnprocessableEntity, "unknown state %q: %s", write.State, cause.Message)
	}
	switch {
	case apierrors.IsInvalid(err), deniedByAdmission(err):
		return apiv1.Errorf(http.StatusConflict, "the hub forbids the state %q: %v", write.State, err)
	case err != nil:
		return fmt.Errorf("trying the state on %s: %w", object.Ref(), err)
	case write.Place.Read(result) != write.State:
		return apiv1.Errorf(http.StatusConflict, "%s would not keep the state %q in %s",
			object.Ref(), write.State, write.Place.Source())
	}
	return nil
}
