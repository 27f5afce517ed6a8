package hub

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Resource names a Kubernetes type. Without a version, the hub is asked for one.
type Resource struct{ Group, Version, Plural string }

// ParseResource reads "plural.group" or "group/version/plural".
func ParseResource(source string) (Resource, error) {
	var r Resource
	var valid bool
	if parts := strings.Split(source, "/"); len(parts) == 3 {
		r = Resource{Group: parts[0], Version: parts[1], Plural: parts[2]}
		valid = len(validation.IsDNS1035Label(r.Version)) == 0
	} else {
		r.Plural, r.Group, _ = strings.Cut(source, ".")
		valid = !strings.HasSuffix(source, ".")
	}
	if !valid || len(validation.IsDNS1035Label(r.Plural)) > 0 ||
		r.Group != "" && len(validation.IsDNS1123Subdomain(r.Group)) > 0 {
		return Resource{}, fmt.Errorf("%q is not a resource; "+
			"write plural.group or group/version/plural, in lower case", source)
	}
	return r, nil
}

// UnmarshalText parses the resource.
func (r *Resource) UnmarshalText(source []byte) (err error) {
	*r, err = ParseResource(string(source))
	return err
}

// MarshalText writes the resource as ParseResource reads it.
func (r Resource) MarshalText() ([]byte, error) {
	if r.Version != "" {
		return []byte(r.Group + "/" + r.Version + "/" + r.Plural), nil
	}
	return []byte(r.String()), nil
}

// String returns "plural.group", which is the same for every version.
func (r Resource) String() string {
	if r.Group == "" {
		return r.Plural
	}
	return r.Plural + "." + r.Group
}
