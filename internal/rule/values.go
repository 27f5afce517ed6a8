package rule

import (
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
)

// Budget is how many destructive tasks a rule may start on a hub in a period.
type Budget struct {
	Tasks   int               `yaml:"tasks" doc:"How many destructive tasks the rule may start on one hub in a period. Default: 25, unless the preset or the action sets another."`
	Per     yamlfile.Duration `yaml:"per" doc:"The length of the period. Default: 10m, unless the preset sets another."`
	Objects int               `yaml:"objects" doc:"How many objects those tasks may change in all. Default: any number."`
	// None is set by "budget: none".
	None bool
}

// UnmarshalText accepts the word "none".
func (b *Budget) UnmarshalText(source []byte) error {
	if string(source) != "none" {
		return fmt.Errorf("%q is not a budget; write none, or {tasks: 25, per: 10m}", source)
	}
	*b = Budget{None: true}
	return nil
}

// Selector is a label selector in kubectl's syntax. The zero value matches all.
type Selector struct{ parsed labels.Selector }

// UnmarshalText parses the selector.
func (s *Selector) UnmarshalText(source []byte) (err error) {
	if strings.TrimSpace(string(source)) == "" {
		return errors.New("the selector is empty; write one, or leave the key out")
	}
	s.parsed, err = labels.Parse(string(source))
	if err != nil {
		return fmt.Errorf("%q is not a label selector such as tier=dev: %w", source, err)
	}
	return nil
}

// Matches reports whether the labels pass.
func (s Selector) Matches(set map[string]string) bool {
	return s.parsed == nil || s.parsed.Matches(labels.Set(set))
}

// IsSet reports whether the selector leaves anything out.
func (s Selector) IsSet() bool { return s.parsed != nil }
