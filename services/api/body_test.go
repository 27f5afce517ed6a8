package api

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
)

// FuzzRequestBody checks that a body is either read or refused as the client's mistake.
func FuzzRequestBody(f *testing.F) {
	const plain = `{"hub":"eu","resource":"hv","name":"node1","state":"termination","reason":"r"}`
	f.Add("application/json", []byte(plain))
	f.Add(events.ContentType, []byte(`{"specversion":"1.0","id":"1","source":"s","type":"t","data":`+plain+`}`))
	f.Add(events.ContentType+"; charset=utf-8", []byte(`{"specversion":"0.3","id":"1","source":"s","type":"t","data_base64":"e30="}`))
	f.Add("", bytes.Repeat([]byte("["), 1000))
	f.Fuzz(func(t *testing.T, contentType string, body []byte) {
		r := &request{Request: httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/v1/maintenance", bytes.NewReader(body))}
		r.Header.Set("Content-Type", contentType)
		err := unwrapCloudEvent(r)
		if err == nil {
			_, err = readJSON[apiv1.MaintenanceRequest](r)
		}
		if err != nil && problemFor(err).Status != http.StatusBadRequest {
			t.Fatalf("refused with %d: %v", problemFor(err).Status, err)
		}
	})
}
