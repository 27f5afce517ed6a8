// Package yamlfile reads the YAML files that people write. It merges them over
// defaults, decodes them strictly, and reports each mistake with its line and its path.
package yamlfile

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/sexton-hq/sexton/internal/text"
)

const maxProblems = 20

// Place is a position in the file, at which problems are reported.
type Place struct {
	file *file
	node *yaml.Node
	path string
	line int
	// permit is set at a place that is Confined.
	permit func(address string) error
}

// file is what all places of one configuration share.
type file struct {
	name     string
	dir      string
	problems []error
}

// Key returns the place of a key of this map, whether or not it is there.
func (p Place) Key(key string) Place {
	parent := p.node
	p.node, p.path = nil, strings.TrimPrefix(p.path+"."+text.Clip(text.Printable(key), 100), ".")
	if parent != nil && parent.Kind == yaml.MappingNode {
		for pair := range slices.Chunk(parent.Content, 2) {
			if pair[0].Value == key {
				p.node = pair[1]
				return p.at(pair[0].Line)
			}
		}
	}
	return p
}

// Index returns the place of an item of this list.
func (p Place) Index(i int) Place {
	parent := p.node
	p.node, p.path = nil, fmt.Sprintf("%s[%d]", p.path, i)
	if parent != nil && parent.Kind == yaml.SequenceNode && i < len(parent.Content) {
		p.node = parent.Content[i]
		return p.at(p.node.Line)
	}
	return p
}

func (p Place) at(line int) Place {
	if line > 0 {
		p.line = line
	}
	return p
}

// IsSet reports whether the file has a value here, if only an empty one.
func (p Place) IsSet() bool { return p.node != nil }

// Errorf reports a problem here.
func (p Place) Errorf(format string, args ...any) {
	if len(p.file.problems) < maxProblems {
		p.file.problems = append(p.file.problems, p.Wrap(fmt.Errorf(format, args...)))
	}
}

// Wrap returns err with this place in front.
func (p Place) Wrap(err error) error {
	where := p.file.name
	if p.line > 0 {
		where += fmt.Sprintf(": line %d", p.line)
	}
	if p.path != "" {
		where += ": " + p.path
	}
	return fmt.Errorf("%s: %w", where, err)
}

// OneOf reports a value that is not among the choices.
func (p Place) OneOf(value string, choices ...string) {
	if !slices.Contains(choices, value) {
		p.Errorf("unknown value %q; %s", value, text.Suggest(value, choices))
	}
}

// Limit checks a list that narrows something. Left out it is no limit, so an
// empty one is refused.
func (p Place) Limit(values []string, noun string, choices []string) {
	if p.IsSet() && len(values) == 0 {
		p.Errorf("is empty; list a %s, or leave the key out for every %[1]s", noun)
	}
	for i, value := range values {
		p.Index(i).OneOf(value, choices...)
	}
}

// QualifiedName reports a value that is not fit to be a label's key, an
// annotation's key or a finalizer.
func (p Place) QualifiedName(value string) {
	if problems := validation.IsQualifiedName(value); len(problems) > 0 {
		p.Errorf("%q is not a name like example.com/name", value)
	}
}

// Positive reports a duration that is zero or missing.
func (p Place) Positive(value Duration) {
	if value.Duration <= 0 {
		p.Errorf("must be longer than zero")
	}
}

// Name reports a value that is not fit to name a hub, a rule or a notification.
func (p Place) Name(name string) {
	if name == "" {
		p.Errorf("is missing")
	} else if len(name) > 63 || len(validation.IsDNS1123Subdomain(name)) > 0 {
		p.Errorf("%q must be at most 63 lower-case letters, digits, dashes and dots", name)
	}
}

// Err returns the problems that have been reported in this place's file.
func (p Place) Err() error { return errors.Join(p.file.problems...) }

// Forget drops the problems that have been reported in this place's file.
func (p Place) Forget() { p.file.problems = nil }

// Apart returns the place with a list of problems of its own, so that a mistake in
// one part of a file need not count against the rest.
func (p Place) Apart() Place {
	p.file = &file{name: p.file.name, dir: p.file.dir}
	return p
}

// IsMap reports whether there is a map here, and reports a problem if there is not.
func (p Place) IsMap() bool { return p.expect(yaml.MappingNode) }

// Items returns the places of a list's items. A list that is left out has none.
func (p Place) Items() (items []Place) {
	if p.node == nil || isNull(p.node) || !p.expect(yaml.SequenceNode) {
		return nil
	}
	for i := range p.node.Content {
		items = append(items, p.Index(i))
	}
	return items
}

// Text returns a single value as it was written.
func (p Place) Text() string {
	if p.node == nil {
		return ""
	}
	return p.node.Value
}

// Join returns the first errors of parts that were checked apart, or nil.
func Join(errs []error) error {
	errs = slices.DeleteFunc(errs, func(err error) bool { return err == nil })
	return errors.Join(errs[:min(len(errs), maxProblems)]...)
}
