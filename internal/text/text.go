// Package text shapes strings for people: bounded, printable, and helpful
// about typing mistakes.
package text

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/agnivade/levenshtein"
	"k8s.io/apimachinery/pkg/util/duration"
)

// Printable escapes what a terminal would act on, such as newlines, escape
// sequences and changes of writing direction.
func Printable(s string) string {
	var out strings.Builder
	for _, r := range s {
		if unicode.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return out.String()
}

// Clip cuts s to at most limit bytes, marking the cut.
func Clip(s string, limit int) string {
	const mark = "..."
	if len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:limit-len(mark)], "") + mark
}

// Count returns "1 thing" or "2 things".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// List joins the first limit items and counts the rest.
func List(items []string, limit int) string {
	if len(items) <= limit {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:limit], ", "), len(items)-limit)
}

// Pairs returns `a "1" and b "2"`, sorted by key.
func Pairs(values map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(values)) {
		pairs = append(pairs, key+" "+strconv.Quote(values[key]))
	}
	return strings.Join(pairs, " and ")
}

// Suggest returns the end of an error message about an unknown word: the known
// word that is nearest, or else all of them.
func Suggest(word string, known []string) string {
	if len(known) == 0 {
		return "there are none"
	}
	word = strings.ToLower(Clip(word, 100))
	best, bestDistance := "", max(2, len(word)/3)+1
	for _, candidate := range known {
		if distance := levenshtein.ComputeDistance(word, strings.ToLower(candidate)); distance < bestDistance {
			best, bestDistance = candidate, distance
		}
	}
	if best != "" {
		return fmt.Sprintf("did you mean %q?", best)
	}
	return "choose from " + List(known, 30)
}

// Age returns how long ago a time was, as kubectl prints it.
func Age(since time.Time) string { return duration.HumanDuration(max(time.Since(since), 0)) }

// Until is Age for a time that is ahead.
func Until(at time.Time) string { return duration.HumanDuration(max(time.Until(at), 0)) }

// Duration prints a length of time without the zeros at its end: 2h, not 2h0m0s.
func Duration(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}

var userInfo = regexp.MustCompile(`(://)[^/\s]*@`)

// Redact hides the credentials of any URL in s.
func Redact(s string) string { return userInfo.ReplaceAllString(s, "${1}REDACTED@") }
