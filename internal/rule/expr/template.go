package expr

import (
	"errors"
	"fmt"
	"strings"

	"github.com/google/cel-go/cel"
)

// Template is text with "${...}" expressions over "owner". The zero value is
// unset.
type Template struct {
	source string
	// literals has one more element than programs; they alternate.
	literals []string
	programs []program
}

// UnmarshalText compiles the template.
func (t *Template) UnmarshalText(source []byte) error {
	if len(source) == 0 {
		return errors.New("the value is empty; write one, or leave the key out")
	}
	*t = Template{source: string(source)}
	for rest := t.source; ; {
		literal, after, found := strings.Cut(rest, "${")
		t.literals = append(t.literals, literal)
		if !found {
			return nil
		}
		end := closingBrace(after)
		if end < 0 {
			return fmt.Errorf("%q has a \"${\" without its \"}\"", t.source)
		}
		compiled, err := compile(templateScope, after[:end], cel.StringType)
		if err != nil {
			return err
		}
		t.programs = append(t.programs, compiled)
		rest = after[end+1:]
	}
}

// closingBrace finds the "}" that ends an expression, past those in its strings
// and map literals.
func closingBrace(s string) int {
	depth, quote := 0, byte(0)
	for i := 0; i < len(s); i++ {
		switch c := s[i]; {
		case quote != 0 && c == '\\':
			i++
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case c == '"' || c == '\'':
			quote = c
		case c == '{':
			depth++
		case c == '}' && depth == 0:
			return i
		case c == '}':
			depth--
		}
	}
	return -1
}

// IsSet reports whether there is a template.
func (t Template) IsSet() bool { return t.source != "" }

// IsLiteral reports whether the template holds no expression.
func (t Template) IsLiteral() bool { return len(t.programs) == 0 }

// String returns the template as it was written.
func (t Template) String() string { return t.source }

// Render fills the template in. An expression that yields nothing is an error,
// because an empty name or label would select the wrong things.
func (t Template) Render(owner Owner) (string, error) {
	if t.IsLiteral() {
		return t.source, nil
	}
	variables := owner.variables()
	rendered := t.literals[0]
	for i, program := range t.programs {
		if name := program.emptyFieldOf(owner); name != "" {
			return "", fmt.Errorf("owner.fields.%s of %s: %w", name, owner.Ref, ErrEmptyField)
		}
		value, _, err := program.Eval(variables)
		if err != nil {
			return "", fmt.Errorf("${%s} yields nothing for %s: %w", program.source, owner.Ref, err)
		}
		part, _ := value.Value().(string)
		if part == "" {
			return "", fmt.Errorf("${%s} yields nothing for %s", program.source, owner.Ref)
		}
		rendered += part + t.literals[i+1]
	}
	return rendered, nil
}

// ReadsEditable reports whether the template reads the owner's labels, annotations or fields, which
// anyone who may edit the owner can set.
func (t Template) ReadsEditable() bool { return len(t.OwnerReads()) > 0 }
