package promises

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/test/lab"
)

func TestCommandsAndFlagsAreKept(t *testing.T) {
	forEachRelease(t, func(t *testing.T, released, today lab.Build) {
		expectKept(t, commandsOf(t, released), commandsOf(t, today),
			"sexton config show",
			"sexton tasks alias task",
			"sexton run --config shorthand",
			"sexton run --config variable SEXTON_CONFIG",
			"sexton run --listen default",
			"sexton events --output value jsonl",
			"sexton scan --yes",
			"sexton worker argument gc",
		)
	})
}

// commandsOf walks a build's help from the root.
func commandsOf(t *testing.T, build lab.Build) surface {
	s := newSurface()
	var walk func(path ...string)
	walk = func(path ...string) {
		command := strings.Join(append([]string{"sexton"}, path...), " ")
		with := func(args ...string) []string { return slices.Concat(path, args) }
		for _, name := range s.addHelp(command, run(t, build, with("--help")...)) {
			walk(with(name)...)
		}
		if _, ok := s.offers[command+" --output"]; ok {
			for _, format := range completions(t, build, with("--output")...) {
				s.offers[command+" --output value "+format] = present
			}
		}
		// Some commands that ask nothing accept --yes without listing it.
		if _, err := lab.RunBinary(build.Binary, nil, with("--yes", "--help")...); err == nil {
			s.offers[command+" --yes"] = aSwitch
		}
	}
	walk()
	for _, worker := range completions(t, build, "worker") {
		s.offers["sexton worker argument "+worker] = present
	}
	return s
}

// completions returns what a shell would offer after these arguments.
func completions(t *testing.T, build lab.Build, args ...string) (words []string) {
	for line := range strings.Lines(run(t, build, slices.Concat([]string{"__complete"}, args, []string{""})...)) {
		if !strings.HasPrefix(line, ":") {
			word, _, _ := strings.Cut(strings.TrimSpace(line), "\t")
			words = append(words, word)
		}
	}
	return words
}

var (
	flagLine     = regexp.MustCompile(`^ +(?:(-\w), )?(--[\w-]+)( \S+)? {2,}(.*)$`)
	flagDefault  = regexp.MustCompile(`\(default (.*)\)$`)
	variableName = regexp.MustCompile(`SEXTON_[A-Z_]+`)
)

const aSwitch = "a switch"

// addHelp reads one command's help, and returns the names of its subcommands.
func (s surface) addHelp(command, help string) (subcommands []string) {
	s.offers[command] = present
	_, sections, _ := strings.Cut(help, "Usage:\n")
	heading := "Usage:"
	for line := range strings.SplitSeq(sections, "\n") {
		switch {
		case strings.TrimSpace(line) == "":
		case !strings.HasPrefix(line, " "):
			heading = line
		case heading == "Usage:", heading == "Examples:":
		case heading == "Aliases:":
			for alias := range strings.SplitSeq(strings.TrimSpace(line), ", ") {
				s.offers[command+" alias "+alias] = present
			}
		case strings.HasSuffix(heading, "Flags:"):
			s.addFlag(command, line)
		default:
			subcommands = append(subcommands, strings.Fields(line)[0])
		}
	}
	return subcommands
}

func (s surface) addFlag(command, line string) {
	match := flagLine.FindStringSubmatch(line)
	if match == nil {
		return // The line continues a description.
	}
	shorthand, flag, placeholder, description := match[1], command+" "+match[2], match[3], match[4]
	// A placeholder is free text, so it shows only that the flag takes a value.
	s.offers[flag] = aSwitch
	if placeholder != "" {
		s.offers[flag] = "a flag with a value"
	}
	if shorthand != "" {
		s.offers[flag+" shorthand"] = shorthand
	}
	s.offers[flag+" default"] = "unset"
	if shown := flagDefault.FindStringSubmatch(description); shown != nil {
		s.offers[flag+" default"] = shown[1]
	}
	for _, variable := range variableName.FindAllString(description, -1) {
		s.offers[flag+" variable "+variable] = present
	}
}
