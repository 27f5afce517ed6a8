package main

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestTheArchitecturePageNamesRealFunctions(t *testing.T) {
	page := readFile(t, "../../docs/architecture.md")
	steps := regexp.MustCompile("(?m)^\\| \\d+ \\| `(\\S+)` \\| `(\\w+)` ").FindAllStringSubmatch(page, -1)
	if len(steps) == 0 {
		t.Fatal("the page follows no deletion through the code")
	}
	for _, step := range steps {
		file, function := step[1], step[2]
		if !strings.HasPrefix(file, "services/") {
			file = "internal/" + file
		}
		source, err := os.ReadFile("../../" + file)
		if err != nil || !regexp.MustCompile(`(?m)^func (\(.*?\) )?`+function+`\(`).Match(source) {
			t.Errorf("%s has no function %s: %v", file, function, err)
		}
	}
}
