package cli

import (
	"bufio"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sexton-hq/sexton/internal/text"
)

func addYesFlag(cmd *cobra.Command) *bool { return cmd.Flags().BoolP("yes", "y", false, "do not ask") }

// acceptYesFlag is for a command that asks nothing, as scripts pass --yes to all.
func acceptYesFlag(cmd *cobra.Command) {
	addYesFlag(cmd)
	cobra.CheckErr(cmd.Flags().MarkHidden("yes"))
}

// confirm asks before something destructive. Anything but yes is no.
func confirm(cmd *cobra.Command, yes bool, question string) error {
	if yes {
		return nil
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "%s [y/N] ", text.Printable(question))
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n')
		answers <- answer
	}()
	var answer string
	select {
	case answer = <-answers:
	case <-cmd.Context().Done():
	}
	if !strings.HasSuffix(answer, "\n") {
		fmt.Fprintln(cmd.ErrOrStderr())
	}
	answer = strings.ToLower(strings.TrimSpace(answer))
	if answer != "y" && answer != "yes" {
		return errors.New("nothing was changed; answer yes, or pass --yes")
	}
	return nil
}
