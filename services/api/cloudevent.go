package api

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"

	"github.com/cloudevents/sdk-go/v2/binding"
	"github.com/cloudevents/sdk-go/v2/event"
	cehttp "github.com/cloudevents/sdk-go/v2/protocol/http"

	"github.com/sexton-hq/sexton/internal/apiv1"
)

// unwrapCloudEvent turns a CloudEvent into the plain request that it stands for.
func unwrapCloudEvent(r *request) error {
	message := cehttp.NewMessageFromHttpRequest(r.Request)
	var source, id, kind string
	switch message.ReadEncoding() {
	case binding.EncodingStructured:
		encoded, err := readBody(r)
		if err != nil {
			return err
		}
		message.BodyReader = io.NopCloser(bytes.NewReader(encoded))
		envelope, err := binding.ToEvent(r.Context(), message)
		if err == nil {
			err = envelope.Validate()
		}
		if err != nil {
			return badBody(fmt.Errorf("not a CloudEvent: %w", err))
		}
		source, id, kind = envelope.Source(), envelope.ID(), envelope.Type()
		r.Body = io.NopCloser(bytes.NewReader(envelope.Data()))
	case binding.EncodingBinary:
		// ToEvent would rewrite the source, and with it the keys that are stored. It would
		// also refuse events over headers that are never read here.
		if r.Header.Get("Ce-Specversion") == event.CloudEventsVersionV1 {
			source, id, kind = r.Header.Get("Ce-Source"), r.Header.Get("Ce-Id"), r.Header.Get("Ce-Type")
		}
	default:
		if r.Header.Get("Ce-Source")+r.Header.Get("Ce-Id")+r.Header.Get("Ce-Specversion") == "" {
			return nil
		}
	}
	if source == "" || id == "" || kind == "" {
		return apiv1.Errorf(http.StatusBadRequest,
			"a binary CloudEvent needs the headers ce-id, ce-source, ce-type and ce-specversion: 1.0")
	}
	r.Header.Set("Idempotency-Key", cmp.Or(r.Header.Get("Idempotency-Key"), fmt.Sprintf("event %q %q", source, id)))
	return nil
}
