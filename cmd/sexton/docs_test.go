package main

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the generated parts of the manual")

// "make docs" runs this test with -update.
func TestGeneratedDocsAreCurrent(t *testing.T) {
	keepCurrent(t, "../../docs/reference/keys.md", keysPage(t))
	keepCurrent(t, "../../docs/reference/commands.md", commandsPage(t))
	for _, page := range manualPages() {
		refreshed, err := withIncludes(readFile(t, page), filepath.Dir(page))
		if err != nil {
			t.Errorf("%s: %v", page, err)
			continue
		}
		keepCurrent(t, page, refreshed)
	}
}

const generatedNote = "<!-- Generated from %s by \"make docs\". Do not edit. -->\n\n"

// keepCurrent fails if the page has other content, or with -update rewrites it.
func keepCurrent(t *testing.T, page, want string) {
	t.Helper()
	if have, err := os.ReadFile(page); err == nil && string(have) == want {
		return
	}
	if !*update {
		t.Errorf("%s is stale; run \"make docs\"", strings.TrimPrefix(page, "../../"))
		return
	}
	if err := os.WriteFile(page, []byte(want), 0o600); err != nil {
		t.Fatal(err)
	}
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

var (
	includeLine  = regexp.MustCompile(`(?m)^<!-- include: (\S+) -->$`)
	includeBlock = regexp.MustCompile("(?s)^(\n+```\\w*\n)(?:.*?\n)??```(\n|$)")
)

// withIncludes fills the fenced block after each line "<!-- include: PATH -->" with that file, which is relative to dir.
func withIncludes(page, dir string) (string, error) {
	var out strings.Builder
	for {
		line := includeLine.FindStringSubmatchIndex(page)
		if line == nil {
			return out.String() + page, nil
		}
		path, rest := page[line[2]:line[3]], page[line[1]:]
		block := includeBlock.FindStringSubmatch(rest)
		if block == nil {
			return "", fmt.Errorf("no fenced block follows the include of %s", path)
		}
		content, err := os.ReadFile(filepath.Join(dir, path))
		if err != nil {
			return "", fmt.Errorf("including a file: %w", err)
		}
		if strings.Contains("\n"+string(content), "\n```") {
			return "", fmt.Errorf("%s has a fence of its own, which would end the block", path)
		}
		out.WriteString(page[:line[1]] + block[1] + strings.TrimRight(string(content), "\n") + "\n```" + block[2])
		page = rest[len(block[0]):]
	}
}

func TestIncludes(t *testing.T) {
	dir := t.TempDir()
	for name, content := range map[string]string{"a.yaml": "name: ${owner.name}\n", "fenced.md": "```\n"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	const (
		marker = "<!-- include: a.yaml -->\n"
		filled = "```yaml\nname: ${owner.name}\n```\n"
		other  = "Text.\n```sh\nls\n```\n"
	)
	for name, c := range map[string]struct{ page, want, problem string }{
		"a stale block":  {page: marker + "```yaml\nold\n```\n" + other, want: marker + filled + other},
		"an empty block": {page: marker + "\n```yaml\n```\n" + other, want: marker + "\n" + filled + other},
		"two includes":   {page: marker + filled + marker + "```yaml\n```\n", want: marker + filled + marker + filled},
		"no block":       {page: marker + other, problem: "no fenced block"},
		"no file":        {page: "<!-- include: b.yaml -->\n" + filled, problem: "b.yaml"},
		"a nested fence": {page: "<!-- include: fenced.md -->\n" + filled, problem: "fence of its own"},
	} {
		got, err := withIncludes(c.page, dir)
		if got != c.want || (err == nil) != (c.problem == "") || !strings.Contains(fmt.Sprint(err), c.problem) {
			t.Errorf("%s: got %q and the error %v", name, got, err)
		}
	}
}

var (
	// Markdown would take the first for mathematics, and the second for emphasis, HTML or the end of a cell.
	templateText = regexp.MustCompile(`\$\{[^}]*\}(?:-\w+)*`)
	markup       = strings.NewReplacer("*", `\*`, "<", `\<`, "|", `\|`)
)

// asMarkdown makes plain text safe for a paragraph or a table's cell.
func asMarkdown(text string) string {
	return templateText.ReplaceAllString(markup.Replace(text), "`$0`")
}
