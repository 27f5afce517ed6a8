package config

import (
	"fmt"
	"reflect"
)

// Decode reads another YAML file as strictly as the configuration is read, and
// then has check look at the result. The error lists every problem, with its line.
func Decode[File any](c *Config, name string, content []byte, check func(*File, Place)) (*File, error) {
	root, err := parse(content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	decoded, top := new(File), Place{file: &file{name: name, config: c}, node: root, line: root.Line}
	if top.decode(reflect.ValueOf(decoded).Elem()); top.file.err() == nil {
		check(decoded, top)
	}
	return decoded, top.file.err()
}

// Written reports whether the file has anything at this place.
func (p Place) Written() bool { return p.node != nil }
