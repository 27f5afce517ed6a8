// Package finalizers knows what finalizers stand for: what Kubernetes' own are waiting
// for, and whose the well-known ones are.
package finalizers

import (
	_ "embed"
	"sync"

	"sigs.k8s.io/yaml"
)

// Known describes a well-known finalizer.
type Known struct {
	Name string `json:"name"`
	// Controller is who removes it.
	Controller string `json:"controller"`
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

// Lookup returns what is known of a finalizer, or the zero value.
func Lookup(name string) Known {
	for _, known := range table() {
		if known.Name == name {
			return known
		}
	}
	return Known{}
}
