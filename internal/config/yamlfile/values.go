package yamlfile

import (
	"errors"
	"fmt"
	"math"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/sexton-hq/sexton/internal/text"
)

// Path is a file's path. A relative one is read from the configuration's folder.
type Path string

// Duration is a length of time such as 90s, 10m, 30d, 2w or 1d12h.
type Duration struct{ time.Duration }

const day = 24 * time.Hour

// weeksAndDays splits off the units that Go lacks.
var weeksAndDays = regexp.MustCompile(`(?s)^(?:(\d{1,4})w)?(?:(\d{1,5})d)?(.*)$`)

// UnmarshalText parses the duration.
func (d *Duration) UnmarshalText(source []byte) error {
	parts := weeksAndDays.FindStringSubmatch(string(source))
	weeks, _ := strconv.Atoi(parts[1]) // These are digits, or nothing.
	days, _ := strconv.Atoi(parts[2])
	days += 7 * weeks
	if parts[1]+parts[2] != "" {
		parts[3] = "0s" + parts[3] // What follows may be nothing, but has no sign and needs a unit.
	}
	rest, err := time.ParseDuration(parts[3])
	if err != nil || rest < 0 || time.Duration(days) > (math.MaxInt64-rest)/day {
		return fmt.Errorf("%q is not a duration; write one like 30s, 10m, 24h or 30d", source)
	}
	d.Duration = time.Duration(days)*day + rest
	return nil
}

// String leaves out the units that are zero: 2h, not 2h0m0s.
func (d Duration) String() string {
	return text.Duration(d.Duration)
}

// Days is String, but in days if it is a whole number of them.
func (d Duration) Days() string {
	if d.Duration >= day && d.Duration%day == 0 {
		return strconv.FormatInt(int64(d.Duration/day), 10) + "d"
	}
	return d.String()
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

// secretTag marks a decoded node whose value Show must hide.
const secretTag = "!secret"

// SecretURL is a URL that may be a credential, as Slack's are.
type SecretURL string

// Parse returns the URL. Its error does not quote it.
func (u SecretURL) Parse() (*url.URL, error) {
	parsed, err := url.Parse(string(u))
	if err != nil || parsed.Hostname() == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return nil, errors.New("is not a URL like https://example.com/hook")
	}
	return parsed, nil
}

// Address implements Address.
func (u SecretURL) Address() string { return string(u) }

// String shows only the scheme and the host.
func (u SecretURL) String() string {
	parsed, err := u.Parse()
	if err != nil {
		return "REDACTED"
	}
	return parsed.Scheme + "://" + parsed.Host + "/REDACTED"
}
