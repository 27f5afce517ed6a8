package text

import (
	"regexp"
	"strings"
)

var plainWord = regexp.MustCompile(`^[\w./=:,-]+$`)

// ShellWord quotes a word, if need be, so that it is safe to paste into a shell.
func ShellWord(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
