package config

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Path is a file's path. A relative one is read from the configuration's folder.
type Path string

// Duration is a length of time such as 90s, 10m or 30d.
type Duration struct{ time.Duration }

// UnmarshalText parses the duration.
func (d *Duration) UnmarshalText(source []byte) error {
	value, err := time.ParseDuration(string(source))
	if number, found := strings.CutSuffix(string(source), "d"); found {
		var days uint64
		days, err = strconv.ParseUint(number, 10, 16)
		value = time.Duration(days) * 24 * time.Hour
	}
	if err != nil || value < 0 {
		return fmt.Errorf("%q is not a duration; write one like 30s, 10m, 24h or 30d", source)
	}
	d.Duration = value
	return nil
}

// String leaves out the units that are zero: 2h, not 2h0m0s.
func (d Duration) String() string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.Duration.String())
}

// Size is a number of bytes, written as in Kubernetes: 512Mi, 10Gi.
type Size int64

// UnmarshalText parses the size.
func (s *Size) UnmarshalText(source []byte) error {
	quantity, err := resource.ParseQuantity(strings.TrimSuffix(string(source), "B"))
	if err != nil || quantity.Sign() <= 0 {
		return fmt.Errorf("%q is not a size; write one like 512Mi or 10Gi", source)
	}
	*s = Size(quantity.Value())
	return nil
}

// Budget is how many destructive tasks a rule may start on a hub in a period.
type Budget struct {
	Tasks int      `yaml:"tasks"`
	Per   Duration `yaml:"per"`
	// None is set by "budget: none".
	None bool
}

// UnmarshalText accepts the word "none".
func (b *Budget) UnmarshalText(source []byte) error {
	if string(source) != "none" {
		return fmt.Errorf("%q is not a budget; write none, or {tasks: 25, per: 10m}", source)
	}
	*b = Budget{None: true}
	return nil
}

// Selector is a label selector in kubectl's syntax. The zero value matches all.
type Selector struct{ parsed labels.Selector }

// UnmarshalText parses the selector.
func (s *Selector) UnmarshalText(source []byte) (err error) {
	if strings.TrimSpace(string(source)) == "" {
		return errors.New("the selector is empty; write one, or leave the key out to match every owner")
	}
	if s.parsed, err = labels.Parse(string(source)); err != nil {
		return fmt.Errorf("%q is not a label selector such as tier=dev: %w", source, err)
	}
	return nil
}

// Matches reports whether the labels pass.
func (s Selector) Matches(set map[string]string) bool {
	return s.parsed == nil || s.parsed.Matches(labels.Set(set))
}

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
		return Resource{}, fmt.Errorf("%q is not a resource; write plural.group or group/version/plural, in lower case", source)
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
