package undo

import (
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-hq/sexton/internal/hub"
)

// dropTakenAddress drops the address or port of a Service that the API server has refused, so
// that it picks another. It reports whether there was one to drop.
func (i *Item) dropTakenAddress(refusal error) (dropped bool) {
	status, ok := errors.AsType[*apierrors.StatusError](refusal)
	if !ok || i.Resource != "services" || status.ErrStatus.Details == nil {
		return false
	}
	spec, _ := i.Manifest.Object["spec"].(map[string]any)
	ports, _ := spec["ports"].([]any)
	drop := func(fields map[string]any, key string) {
		if value, set := fields[key]; set {
			delete(fields, key)
			i.note("has another %s, as %v was taken", key, value)
			dropped = true
		}
	}
	for _, cause := range status.ErrStatus.Details.Causes {
		if strings.HasPrefix(cause.Field, "spec.clusterIP") && spec["clusterIP"] != "None" {
			drop(spec, "clusterIP")
			delete(spec, "clusterIPs")
		}
		for index, port := range ports {
			if cause.Field == fmt.Sprintf("spec.ports[%d].nodePort", index) {
				fields, _ := port.(map[string]any)
				drop(fields, "nodePort")
			}
		}
	}
	// For this port the server names no field.
	if apierrors.IsInternalError(refusal) {
		drop(spec, "healthCheckNodePort")
	}
	return dropped
}

// checkVolume lets go of a claim's volume if that is gone, and says what a person must do if it
// is still tied to the old claim. Undo changes no object that exists.
func (r *restorer) checkVolume(ctx context.Context, item *Item) error {
	const volumes = "persistentvolumes"
	name := item.text("spec", "volumeName")
	if item.Resource != "persistentvolumeclaims" || name == "" {
		return nil
	}
	if r.byPlace[place{item.Hub, volumes, "", name}] != nil {
		return nil
	}
	volume, err := r.hubs[item.Hub].Find(ctx, hub.Resource{Plural: volumes}, "", name, true)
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
		item.note(`binds to its old volume once you run: kubectl patch pv %s -p '{"spec":{"claimRef":{"uid":null}}}'`,
			name)
	}
	return nil
}
