package text_test

import (
	"testing"
	"time"

	"github.com/sexton-hq/sexton/internal/text"
)

func TestShaping(t *testing.T) {
	for _, c := range [][2]string{
		{text.Printable("größe\x1b[2J\n\u202eok"), `größe\x1b[2J\n\u202eok`},
		{text.Duration(2 * time.Hour), "2h"},
		{text.Duration(90 * time.Minute), "1h30m"},
		{text.Duration(70 * time.Second), "1m10s"},
		{text.Clip("ääää", 6), "ä..."},
		{text.List([]string{"a", "b", "c"}, 2), "a, b and 1 more"},
		{text.Suggest("Slector", []string{"where", "selector"}), `did you mean "selector"?`},
		{text.Suggest("zzzzzz", []string{"where", "selector"}), "choose from where, selector"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}
