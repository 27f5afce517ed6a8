package undo

import (
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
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
