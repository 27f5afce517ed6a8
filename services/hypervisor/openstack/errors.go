package openstack

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/gophercloud/gophercloud/v2"

	"github.com/sexton-hq/sexton/internal/remote"
	"github.com/sexton-hq/sexton/internal/text"
)

// refusal is an answer other than success.
type refusal struct {
	service, request string
	status           int
	// message is the service's own explanation. It is empty if the body is not in
	// the service's format, as from a proxy or for a path that does not exist.
	message string
}

func (r *refusal) Error() string {
	message := cmp.Or(r.message, http.StatusText(r.status))
	return fmt.Sprintf("%s answered %d to %s: %s", r.service, r.status, r.request, message)
}

func explain(service string, err error) error {
	unexpected, ok := errors.AsType[gophercloud.ErrUnexpectedResponseCode](err)
	if !ok {
		return fmt.Errorf("%s: %w", service, err)
	}
	refused := &refusal{
		service: service, request: unexpected.Method + " " + unexpected.URL, status: unexpected.Actual,
		message: text.Clip(text.Printable(strings.Join(strings.Fields(explanation(unexpected.Body)), " ")), 500),
	}
	if refused.status == http.StatusBadGateway || refused.status == http.StatusGatewayTimeout {
		return lostAnswer{refused}
	}
	return remote.WithPause(refused, remote.Pause(unexpected.Actual, unexpected.ResponseHeader))
}

// lostAnswer is a proxy's word that it got no answer. It is a net.Error, like a cut
// connection, so a change that may have been made still gets its receipt.
type lostAnswer struct{ error }

func (e lostAnswer) Unwrap() error { return e.error }
func (lostAnswer) Timeout() bool   { return true }
func (lostAnswer) Temporary() bool { return true }

// explanation reads Placement's {"errors": [{"detail": ...}]}, and the
// {"someFault": {"message": ...}} of Nova and Keystone.
func explanation(body []byte) string {
	var listed struct{ Errors []struct{ Detail string } }
	if json.Unmarshal(body, &listed) == nil && len(listed.Errors) > 0 {
		return listed.Errors[0].Detail
	}
	var faults map[string]struct{ Message string }
	if json.Unmarshal(body, &faults) == nil {
		for _, fault := range faults {
			return fault.Message
		}
	}
	return ""
}

// statusOf returns the status of a refusal, and 0 for any other error.
func statusOf(err error) int {
	if refused, ok := errors.AsType[*refusal](err); ok {
		return refused.status
	}
	return 0
}

// IsNotFound reports whether the service itself said that the object does not exist.
func IsNotFound(err error) bool {
	refused, ok := errors.AsType[*refusal](err)
	return ok && refused.status == http.StatusNotFound && refused.message != ""
}

// IsConflict reports whether a change was refused because of the present state.
func IsConflict(err error) bool { return statusOf(err) == http.StatusConflict }
