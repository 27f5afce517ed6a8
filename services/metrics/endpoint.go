package metrics

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/remote"
)

// client follows no redirect, so that only configured addresses are ever asked.
// It asks for gzip and undoes it, so a bound on a body holds for its full size.
var client = &http.Client{
	Transport: &http.Transport{
		ForceAttemptHTTP2: true, MaxIdleConnsPerHost: 8, IdleConnTimeout: 2 * time.Minute,
		MaxResponseHeaderBytes: 64 << 10,
	},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// Endpoint is the URL of an upstream or a Pushgateway. Its credentials are kept
// apart from it, so that no error can show them.
type Endpoint struct {
	url  *url.URL
	user *url.Userinfo
	// written is the URL with hubVariable in it, if it has one. url then has a * there.
	written string
}

// hubVariable stands for the hub's name.
const hubVariable = "${hub}"

// UnmarshalText parses the URL.
func (e *Endpoint) UnmarshalText(source []byte) error {
	parsed, err := url.Parse(strings.ReplaceAll(string(source), hubVariable, "*"))
	if err != nil || parsed.Hostname() == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return errors.New("must be a URL that starts with http:// or https://")
	}
	e.url, e.user = parsed, parsed.User
	parsed.User = nil
	if strings.Contains(string(source), hubVariable) {
		e.written = string(source)
	}
	return nil
}

// on returns the endpoint of one hub.
func (e Endpoint) on(hubName string) (named Endpoint) {
	if e.written == "" {
		return e
	}
	// A hub's name fits wherever a * did.
	_ = named.UnmarshalText([]byte(strings.ReplaceAll(e.written, hubVariable, hubName)))
	return named
}

// Address implements yamlfile.Address.
func (e Endpoint) Address() string {
	if e.url == nil {
		return ""
	}
	return e.url.String()
}

// String returns the URL without credentials or query.
func (e Endpoint) String() string {
	return e.url.Scheme + "://" + e.url.Host + strings.TrimSuffix(e.url.EscapedPath(), "/")
}

func (e Endpoint) same(other Endpoint) bool { return e.String() == other.String() }

// request asks for the URL with path added. It returns a response only if that
// reports success.
func (e Endpoint) request(ctx context.Context, method, path string, header http.Header) (*http.Response, error) {
	address := e.url.String()
	if path != "" {
		address = e.String() + path
	}
	request, err := http.NewRequestWithContext(ctx, method, address, nil)
	if err != nil {
		return nil, err
	}
	maps.Copy(request.Header, header)
	request.Header.Set("User-Agent", "sexton")
	if e.user != nil {
		password, _ := e.user.Password()
		request.SetBasicAuth(e.user.Username(), password)
	}
	response, err := client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		failure.URL = e.String()
	}
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusAccepted {
		_ = response.Body.Close()
		refused := fmt.Errorf("%s answered %d %s", e, response.StatusCode, http.StatusText(response.StatusCode))
		return nil, remote.WithPause(refused, remote.Pause(response.StatusCode, response.Header))
	}
	return response, nil
}

// bounded fails once more than limit bytes have been read. A body that merely
// ended there could pass for a complete one.
type bounded struct {
	io.Reader
	limit, read yamlfile.Size
}

func (b *bounded) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	b.read += yamlfile.Size(n)
	if b.read > b.limit {
		return 0, fmt.Errorf("it is larger than metrics.maxSize, %d bytes", b.limit)
	}
	return n, err
}
