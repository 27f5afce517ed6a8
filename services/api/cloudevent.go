package api

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"mime"
	"net/http"

	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
)

// unwrapCloudEvent turns a CloudEvent into the plain request that it stands for.
//
// The SDK's HTTP binding is not used for the binary mode: it rewrites a source, which
// would change stored keys, and refuses events over headers that are never read here.
func unwrapCloudEvent(r *request) error {
	source, id := r.Header.Get("Ce-Source"), r.Header.Get("Ce-Id")
	version := r.Header.Get("Ce-Specversion")
	mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	switch {
	case mediaType == events.ContentType:
		encoded, err := readBody(r)
		if err != nil {
			return err
		}
		var envelope event.Event
		err = envelope.UnmarshalJSON(encoded)
		if err == nil {
			err = envelope.Validate()
		}
		if err != nil {
			return badBody(fmt.Errorf("not a CloudEvent: %w", err))
		}
		source, id = envelope.Source(), envelope.ID()
		r.Body = io.NopCloser(bytes.NewReader(envelope.Data()))
	case source == "" && id == "" && version == "":
		return nil
	case source == "" || id == "" || r.Header.Get("Ce-Type") == "" || version != event.CloudEventsVersionV1:
		return apiv1.Errorf(http.StatusBadRequest,
			"a binary CloudEvent needs the headers ce-id, ce-source, ce-type and ce-specversion: 1.0")
	}
	r.Header.Set("Idempotency-Key", cmp.Or(r.Header.Get("Idempotency-Key"), fmt.Sprintf("event %q %q", source, id)))
	return nil
}
