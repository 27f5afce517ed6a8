package audit

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"
)

// Policy is the audit policy that the API server must run with.
const Policy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived, ResponseStarted]
omitManagedFields: true
rules:
  - level: RequestResponse
    verbs: [create, update, patch, delete, deletecollection]
    resources:
      - {group: cluster.open-cluster-management.io, resources: [managedclusters]}
      - {group: addon.open-cluster-management.io, resources: [managedclusteraddons]}
      - {group: work.open-cluster-management.io, resources: [manifestworks]}
      - {group: example.com, resources: [tenants]}
`

// request is one line of an audit log.
type request struct {
	Verb             string
	Received         time.Time `json:"requestReceivedTimestamp"`
	ImpersonatedUser struct{ Username string }
	ObjectRef        struct{ Resource, Namespace, Name string }
	ResponseStatus   struct{ Code int }
	RequestObject    body
	ResponseObject   body
}

// body has the fields that matter in an object, a patch, a Status and DeleteOptions.
type body struct {
	Metadata struct {
		Name, UID, ResourceVersion string
		Annotations                map[string]string
		// Finalizers is raw, because in a patch null differs from absent.
		Finalizers json.RawMessage
	}
	Details, Preconditions struct{ UID, ResourceVersion string }
}

func (b body) finalizers() (names []string, stated bool) {
	stated = json.Unmarshal(b.Metadata.Finalizers, &names) == nil
	return names, stated
}

// refused is true if the request certainly changed nothing. After a timeout or a
// server error, it may have.
func (r request) refused() bool { return r.ResponseStatus.Code/100 == 4 }

func (r request) succeeded() bool { return r.ResponseStatus.Code/100 == 2 }

// uid is that of the object which the request met, or else the one it was meant for.
func (r request) uid() string {
	return cmp.Or(r.ResponseObject.Metadata.UID, r.ResponseObject.Details.UID, r.RequestObject.Preconditions.UID, r.RequestObject.Metadata.UID)
}

// resourceVersion is the one that the request was made on condition of.
func (r request) resourceVersion() string {
	return cmp.Or(r.RequestObject.Preconditions.ResourceVersion, r.RequestObject.Metadata.ResourceVersion)
}

// read returns the requests in the order of their arrival. The log has them in the
// order of their ends, in which an effect can come before its cause.
func read(log io.Reader) ([]request, error) {
	var requests []request
	for decoder := json.NewDecoder(log); ; {
		var r request
		// The last line may still be being written.
		if err := decoder.Decode(&r); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			break
		} else if err != nil {
			return nil, fmt.Errorf("line %d of the audit log: %w", len(requests)+1, err)
		}
		requests = append(requests, r)
	}
	slices.SortStableFunc(requests, func(a, b request) int { return a.Received.Compare(b.Received) })
	return requests, nil
}
