package audit

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
)

// Policy is the audit policy that the API server must run with. It logs every write, and the
// bodies of those to the run's objects.
const Policy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived, ResponseStarted]
omitManagedFields: true
rules:
  - level: None
    users: ["system:apiserver"]
  - level: None
    resources: [{group: authorization.k8s.io}, {group: authentication.k8s.io}]
  - level: RequestResponse
    verbs: &writes [create, update, patch, delete, deletecollection]
    resources:
      - {group: cluster.open-cluster-management.io, resources: [managedclusters]}
      - {group: addon.open-cluster-management.io, resources: [managedclusteraddons]}
      - {group: work.open-cluster-management.io, resources: [manifestworks]}
      - {group: nodemaintenance.medik8s.io, resources: [nodemaintenances]}
      - {group: example.com, resources: [tenants, hosts]}
  - level: Metadata
    verbs: *writes
`

// request is one line of an audit log.
type request struct {
	Verb, Level      string
	URI              string    `json:"requestURI"`
	Received         time.Time `json:"requestReceivedTimestamp"`
	ImpersonatedUser struct{ Username string }
	ObjectRef        struct{ Resource, Subresource, Namespace, Name string }
	ResponseStatus   struct{ Code int }
	RequestObject    sent
	ResponseObject   body
}

// body has the fields that matter in an object, a merge patch, a Status and DeleteOptions.
type body struct {
	Metadata struct {
		Name, UID, ResourceVersion string
		Annotations                struct {
			Priority string `json:"open-cluster-management.io/cleanup-priority"`
		}
		// Finalizers is raw, as is the state, because in a patch null differs from absent.
		Finalizers json.RawMessage
	}
	Spec                   struct{ Maintenance json.RawMessage }
	Details, Preconditions struct{ UID, ResourceVersion string }
}

func (b body) finalizers() (names []string, stated bool) {
	stated = json.Unmarshal(b.Metadata.Finalizers, &names) == nil
	return names, stated
}

// sent is a request's body, which may also be a JSON Patch.
type sent struct {
	body
	operations []operation
}

type operation struct {
	Op, Path string
	Value    json.RawMessage
}

func (s *sent) UnmarshalJSON(data []byte) error {
	if data[0] == '[' {
		return json.Unmarshal(data, &s.operations)
	}
	return json.Unmarshal(data, &s.body)
}

// tested returns the text that a JSON Patch requires at a path.
func (s sent) tested(path string) (value string) {
	for _, o := range s.operations {
		if o.Op == "test" && o.Path == path {
			_ = json.Unmarshal(o.Value, &value) // What is no text stays empty.
		}
	}
	return value
}

// state returns the maintenance state that a patch writes, if it writes one.
func (s sent) state() (name string, written bool) {
	for _, o := range s.operations {
		if o.Op != "test" && o.Path == "/spec/maintenance" {
			_ = json.Unmarshal(o.Value, &name) // A removal has no value.
			return name, true
		}
	}
	written = json.Unmarshal(s.Spec.Maintenance, &name) == nil
	return name, written
}

// refused is true if the request certainly changed nothing. After a timeout or a
// server error, it may have.
func (r request) refused() bool {
	return r.ResponseStatus.Code/100 == 4 || strings.Contains(r.URI, "dryRun=All")
}

func (r request) succeeded() bool { return r.ResponseStatus.Code/100 == 2 }

func (r request) name() string {
	return r.ObjectRef.Resource + "/" + r.ObjectRef.Namespace + "/" + r.ObjectRef.Name
}

// uid is that of the object which the request met, or else the one it was meant for.
func (r request) uid() string {
	return cmp.Or(r.ResponseObject.Metadata.UID, r.ResponseObject.Details.UID, r.namedUID())
}

// namedUID is the one that the request was made on condition of.
func (r request) namedUID() string {
	s := r.RequestObject
	return cmp.Or(s.Preconditions.UID, s.Metadata.UID, s.tested("/metadata/uid"))
}

// resourceVersion is the one that the request was made on condition of.
func (r request) resourceVersion() string {
	s := r.RequestObject
	return cmp.Or(s.Preconditions.ResourceVersion, s.Metadata.ResourceVersion, s.tested("/metadata/resourceVersion"))
}

// Log holds the requests of an audit log that was written under Policy, in the order of their arrival.
// The file has them in the order of their ends, in which an effect can come before its cause.
type Log struct{ requests []*request }

// Add reads more of the file, and returns how many bytes it took. It leaves a last line that is still being written.
func (l *Log) Add(more io.Reader) (taken int64, _ error) {
	for decoder := json.NewDecoder(more); ; taken = decoder.InputOffset() {
		var r request
		if err := decoder.Decode(&r); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			break
		} else if err != nil {
			return taken, fmt.Errorf("line %d of the audit log: %w", len(l.requests)+1, err)
		}
		l.requests = append(l.requests, &r)
	}
	slices.SortStableFunc(l.requests, func(a, b *request) int { return a.Received.Compare(b.Received) })
	return taken, nil
}
