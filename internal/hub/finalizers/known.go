// Package finalizers knows what finalizers stand for: what Kubernetes' own are waiting
// for, and whose the well-known ones are.
package finalizers

import (
	_ "embed"
	"slices"
	"strings"
	"sync"

	"sigs.k8s.io/yaml"

	"github.com/sexton-hq/sexton/internal/hub"
)

// Known describes a well-known finalizer.
type Known struct {
	// Name and Also are its names. One that ends in * stands for all that start so.
	Name string   `json:"name"`
	Also []string `json:"also"`
	// Groups, if set, are the only API groups that the entry is about.
	Groups []string `json:"groups"`
	// Controller is who removes it.
	Controller string `json:"controller"`
	// Workloads are parts of the name of its Deployment or StatefulSet. They are left out
	// where that name varies, or the controller often runs outside the cluster.
	Workloads []string `json:"workloads"`
	// WaitsFor is what that controller waits for, and Leaks what is left if it is forced.
	WaitsFor string `json:"waitsFor"`
	Leaks    string `json:"leaks"`
	// Abandoned says that the project which named it no longer removes it.
	Abandoned bool `json:"abandoned"`
}

//go:embed known.yaml
var knownYAML []byte

var table = sync.OnceValue(func() (entries []Known) {
	if err := yaml.UnmarshalStrict(knownYAML, &entries); err != nil {
		panic(err) // It is part of the program, and a test reads it.
	}
	return entries
})

// Lookup returns what is known of a finalizer on any type, or the zero value.
func Lookup(name string) Known { return LookupOn(name, hub.Resource{}) }

// LookupOn is Lookup for a finalizer on one type.
func LookupOn(name string, on hub.Resource) Known {
	fits := func(pattern string) bool {
		prefix, open := strings.CutSuffix(pattern, "*")
		return pattern == name || open && strings.HasPrefix(name, prefix)
	}
	for _, known := range table() {
		inGroup := len(known.Groups) == 0 || slices.Contains(known.Groups, on.Group)
		if inGroup && (fits(known.Name) || slices.ContainsFunc(known.Also, fits)) {
			return known
		}
	}
	return Known{}
}
