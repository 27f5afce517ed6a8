package api

import (
	"errors"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// deniedByAdmission reports whether an admission webhook or policy refused a request.
// A webhook chooses its own code, reason and details, and may choose those of an RBAC
// refusal. Only the words that the API server puts before its message tell them apart.
func deniedByAdmission(err error) bool {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		return false
	}
	message := refusal.ErrStatus.Message
	return strings.Contains(message, `" denied the request`) || strings.Contains(message, "' denied request")
}
