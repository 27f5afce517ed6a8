package api

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/rule/expr"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/task"
	"github.com/sexton-hq/sexton/internal/text"
)

func (a *api) scanRoutes() []route {
	rt := route{path: "/v1/scan", summary: "Open a held task for an owner that a scan found missing", role: admin}
	return []route{post(rt, a.adopt)}
}

// adopt opens a held task for an orphan. The client's scan is only a reason to
// check: the owner's absence is confirmed here, and again by every attempt.
func (a *api) adopt(r *request, orphan apiv1.Orphan) (*apiv1.Task, error) {
	if orphan.Cluster == "" || orphan.ScannedAt.IsZero() || orphan.Owner.Name+orphan.Owner.UID == "" && len(orphan.Fields) == 0 {
		return nil, apiv1.Errorf(http.StatusBadRequest,
			"give the cluster, the time of the scan, and the owner's name or uid, or its fields")
	}
	cleanup := a.rulesFor(r.caller).Get(orphan.Rule)
	if cleanup == nil {
		return nil, a.unknownRule(r.caller, orphan.Rule)
	}
	h, err := a.hubOfCluster(r, orphan.Cluster, cleanup)
	if err != nil {
		return nil, err
	}
	if err := a.mayCause(r.caller, h.Name, cleanup.Name, nil); err != nil {
		return nil, err
	}
	resource, watched := cleanup.Watched(orphan.Owner.Resource)
	if !watched || cleanup.Action.Trace == nil || !cleanup.Replayable() {
		return nil, apiv1.Errorf(http.StatusBadRequest, "rule %s does not clean up after deleted %s",
			cleanup.Name, orphan.Owner.Resource)
	}
	kind, err := h.Resolve(r.Context(), resource)
	if err != nil {
		return nil, err
	}
	for name, value := range orphan.Fields {
		if !cleanup.Watch.Fields[name].IsSet() || value == "" || len(value) > expr.MaxValue {
			return nil, apiv1.Errorf(http.StatusBadRequest, "rule %s has no field %q, or its value is empty or too long",
				cleanup.Name, text.Clip(name, 100))
		}
	}
	if orphan.Owner.Name+orphan.Owner.UID == "" {
		orphan.Owner, err = a.ownerByFields(r.Context(), kind, cleanup, orphan)
		if err != nil {
			return nil, err
		}
	}
	gone, err := a.identifyOrphan(r.Context(), kind, orphan.Owner)
	if err != nil {
		return nil, err
	}
	// A field that neither the dependents nor the inventory know is empty, and selects nothing.
	gone.Fields = expr.MergeFields(cleanup.Watch.Fields.With(orphan.Fields), gone.Fields)
	if kept := policy.KeptOnPurpose(gone); !kept.Allows() {
		return nil, apiv1.Errorf(http.StatusConflict, "%s", kept.Message)
	}
	fence := slices.MinFunc([]time.Time{orphan.ScannedAt, h.Now()}, time.Time.Compare).Truncate(time.Second).UTC()
	subject := task.Subject{Hub: h.Name, Rule: cleanup.Ref(), Owner: gone}
	return a.Tasks.Steer(r.Context(), h.Name, subject.TaskID(), task.Revive{
		Subject: subject, Actor: r.caller.name, Reason: reasonOf(orphan.Reason), Type: events.OperatorScan,
		Gone: inventory.Gone{Fence: fence, Inferred: true},
		Gate: &policy.Gate{Reason: policy.Orphaned, Message: "a scan at " + fence.Format(time.RFC3339) +
			" found its dependents without it; \"sexton approve\" lets this task run"},
	})
}

// hubOfCluster goes by the cluster's identity, as a scan with only a kubeconfig
// does not know the hub's name, and may have been of another cluster altogether.
func (a *api) hubOfCluster(r *request, cluster string, cleanup *rule.Rule) (*hub.Hub, error) {
	hubs, err := a.hubsFor(r, "")
	if err != nil {
		return nil, err
	}
	for _, name := range hubs {
		known, err := a.Inventory.Cluster(r.Context(), name)
		if err != nil {
			return nil, err
		}
		if known == cluster && cleanup.AppliesTo(name) {
			h, err := a.Manager.Clients.Get(name)
			if err != nil {
				return nil, err
			}
			return h, a.Inventory.Verify(r.Context(), h)
		}
	}
	return nil, apiv1.Errorf(http.StatusNotFound,
		"the scanned cluster is not one of this server's hubs for rule %s; check the kubeconfig", cleanup.Name)
}

