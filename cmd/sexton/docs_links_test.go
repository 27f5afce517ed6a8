package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	fencedBlock = regexp.MustCompile("(?ms)^ *```.*?^ *```$")
	codeSpan    = regexp.MustCompile("`[^`\n]*`")
	linkTarget  = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	headingLine = regexp.MustCompile(`(?m)^#+ +(.*)$`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN_ -]`)
)

// relativeLinks returns the targets of a page's links and images, aside from URLs and what is inside code.
func relativeLinks(page string) (targets []string) {
	prose := codeSpan.ReplaceAllString(fencedBlock.ReplaceAllString(page, ""), "")
	for _, link := range linkTarget.FindAllStringSubmatch(prose, -1) {
		if !strings.Contains(link[1], ":") {
			targets = append(targets, link[1])
		}
	}
	return targets
}

// anchorOf returns the anchor that GitHub gives a heading.
func anchorOf(heading string) string {
	words := notInAnchor.ReplaceAllString(linkTarget.ReplaceAllString(heading, ""), "")
	return strings.ReplaceAll(strings.ToLower(words), " ", "-")
}

// anchorsOf returns a page's anchors. As on GitHub, a repeated heading gets a number.
func anchorsOf(page string) (anchors []string) {
	seen := map[string]int{}
	for _, heading := range headingLine.FindAllStringSubmatch(fencedBlock.ReplaceAllString(page, ""), -1) {
		anchor := anchorOf(heading[1])
		repeats := seen[anchor]
		seen[anchor]++
		if repeats > 0 {
			anchor = fmt.Sprintf("%s-%d", anchor, repeats)
		}
		anchors = append(anchors, anchor)
	}
	return anchors
}

func TestLinksAndAnchorsAreReadAsGitHubDoes(t *testing.T) {
	page := "# A hub's `etcd`\n## [Undo](u.md), again\n## Limits\n```sh\n# a comment [a](b)\n```\n## Limits\n" +
		"![a](a.png), [`b`](b.md#c), `x[0](y)` and [c](https://example.com)\n"
	if got := anchorsOf(page); !slices.Equal(got, []string{"a-hubs-etcd", "undo-again", "limits", "limits-1"}) {
		t.Errorf("anchors: %q", got)
	}
	if got := relativeLinks(page); !slices.Equal(got, []string{"u.md", "a.png", "b.md#c"}) {
		t.Errorf("links: %q", got)
	}
}

func TestEveryLinkInTheDocsResolves(t *testing.T) {
	for _, page := range manualPages() {
		for _, link := range relativeLinks(readFile(t, page)) {
			file, anchor, _ := strings.Cut(link, "#")
			target := page
			if file != "" {
				target = filepath.Join(filepath.Dir(page), file)
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s, which does not exist", page, link)
			} else if anchor != "" && !slices.Contains(anchorsOf(readFile(t, target)), anchor) {
				t.Errorf("%s links to %s, but there is no such heading", page, link)
			}
		}
	}
}

func TestTheContentsListEveryPage(t *testing.T) {
	const docs = "../../docs/"
	listed := append(relativeLinks(readFile(t, docs+"README.md")), "README.md")
	for _, page := range manualPages() {
		if name, inDocs := strings.CutPrefix(page, docs); inDocs && !slices.Contains(listed, name) {
			t.Errorf("docs/README.md does not list %s", name)
		}
	}
}
