package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/text"
)

const (
	maxBody  = 1 << 20
	maxDepth = 32
)

var errTooLarge = apiv1.Errorf(http.StatusRequestEntityTooLarge, "the body is larger than 1 MiB")

// readJSON reads a body that may be empty, and has no field that Body lacks.
func readJSON[Body any](r *request) (body Body, _ error) {
	content, err := readBody(r)
	if err != nil {
		return body, err
	}
	return decodeJSON[Body](content)
}

// readBody reads a body within the bounds on size, time and nesting.
func readBody(r *request) ([]byte, error) {
	content, err := io.ReadAll(r.Body)
	_, tooLarge := errors.AsType[*http.MaxBytesError](err)
	switch {
	case tooLarge:
		return nil, errTooLarge
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, apiv1.Errorf(http.StatusRequestTimeout, "the body was sent too slowly")
	case err != nil:
		return nil, badBody(err)
	}
	for depth, decoder := 0, json.NewDecoder(bytes.NewReader(content)); depth <= maxDepth; {
		token, err := decoder.Token()
		switch {
		case err != nil:
			return content, nil //nolint:nilerr // The end, or a mistake that decoding describes better.
		case token == json.Delim('{'), token == json.Delim('['):
			depth++
		case token == json.Delim('}'), token == json.Delim(']'):
			depth--
		}
	}
	return nil, apiv1.Errorf(http.StatusBadRequest, "the body nests deeper than %d levels", maxDepth)
}

func decodeJSON[Body any](content []byte) (body Body, _ error) {
	decoder := json.NewDecoder(bytes.NewReader(content))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&body); err != nil && !errors.Is(err, io.EOF) {
		return body, badBody(err)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return body, badBody(errors.New("there is more after the first JSON document"))
	}
	return body, nil
}

func badBody(err error) error {
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		where := strings.TrimSuffix("the body: "+wrong.Field, ": ")
		return apiv1.Errorf(http.StatusBadRequest, "%s cannot be a JSON %s", where, text.Clip(wrong.Value, 40))
	}
	detail := text.Clip(strings.TrimPrefix(err.Error(), "json: "), 300)
	return apiv1.Errorf(http.StatusBadRequest, "the body: %s", detail)
}
