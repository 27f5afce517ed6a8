package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/internal/cli"
)

// In the introduction, an apostrophe stands for a backtick.
const commandsIntroduction = `# Commands

This page lists every command with its flags, as 'sexton COMMAND --help' does.
[Getting started](../getting-started.md) shows the common ones at work, and [Concepts](../concepts.md) explains
words such as task, hub and fence. Most commands take an object as kubectl does, or a task by the start of its ID:

'''sh
sexton why namespace/infra
sexton tasks k3vq -o json
'''

Installed as [a kubectl plugin](../guides/kubectl.md), the same commands start with 'kubectl sexton'. There '--server'
means what it means to kubectl, and '--sexton-server' names the Sexton server.
`

// commandGuides names each command's guide. A subcommand has its parent's.
var commandGuides = map[string]string{
	"run": "deployment.md", "watcher": "deployment.md", "worker": "deployment.md", "api": "deployment.md",
	"config": "rules.md", "rbac": "security.md", "crds": "discovery.md", "snapshots": "undo.md",
	"token": "console.md", "uninstall": "lifecycle.md", "scan": "stuck.md", "plan": "operating.md", "why": "stuck.md",
	"status": "runbook.md", "rules": "discovery.md", "hubs": "discovery.md", "tasks": "runbook.md",
	"events": "operating.md", "retry": "runbook.md", "skip": "runbook.md", "release": "finalizers.md",
	"approve": "operating.md", "undo": "undo.md", "pause": "operating.md", "resume": "operating.md",
	"replay": "operating.md", "run-now": "rules.md",
}

// sharedFlags are listed once, and not under each command that has the whole group.
var sharedFlags = []flagGroup{
	{
		title: "Configuration flags", from: "run", names: []string{"config", "preset", "dry-run", "gc-resource-list"},
		about: "These say which rules to use, as in `sexton plan managedcluster/prod-1 --preset ocm`.",
	},
	{
		title: "Serving flags", from: "watcher",
		names: []string{"listen", "tls-cert", "tls-key", "data-dir", "hub", "log-level", "log-format"},
		about: "These set up a Sexton server, as in `sexton run --preset ocm --listen :8470 --log-format json`.",
	},
	{
		title: "Client flags", from: "status", names: []string{"server", "token-file", "ca-file", "data-dir"},
		about: "These say which Sexton server to ask, as in `sexton tasks --server https://sexton.example.com:8470 --token-file token`.\n" +
			"A command finds a `sexton run` on the same machine without them.",
	},
	{
		title: "Cluster flags", from: "plan", names: []string{"kubeconfig", "context", "as"},
		about: "These say which Kubernetes cluster to read, and as whom, as in `sexton scan --context prod`.",
	},
}

// flagGroup is some flags, as the command named by from has them.
type flagGroup struct {
	title, from, about string
	names              []string
}

// help is what a command prints for --help. Reading that keeps the page to what a user is told.
type help struct {
	description string
	// sections holds the lines below each heading, and titles has the headings in order.
	sections map[string][]string
	titles   []string
}

func helpOf(t *testing.T, path ...string) help {
	t.Helper()
	out, err := os.Create(filepath.Join(t.TempDir(), "help"))
	if err != nil {
		t.Fatal(err)
	}
	defer out.Close()
	args, stdout := os.Args, os.Stdout
	os.Args, os.Stdout = slices.Concat([]string{"sexton"}, path, []string{"--help"}), out
	status := cli.Main(parts)
	os.Args, os.Stdout = args, stdout
	description, rest, found := strings.Cut(readFile(t, out.Name()), "\n\nUsage:\n")
	if status != 0 || !found {
		t.Fatalf("%q --help exits with %d, and prints: %s", path, status, description)
	}
	h := help{description: strings.TrimSuffix(description, ".") + ".", sections: map[string][]string{}}
	title := "Usage"
	for line := range strings.SplitSeq(rest, "\n") {
		if text, indented := strings.CutPrefix(line, "  "); indented {
			h.sections[title] = append(h.sections[title], text)
		} else if heading, ok := strings.CutSuffix(line, ":"); ok {
			title = heading
			h.titles = append(h.titles, title)
		}
	}
	return h
}

// commandGroups returns the headings that have subcommands below them.
func (h help) commandGroups() []string {
	return slices.DeleteFunc(slices.Clone(h.titles), func(title string) bool {
		return slices.Contains([]string{"Aliases", "Examples", "Flags", "Global Flags"}, title)
	})
}

