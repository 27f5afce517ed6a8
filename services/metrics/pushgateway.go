package metrics

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/prometheus/common/model"

	"github.com/sexton-hq/sexton/internal/remote"
)

// groupKey is the grouping key of a group on a Pushgateway.
type groupKey map[string]string

// names returns the key's labels, with "job" first as the gateway wants it.
func (k groupKey) names() []string {
	others := slices.DeleteFunc(slices.Sorted(maps.Keys(k)), func(name string) bool { return name == "job" })
	return append([]string{"job"}, others...)
}

// String returns the key as a selector.
func (k groupKey) String() string {
	var pairs []string
	for _, name := range k.names() {
		pairs = append(pairs, fmt.Sprintf("%s=%q", name, k[name]))
	}
	return "{" + strings.Join(pairs, ",") + "}"
}

// path addresses exactly this group. Only base64 can carry a slash or an empty value.
func (k groupKey) path() string {
	path := "/metrics"
	for _, name := range k.names() {
		value := base64.RawURLEncoding.EncodeToString([]byte(k[name]))
		if value == "" {
			value = "="
		}
		path += "/" + model.EscapeName(name, model.ValueEncodingEscaping) + "@base64/" + value
	}
	return path
}

// listGroups returns the keys that pass, in order, and the number of groups whose key
// cannot be read: a pushed metric named "labels" takes its place in the listing.
func (s *Spec) listGroups(
	ctx context.Context, gateway Endpoint, passes func(groupKey) bool,
) (keys []groupKey, unreadable int, err error) {
	defer remote.Call(ctx)()
	ctx, cancel := context.WithTimeout(ctx, s.Timeout.Duration)
	defer cancel()
	response, err := gateway.request(ctx, http.MethodGet, "/api/v1/metrics", nil)
	if err != nil {
		return nil, 0, fmt.Errorf("listing the groups: %w", err)
	}
	defer response.Body.Close()
	decoder := json.NewDecoder(&bounded{Reader: response.Body, limit: s.MaxSize})
	err = decodeListing(decoder, func(labels json.RawMessage) {
		var key groupKey
		if json.Unmarshal(labels, &key) != nil || key["job"] == "" {
			unreadable++
		} else if passes(key) {
			keys = append(keys, key)
		}
	})
	if err != nil {
		return nil, 0, fmt.Errorf("reading the groups of %s: %w", gateway, err)
	}
	slices.SortFunc(keys, func(a, b groupKey) int { return strings.Compare(a.String(), b.String()) })
	return keys, unreadable, nil
}

var errNoListing = errors.New("the answer is not a Pushgateway's list of groups")

// decodeListing reads {"status": "success", "data": [{"labels": ...}, ...]} one group
// at a time, since the gateway sends every sample that it holds along with the keys.
func decodeListing(in *json.Decoder, visit func(labels json.RawMessage)) error {
	if err := expect(in, '{'); err != nil {
		return err
	}
	var succeeded, listed bool
	for in.More() {
		field, err := in.Token()
		if err == nil && field == "data" {
			listed = true
			err = decodeGroups(in, visit)
		} else if err == nil {
			var value json.RawMessage
			err = in.Decode(&value)
			succeeded = succeeded || field == "status" && string(value) == `"success"`
		}
		if err != nil {
			return err
		}
	}
	if err := expect(in, '}'); err != nil || succeeded && listed {
		return err
	}
	return errNoListing
}

func decodeGroups(in *json.Decoder, visit func(labels json.RawMessage)) error {
	if err := expect(in, '['); err != nil {
		return err
	}
	for in.More() {
		// Not a struct, whose field would also match a metric named "Labels".
		var group map[string]json.RawMessage
		if err := in.Decode(&group); err != nil {
			return err
		}
		visit(group["labels"])
	}
	return expect(in, ']')
}

func expect(in *json.Decoder, delimiter json.Delim) error {
	token, err := in.Token()
	if _, garbled := errors.AsType[*json.SyntaxError](err); garbled || err == nil && token != delimiter {
		return errNoListing
	}
	return err
}

// deleteGroup queues a deletion. The gateway accepts it whether or not a group matches.
func (s *Spec) deleteGroup(ctx context.Context, gateway Endpoint, key groupKey) error {
	defer remote.Call(ctx)()
	ctx, cancel := context.WithTimeout(ctx, s.Timeout.Duration)
	defer cancel()
	response, err := gateway.request(ctx, http.MethodDelete, key.path(), nil)
	if err != nil {
		return err
	}
	return response.Body.Close()
}
