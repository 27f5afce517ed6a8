package cli

import (
	"os"
	"path/filepath"
	"regexp"

	"github.com/spf13/cobra"
)

// isPlugin reports whether the binary was started under the name by which kubectl finds it.
func isPlugin() bool { return filepath.Base(os.Args[0]) == "kubectl-sexton" }

// program returns the words by which the user called the program.
func program() string {
	if isPlugin() {
		return "kubectl sexton"
	}
	return "sexton"
}

var (
	quotedCommand  = regexp.MustCompile(`(")sexton ([a-z])`)
	exampleCommand = regexp.MustCompile(`(?m)^(  )sexton ([a-z])`)
)

// asCalled names the program as the user did, in each command that a text quotes. Such
// advice also comes from servers, which cannot know that name.
func asCalled(text string) string { return rename(quotedCommand, text) }

func rename(command *regexp.Regexp, text string) string {
	if !isPlugin() {
		return text
	}
	return command.ReplaceAllString(text, "${1}"+program()+" ${2}")
}

// renameInHelp names the program as the user did, in the help of a command and of all below it.
func renameInHelp(cmd *cobra.Command) {
	cmd.Long = asCalled(cmd.Long)
	cmd.Example = rename(exampleCommand, cmd.Example)
	for _, sub := range cmd.Commands() {
		renameInHelp(sub)
	}
}
