package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/text"
)

func eventsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "events [RESOURCE/NAME]", Short: "Read the event log", Args: cobra.MaximumNArgs(2),
		Example: "  sexton events --since 1h --follow\n" +
			"  sexton events managedcluster/prod-1 --type task.receipts\n" +
			"  sexton events --search \"ManifestWork shop\"\n" +
			"  sexton events -o jsonl > log.jsonl",
	}
	flags, output := addClientFlags(cmd), addFormatFlag(cmd, "jsonl", "json")
	flags.addNamespace(cmd)
	since := cmd.Flags().String("since", "", "start at this time, or this long ago (2h, 7d)")
	until := cmd.Flags().String("until", "", "end at this time, or this long ago")
	kind := cmd.Flags().String("type", "", "only this type (task.done), or those with this first word (task)")
	follow := cmd.Flags().BoolP("follow", "f", false, "go on as events arrive")
	dead := cmd.Flags().Bool("dead-letters", false, "list the messages that could not be read instead")
	search := cmd.Flags().String("search", "",
		"find these `words` in an owner's or a dependent's \"Kind namespace/name\", or a task's ID; prints newest first")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		searching := cmd.Flags().Changed("search")
		switch {
		case searching && strings.TrimSpace(*search) == "":
			return errors.New("--search needs a name, a part of one, or a task's ID")
		case searching && (*follow || *dead):
			return errors.New("--search reads the log backwards, so it cannot go with --follow or --dead-letters")
		}
		client, err := flags.connect()
		if err != nil {
			return err
		}
		if *dead {
			list, err := apiv1.Get[apiv1.DeadLetterList](cmd.Context(), client, "/v1/deadletters", nil)
			if err != nil {
				return err
			}
			return show(cmd, output, list, printDeadLetters)
		}
		query := flags.query(args, "since", *since, "until", *until, "type", *kind, "find", *search)
		if searching {
			return searchEvents(cmd, client, query, output)
		}
		query.Set("follow", strconv.FormatBool(*follow))
		found := false
		err = apiv1.GetEach(cmd.Context(), client, "/v1/events", query, func(event events.Event) error {
			found = true
			return show(cmd, output, event, printEvent)
		})
		if interrupted := cmd.Context().Err() != nil; interrupted && *follow {
			return nil
		}
		// The server refuses a type that no rule watches, and that is what a dependent's type usually is.
		problem, refused := errors.AsType[*apiv1.Problem](err)
		unwatched := refused && strings.Contains(problem.Detail, "no rule watches")
		if query.Has("name") && !found && (err == nil || unwatched) {
			hint := "to look among dependents too, run: sexton events --search " + text.ShellWord(strings.Join(args, "/"))
			if unwatched {
				return fmt.Errorf("%w; %s", err, asCalled(hint))
			}
			say(cmd.ErrOrStderr(), "No such owner has events that match; %s", hint)
		}
		return err
	}
	return cmd
}

func printEvent(out io.Writer, event events.Event) { printEventAs(out, event, time.DateTime) }

// printEventAs prints a line for the event, or one for each of its receipts, with the time in a layout.
func printEventAs(out io.Writer, event events.Event, layout string) {
	data := event.Data
	line := func(detail string) {
		var subject []string
		if data.Object != nil {
			subject = append(subject, data.Object.String())
		}
		if detail != "" {
			subject = append(subject, strings.TrimSpace(detail))
		}
		at := event.Time.Local().Format(layout)
		say(out, "%s  %s  %-19s  %s", at, cmp.Or(data.Hub, "*"), event.Type.Short(), strings.Join(subject, "  "))
	}
	rule := ""
	if data.Task != nil {
		rule = "[" + data.Task.Rule + mark(data.Task.DryRun, "dry run") + "] "
	}
	switch {
	case len(data.Receipts) > 0:
		for _, receipt := range data.Receipts {
			line(rule + describeReceipt(receipt))
		}
	case data.Task != nil && event.Type.Topic() == events.TopicTask:
		line(rule + data.Task.Message + mark(data.Task.Stuck, "stuck"))
	case data.Maintenance != nil:
		was := mark(data.Maintenance.Previous != "", "was "+data.Maintenance.Previous)
		line(cmp.Or(data.Maintenance.State, "none") + was +
			mark(data.Actor != "", "by "+data.Actor) + mark(data.Detail != "", data.Detail))
	case data.Actor != "":
		line(rule + "by " + data.Actor + mark(data.Detail != "", data.Detail))
	default:
		line(mark(data.Inferred, "inferred"))
	}
}

func printDeadLetters(out io.Writer, list apiv1.DeadLetterList) {
	table := newTable(out, "AGE", "HUB", "STREAM", "SEQUENCE", "SUBJECT", "ERROR")
	defer table.end()
	for _, letter := range list.Items {
		sequence := strconv.FormatUint(letter.Sequence, 10)
		table.row(text.Age(letter.Time), letter.Hub, letter.Stream, sequence, letter.Subject, letter.Error)
	}
}
