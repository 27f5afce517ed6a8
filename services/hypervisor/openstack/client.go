// Package openstack speaks to Nova and Placement about one compute host at a time.
//
// Both have many ways to answer "nothing" about something that exists. Here, an
// empty result always means absence, and every doubtful answer is an error.
// Gophercloud logs in and carries the requests; its typed calls are not used,
// because they read a missing list as an empty one and one 404 as any other.
package openstack

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/gophercloud/gophercloud/v2"

	"github.com/sexton-hq/sexton/internal/remote"
)

const maxAnswer = 64 << 20

// api is a service, at the microversion that this package was written for.
type api struct{ name, kind, version string }

var (
	// From 2.69 a down cell shows in the list of services. From 2.88, showing a
	// hypervisor calls the host, and hangs if that has just stopped.
	nova = api{"Nova", "compute", "2.87"}
	// 1.28 guards allocations with a generation. From 1.38, Nova's own allocations
	// cannot be written back as they are read.
	placement = api{"Placement", "placement", "1.28"}
)

// Client is one cloud. It logs in when first used, and is safe for concurrent use.
type Client struct {
	Source Source
	// Timeout bounds each request. It must be under CellTimeout.
	Timeout time.Duration

	session atomic.Pointer[session]
}

// CellTimeout is how long Nova waits for a cell before it answers without it,
// with lists that look complete.
const CellTimeout = time.Minute

// call sends one request, and logs in once more if the token is refused. It
// returns the time of the answer by the server's clock.
func (c *Client) call(ctx context.Context, api api, method, path string, body, into any) (at time.Time, err error) {
	defer remote.Call(ctx)()
	for range 2 {
		s := c.session.Load()
		if s == nil {
			s, err = c.login(ctx)
			if err != nil {
				return at, err
			}
			c.session.Store(s)
		}
		at, err = s.send(ctx, api, method, path, body, into)
		if err == nil {
			return at, nil
		}
		status := statusOf(err)
		if status == 0 || status == http.StatusUnauthorized || status == http.StatusForbidden {
			// A new token brings the present roles and endpoints.
			c.session.CompareAndSwap(s, nil)
		}
		if status != http.StatusUnauthorized {
			return at, err
		}
	}
	return at, fmt.Errorf("with a new token for %s: %w", c.Source.origin(), err)
}

func (s *session) send(ctx context.Context, api api, method, path string, body, into any) (time.Time, error) {
	const versionHeader = "OpenStack-API-Version"
	version := api.kind + " " + api.version
	response, err := s.provider.Request(ctx, method, s.endpoints[api]+path, &gophercloud.RequestOpts{
		JSONBody: body, KeepResponseBody: true, MoreHeaders: map[string]string{versionHeader: version},
		OkCodes: []int{http.StatusOK, http.StatusCreated, http.StatusNoContent},
	})
	if err != nil {
		return time.Time{}, explain(api.name, err)
	}
	defer response.Body.Close()
	// An older version silently ignores filters, and hides down cells.
	if response.Header.Get(versionHeader) != version {
		return time.Time{}, fmt.Errorf("%s did not answer %s %s in version %s; check the catalog's endpoint, %s",
			api.name, method, path, api.version, s.endpoints[api])
	}
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	if err == nil && into != nil {
		err = json.Unmarshal(answer, into)
	}
	if err != nil {
		return time.Time{}, fmt.Errorf("reading %s's answer to %s %s: %w", api.name, method, path, err)
	}
	at, err := http.ParseTime(response.Header.Get("Date"))
	if err != nil {
		at = time.Now()
	}
	return at, nil
}

// answer is what a GET found under one key.
type answer[T any] struct {
	value T
	// more says that there may be another page.
	more bool
	at   time.Time
}

// get reads what the answer holds under key. An answer without it is an error.
func get[T any](ctx context.Context, c *Client, api api, path, key string) (found answer[T], err error) {
	var fields map[string]json.RawMessage
	found.at, err = c.call(ctx, api, http.MethodGet, path, nil, &fields)
	if err != nil {
		return found, err
	}
	found.more = fields[key+"_links"] != nil
	if raw := fields[key]; raw == nil || string(raw) == "null" {
		err = errors.New("it has no " + key)
	} else {
		err = json.Unmarshal(raw, &found.value)
	}
	if err != nil {
		return found, fmt.Errorf("reading %s's answer to GET %s: %w", api.name, path, err)
	}
	return found, nil
}

func (c *Client) write(ctx context.Context, api api, method, path string, body any) error {
	_, err := c.call(ctx, api, method, path, body, nil)
	return err
}
