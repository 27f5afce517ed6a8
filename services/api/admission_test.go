package api

import (
	"errors"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestOnlyAdmissionCountsAsADenial(t *testing.T) {
	forbidden := func(message string) error {
		err := apierrors.NewForbidden(schema.GroupResource{Resource: "nodes"}, "a", nil)
		err.ErrStatus.Message = message
		return err
	}
	for _, c := range []struct {
		err  error
		want bool
	}{
		{forbidden(`admission webhook "example.com" denied the request: not today`), true},
		{forbidden(`admission webhook "example.com" denied the request without explanation`), true},
		{forbidden(`nodes "a" is forbidden: ValidatingAdmissionPolicy 'p' with binding 'b' denied request: no`), true},
		{forbidden(`nodes "a" is forbidden: User "sexton" cannot patch resource "nodes"`), false},
		{forbidden(`nodes "a" is forbidden: User "sexton" cannot patch resource "nodes": access denied by IAM`), false},
		{errors.New("getting credentials: permission denied for the token"), false},
		{nil, false},
	} {
		if got := deniedByAdmission(c.err); got != c.want {
			t.Errorf("%v: got %t", c.err, got)
		}
	}
}