// commands returns the subcommands below a heading, aside from those that every cobra program has.
func (h help) commands(title string) (names []string) {
	for _, line := range h.sections[title] {
		if name := strings.Fields(line)[0]; name != "help" && name != "completion" {
			names = append(names, name)
		}
	}
	return names
}

var flagLine = regexp.MustCompile(`^ *((?:-\w, )?--([\w-]+)(?: \S+)?) {2,}(.*)$`)

// flagRow is a flag's name, and its row in a table.
type flagRow struct{ name, row string }

func (h help) flags(t *testing.T) (rows []flagRow) {
	for _, line := range h.sections["Flags"] {
		match := flagLine.FindStringSubmatch(line)
		if match == nil {
			t.Fatalf("cannot read the flag in %q", line)
		}
		spelling, name, usage := match[1], match[2], strings.TrimSuffix(match[3], " (default [])")
		if name != "help" {
			rows = append(rows, flagRow{name, fmt.Sprintf("| `%s` | %s |\n", spelling, asMarkdown(usage))})
		}
	}
	return rows
}

func (g flagGroup) flags(t *testing.T) []flagRow {
	rows := slices.DeleteFunc(helpOf(t, g.from).flags(t), func(f flagRow) bool { return !slices.Contains(g.names, f.name) })
	if len(rows) != len(g.names) {
		t.Fatalf("sexton %s lacks some of the flags %q", g.from, g.names)
	}
	return rows
}

// commandsPage returns docs/reference/commands.md.
func commandsPage(t *testing.T) string {
	// The defaults of two flags come from the environment.
	t.Setenv("SEXTON_CONFIG", "")
	t.Setenv("SEXTON_DATA_DIR", "~/.local/state/sexton")

	var out strings.Builder
	fmt.Fprintf(&out, generatedNote, "the commands' help")
	out.WriteString(strings.ReplaceAll(commandsIntroduction, "'", "`") + "\n")
	root := helpOf(t)
	for _, title := range root.commandGroups() {
		var links []string
		for _, name := range root.commands(title) {
			links = append(links, fmt.Sprintf("[`%s`](#sexton-%[1]s)", name))
		}
		fmt.Fprintf(&out, "- %s: %s\n", title, strings.Join(links, ", "))
	}
	for _, title := range root.commandGroups() {
		fmt.Fprintf(&out, "\n## %s\n", title)
		for _, name := range root.commands(title) {
			writeCommand(t, &out, name)
		}
	}
	out.WriteString("\n## Shared flags\n")
	for _, group := range sharedFlags {
		fmt.Fprintf(&out, "\n### %s\n\n%s\n", group.title, group.about)
		writeFlags(&out, group.flags(t))
	}
	return out.String()
}

func writeCommand(t *testing.T, out *strings.Builder, path ...string) {
	h := helpOf(t, path...)
	fmt.Fprintf(out, "\n### sexton %s\n\n%s\n", strings.Join(path, " "), asMarkdown(h.description))
	if guide := commandGuides[path[0]]; guide != "" {
		fmt.Fprintf(out, "[The guide](../guides/%s) says more.\n", guide)
	}
	fmt.Fprintf(out, "\n```text\n%s\n```\n", strings.Join(h.sections["Usage"], "\n"))
	if examples := h.sections["Examples"]; examples != nil {
		fmt.Fprintf(out, "\nFor example:\n\n```sh\n%s\n```\n", strings.Join(examples, "\n"))
	}
	own := h.flags(t)
	var groups []string
	for _, group := range sharedFlags {
		shared := group.flags(t)
		rest := slices.DeleteFunc(slices.Clone(own), func(f flagRow) bool { return slices.Contains(shared, f) })
		if len(own)-len(rest) == len(shared) {
			own = rest
			groups = append(groups, fmt.Sprintf("the [%s](#%s)", strings.ToLower(group.title), anchorOf(group.title)))
		}
	}
	if len(own) > 0 {
		groups = append(groups, "the flags below")
	}
	if last := len(groups) - 1; last > 0 {
		fmt.Fprintf(out, "\nIt takes %s and %s.\n", strings.Join(groups[:last], ", "), groups[last])
	} else if last == 0 {
		fmt.Fprintf(out, "\nIt takes %s.\n", groups[0])
	}
	writeFlags(out, own)
	for _, title := range h.commandGroups() {
		for _, name := range h.commands(title) {
			writeCommand(t, out, append(slices.Clone(path), name)...)
		}
	}
}

func writeFlags(out *strings.Builder, flags []flagRow) {
	if len(flags) > 0 {
		out.WriteString("\n| Flag | Meaning |\n|---|---|\n")
	}
	for _, f := range flags {
		out.WriteString(f.row)
	}
}
