// Package expiry reads the dates and lifetimes that people write on objects.
package expiry

import (
	"fmt"
	"strings"
	"time"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/text"
)

// Mark is the key of an annotation or a label that says when its object goes.
type Mark struct {
	Key string
	// IsAge says that its value counts from the object's creation, and is no date.
	IsAge bool
}

// Sexton's marks, and those of kube-janitor.
var (
	Own     = []Mark{{Key: "sexton.dev/expires"}, {Key: "sexton.dev/ttl", IsAge: true}}
	Janitor = []Mark{{Key: "janitor/expires"}, {Key: "janitor/ttl", IsAge: true}}
)

// Read returns the date that a value of the mark gives an object. It is zero for one that never expires.
func (m Mark) Read(value string, created time.Time) (time.Time, error) {
	value = strings.TrimSpace(value)
	if strings.EqualFold(value, "forever") || strings.EqualFold(value, "never") {
		return time.Time{}, nil
	}
	if !m.IsAge {
		return ParseDate(value)
	}
	var age yamlfile.Duration
	// Elsewhere a lifetime of 0 often means "for ever", so it must not mean "now".
	if age.UnmarshalText([]byte(value)) != nil || age.Duration == 0 {
		return time.Time{}, fmt.Errorf("%q is not a lifetime such as 90m, 12h, 3d, 2w or forever", text.Clip(value, 80))
	}
	return created.Add(age.Duration).UTC(), nil
}

// firstYear is older than Kubernetes. An earlier date is a field that was left at zero.
const firstYear = 2000

// ParseDate reads an ISO 8601 date, with or without a time. Without a zone it is in UTC.
func ParseDate(value string) (time.Time, error) {
	// RFC 3339 allows lower case, and a space in place of the T.
	written := strings.Replace(strings.ToUpper(strings.TrimSpace(value)), " ", "T", 1)
	layouts := []string{time.DateOnly}
	for _, clock := range []string{"T15:04:05", "T15:04"} {
		for _, zone := range []string{"", "Z07:00", "Z0700", "Z07"} {
			layouts = append(layouts, time.DateOnly+clock+zone)
		}
	}
	for _, layout := range layouts {
		// A later year than 9999 in UTC could not be written as JSON.
		if at, err := time.Parse(layout, written); err == nil && at.Year() >= firstYear && at.UTC().Year() <= 9999 {
			return at.UTC(), nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a date such as 2027-01-31 or 2027-01-31T18:00+01:00", text.Clip(value, 80))
}