// identifyOrphan completes an owner's identity, and confirms that it does not exist.
func (a *api) identifyOrphan(
	ctx context.Context, kind *hub.Type, found events.Ref,
) (gone events.Object, _ error) {
	// An owner that is known by its UID alone goes by that, which nothing is named.
	gone.Ref = events.Ref{
		Resource: kind.Resource.String(), Kind: kind.Kind, Name: cmp.Or(found.Name, found.UID), UID: found.UID,
	}
	if kind.Namespaced && found.Name == "" {
		gone.Namespace = cmp.Or(found.Namespace, "default")
	} else if kind.Namespaced {
		gone.Namespace = found.Namespace
	}
	if len(validation.IsDNS1123Subdomain(gone.Name)) > 0 || len(validation.IsValidLabelValue(gone.UID)) > 0 ||
		kind.Namespaced && len(validation.IsDNS1123Label(gone.Namespace)) > 0 {
		return gone, apiv1.Errorf(http.StatusBadRequest,
			"the owner's namespace, name or uid is not one that a %s can have", kind.Kind)
	}
	selection := hub.Selection{Namespace: gone.Namespace, Name: gone.Name}
	if found.UID != "" {
		selection = hub.Selection{}
	}
	_, err := kind.List(ctx, selection, false, func(live *hub.Object) error {
		if string(live.UID) == gone.UID || live.Namespace == gone.Namespace && live.Name == gone.Name {
			return apiv1.Errorf(http.StatusConflict, "%s exists", live.Ref())
		}
		return nil
	})
	if err != nil {
		return gone, err
	}

	// Only a name's latest known UID may act, so a name that the inventory knows
	// keeps its UID, and with it its labels and any person's skip.
	row, err := a.Inventory.Entries.Get(ctx, inventory.Key(kind.Hub.Name, gone.Ref))
	entry := row.Value
	switch {
	case err != nil:
		return gone, err
	case entry == nil:
		hash := sha256.Sum256([]byte(row.Key))
		gone.UID = cmp.Or(gone.UID, fmt.Sprintf("orphan-%x", hash[:12]))
		return gone, nil
	case entry.Gone == nil:
		return gone, apiv1.Errorf(http.StatusConflict, "the watcher has yet to record the deletion of %s", gone.Ref)
	case gone.UID != "" && policy.IsSuperseded(gone.UID, "", entry.Object.UID):
		return gone, apiv1.Errorf(http.StatusConflict, "the name of %s has passed to a newer one since", gone.Ref)
	default:
		return entry.Object, nil
	}
}

// ownerByFields names an owner that is known only by its fields, and confirms that none has them now. It is
// the last that went with them, so that its "keep it" or its skip counts. If that is forgotten, a name is made up.
func (a *api) ownerByFields(
	ctx context.Context, kind *hub.Type, cleanup *rule.Rule, orphan apiv1.Orphan,
) (events.Ref, error) {
	has := func(kept []events.Field) bool {
		return expr.HasValues(cleanup.Watch.Fields.Values(kept), orphan.Fields)
	}
	_, err := kind.List(ctx, hub.Selection{}, cleanup.FieldsNeedContent(), func(live *hub.Object) error {
		if has(cleanup.FieldsOf(live)) {
			return apiv1.Errorf(http.StatusConflict, "%s has %s", live.Ref(), text.Pairs(orphan.Fields))
		}
		return nil
	})
	if err != nil {
		return events.Ref{}, err
	}
	hash := sha256.Sum256([]byte(text.Pairs(orphan.Fields)))
	owner := events.Ref{Namespace: cmp.Or(orphan.Owner.Namespace, "default"), Name: fmt.Sprintf("unknown-%x", hash[:6])}
	var latest time.Time
	keys := inventory.KeysOf(kind.Hub.Name, kind.Resource.String())
	err = a.Inventory.Entries.Scan(ctx, keys, func(row bus.Row[inventory.Entry]) {
		entry, went := row.Value, kind.Hub.Now() // The watcher may have yet to record its deletion.
		if entry.Gone != nil {
			went = entry.Gone.Fence
		}
		inScope := cmp.Or(orphan.Owner.Namespace, entry.Object.Namespace) == entry.Object.Namespace
		if inScope && has(entry.Object.Fields) && went.After(latest) {
			owner, latest = events.Ref{Namespace: entry.Object.Namespace, Name: entry.Object.Name}, went
		}
	})
	return owner, err
}
