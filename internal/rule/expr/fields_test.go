package expr

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sexton-hq/sexton/events"
)

func TestAValueIsOnePieceOfText(t *testing.T) {
	object := map[string]any{"spec": map[string]any{
		"name": "a", "port": int64(80), "tls": true, "hosts": []any{"a"}, "nothing": nil,
		"encoded": "aGk=", "binary": "/w==", "long": strings.Repeat("x", MaxValue+1),
	}}
	for source, want := range map[string]string{
		"object.spec.name": "a", "object.spec.port": "80", "object.spec.tls": "true", "base64.decode(object.spec.encoded)": "hi",
		"object.spec.nothing": "", "object.spec.?missing": "", "object.spec.?name": "a",
		`timestamp(object.spec.?at.orValue("2027-01-01T01:00:00+01:00"))`: "2027-01-01T00:00:00Z",

		"object.spec.missing": "!no such key", "object.spec.hosts": "!gives a list", "object.spec.long": "!more than 1024 bytes",
		"base64.decode(object.spec.binary)": "!no text", `"fixed"`: "!reads nothing", "${object.spec.name}": "!not a template",
		"owner.name": "!the only variable here is object", "object.spec.name + string(now)": "!the only variable here is object",
	} {
		var value Value
		got, err := "", value.UnmarshalText([]byte(source))
		if err == nil {
			got, err = value.Text(object)
		}
		problem, fails := strings.CutPrefix(want, "!")
		if fails != (err != nil) || fails && !strings.Contains(err.Error(), problem) || !fails && got != want {
			t.Errorf("%s gives %q and %v, want %q", source, got, err, want)
		}
	}
}

func TestAnEmptyFieldNamesAndEqualsNothing(t *testing.T) {
	owner := Owner{Values: map[string]string{"none": "", "some": "a"}}
	var template Template
	if err := template.UnmarshalText([]byte(`x${owner.fields["none"].lowerAscii()}`)); err != nil {
		t.Fatal(err)
	}
	if got, err := template.Render(owner); !errors.Is(err, ErrEmptyField) {
		t.Errorf("the template gives %q and %v", got, err)
	}
	for source, want := range map[string]bool{
		`object.blank == owner.fields.none`:                                  false,
		`object.prefix == "x-" + owner.fields.none`:                          false,
		`object.blank == owner.fields.none || object.a == owner.fields.some`: true,
	} {
		condition := conditionOf(t, source)
		got, err := condition.Holds(owner, map[string]any{"blank": "", "prefix": "x-", "a": "a"}, time.Time{})
		if got != want || err != nil || condition.Tie() != TieField {
			t.Errorf("%s gives %t and %v, with the tie %b", source, got, err, condition.Tie())
		}
	}
}

func TestMergingKeepsTheFirstValueOfEachExpression(t *testing.T) {
	field := func(from, value, problem string) events.Field {
		return events.Field{From: from, Value: value, Error: problem}
	}
	merged := MergeFields(
		[]events.Field{field("a", "first", ""), field("b", "", "no such key"), field("c", "", "")},
		[]events.Field{field("a", "second", ""), field("b", "late", ""), field("d", "new", "")},
	)
	if got := fmt.Sprint(merged); got != "[{ a first } { b late } { c  } { d new }]" {
		t.Errorf("got %s", got)
	}
}

func TestBranchesCoverEveryWayThroughACondition(t *testing.T) {
	for source, want := range map[string]string{
		`object.a == owner.name || object.b == owner.fields.x`:                  "[[[a]] [[b]]]",
		`object.k == "v" && (object.a == owner.name || object.b == owner.name)`: "[[[k] [a]] [[k] [b]]]",
		`object.a == owner.name && (object.b == "v" || object.c > 1)`:           "[[[a]]]",
		`object.a == owner.name || object.c > 1`:                                "[[]]",
		`object.?l.orValue([]).exists(i, i.k == "v" && owner.name in i.values)`: "[[[l * k] [l * values *]]]",
		`object.?l.orValue(["a"]).exists(i, i == owner.name)`:                   "[[]]",
		`object.a == owner.name && timestamp(object.t) < now - duration("1h")`:  "[[[a]]]",
	} {
		condition := conditionOf(t, source)
		var branches [][][]string
		for _, branch := range condition.Branches() {
			paths := [][]string{}
			for _, equation := range branch {
				paths = append(paths, equation.Path)
			}
			branches = append(branches, paths)
		}
		if got := fmt.Sprint(branches); got != want {
			t.Errorf("%s: got %s, want %s", source, got, want)
		}
	}
}

func TestNowIsTheGivenTime(t *testing.T) {
	condition := conditionOf(t, `timestamp(object.at) < now - duration("1h")`)
	at := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	for later, want := range map[time.Duration]bool{time.Hour: false, time.Hour + time.Second: true} {
		if got, err := condition.Holds(Owner{}, map[string]any{"at": at.Format(time.RFC3339)}, at.Add(later)); got != want || err != nil {
			t.Errorf("%s later it gives %t and %v", later, got, err)
		}
	}
}
