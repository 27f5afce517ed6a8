package text

import (
	"bytes"
	"encoding/json"

	"go.yaml.in/yaml/v2"
)

// YAML writes a document as kubectl would. Kubernetes' own converter reads the JSON as YAML on
// the way, and so fails on a control character or a long key that an object may well have.
func YAML[T any](document T) ([]byte, error) {
	encoded, err := json.Marshal(document)
	if err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.UseNumber()
	var tree any
	if err := decoder.Decode(&tree); err != nil {
		return nil, err
	}
	return yaml.Marshal(tree)
}
