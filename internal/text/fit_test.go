package text

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func TestChunksKeepBothLimitsAndEveryItem(t *testing.T) {
	got := slices.Collect(Chunks([]int{1, 1, 1, 1, 9, 30, 5, 5, 1}, 3, 10, func(size int) int { return size }))
	if want := [][]int{{1, 1, 1}, {1, 9}, {30}, {5, 5}, {1}}; !reflect.DeepEqual(got, want) {
		t.Errorf("the chunks are %v, and should be %v", got, want)
	}
}

func TestYAMLKeepsWhateverJSONCanHold(t *testing.T) {
	type document struct {
		Texts map[string]string `json:"texts"`
		Large int64             `json:"large"`
	}
	want := document{Large: 1<<62 + 1, Texts: map[string]string{
		"controls": "a\x7fb\u0085c\u009bd\x1be\x00\ufffe", strings.Repeat("k", 2000): "long", "word": "no", "number": "1e3",
	}}
	encoded, err := YAML(want)
	if err != nil {
		t.Fatal(err)
	}
	if strings.ContainsAny(string(encoded), "\x7f\u009b\x1b") {
		t.Errorf("a control character would reach the terminal: %q", encoded)
	}
	var got document
	if err := yaml.Unmarshal(encoded, &got); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("it reads back as %+v (%v)", got, err)
	}
}
