package undo

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-hq/sexton/internal/hub"
)

// freeVolume is the command that lets a volume bind to whichever claim has its old claim's name.
const freeVolume = `kubectl patch pv %s -p '{"spec":{"claimRef":{"uid":null}}}'`

// freeForClaim lets a volume bind again if the very claim that it had is in the plan. Without
// a UID, its claimRef would fit any claim of that name.
func (p *Plan) freeForClaim(item *Item) {
	uid := item.text("spec", "claimRef", "uid")
	if item.Resource != volumes || uid == "" {
		return
	}
	claim := p.byUID[uid]
	if claim == nil || claim.UID != uid {
		item.keepReleased(uid)
		return
	}
	item.claim = claim
	item.drop("spec", "claimRef", "uid")
}

// keepReleased leaves a volume tied to its old claim, and keeps Kubernetes from reclaiming it for that.
func (i *Item) keepReleased(claimUID string) {
	i.set(claimUID, "spec", "claimRef", "uid")
	i.note("stays tied to its old claim %s/%s, which this undo does not create; "+
		"to give its data to a new claim of that name, run: "+freeVolume,
		i.text("spec", "claimRef", "namespace"), i.text("spec", "claimRef", "name"), i.Name)
	reclaim := i.text("spec", "persistentVolumeReclaimPolicy")
	if reclaim == "Delete" || reclaim == "Recycle" {
		i.set("Retain", "spec", "persistentVolumeReclaimPolicy")
		i.note("has the reclaim policy Retain instead of %s, so that its data stays", reclaim)
	}
}

// checkClaim keeps a freed volume from another claim that has taken its claim's name. One that an
// earlier run has restored names the volume.
func (i *Item) checkClaim(ctx context.Context, hubs Hubs) error {
	if i.claim == nil || i.claim.Result == Missing {
		return nil
	}
	if i.claim.Result == Failed {
		return fmt.Errorf("it needs %s: %w", i.claim.Ref, i.claim.Err)
	}
	live, err := hubs[i.Hub].Find(ctx, hub.Claims, i.claim.Namespace, i.claim.Name, true)
	if err != nil {
		return fmt.Errorf("reading its claim: %w", err)
	}
	var wanted string
	if live != nil {
		wanted, _, _ = unstructured.NestedString(live.Content, "spec", "volumeName")
	}
	if wanted != i.Name {
		i.keepReleased(i.claim.UID)
	}
	return nil
}

// checkVolume lets go of a claim's volume if that is gone, and says what a person must do if it
// is still tied to the old claim. Undo changes no object that exists.
func (r *restorer) checkVolume(ctx context.Context, item *Item) error {
	name := item.text("spec", "volumeName")
	if item.Resource != claims || name == "" {
		return nil
	}
	if r.byPlace[place{item.Hub, volumes, "", name}] != nil {
		return nil
	}
	volume, err := r.hubs[item.Hub].Find(ctx, hub.Volumes, "", name, true)
	if err != nil {
		return fmt.Errorf("finding out whether its volume is still there: %w", err)
	}
	if volume == nil || volume.Terminating() {
		item.drop("spec", "volumeName")
		item.note("gets a new, empty volume, as %s is gone", name)
		return nil
	}
	boundTo, _, _ := unstructured.NestedString(volume.Content, "spec", "claimRef", "uid")
	if boundTo == item.UID {
		item.note("binds to its old volume once you run: "+freeVolume, name)
	}
	return nil
}
