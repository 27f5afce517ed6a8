package remote

import (
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// Pattern stands for a URL and all below it. A * in its host stands for one DNS label, or a part of one.
type Pattern struct {
	scheme, path string
	host         *regexp.Regexp
}

// UnmarshalText parses the pattern.
func (p *Pattern) UnmarshalText(source []byte) error {
	parsed, err := url.Parse(string(source))
	if err != nil || parsed.Hostname() == "" || parsed.Scheme != "http" && parsed.Scheme != "https" ||
		parsed.User != nil || parsed.RawQuery != "" {
		return errors.New("is not a URL like https://example.com/hooks, without a password or a query")
	}
	labels := strings.Split(parsed.Hostname(), ".")
	domain := strings.Join(labels[max(len(labels)-2, 0):], ".")
	if strings.Contains(domain, "*") || strings.Contains(parsed.Path, "*") {
		return errors.New("a * may stand only in the host, and not in its last two parts, which anyone could register")
	}
	host := strings.ReplaceAll(regexp.QuoteMeta(hostOf(parsed)), `\*`, `[a-z0-9*-]+`)
	p.scheme, p.path, p.host = parsed.Scheme, strings.TrimSuffix(parsed.Path, "/"), regexp.MustCompile("^"+host+"$")
	return nil
}

func hostOf(address *url.URL) string {
	usual := map[string]string{"http": ":80", "https": ":443"}
	return strings.TrimSuffix(strings.ToLower(address.Host), usual[address.Scheme])
}

// Secure reports whether the pattern covers only HTTPS.
func (p Pattern) Secure() bool { return p.scheme == "https" }

// Covered reports whether one of the patterns stands for an address.
func Covered(address string, patterns []Pattern) bool {
	parsed, err := url.Parse(address)
	// Servers differ in what they take for a step upwards, so anything like one is refused.
	if err != nil || strings.Contains(parsed.Path, "..") || strings.ContainsAny(parsed.Path, `\%`) {
		return false
	}
	return slices.ContainsFunc(patterns, func(p Pattern) bool {
		return parsed.Scheme == p.scheme && p.host.MatchString(hostOf(parsed)) &&
			strings.HasPrefix(parsed.Path+"/", p.path+"/")
	})
}
