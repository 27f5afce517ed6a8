package cli

import (
	"fmt"
	"io"
	"net/url"

	"github.com/spf13/cobra"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
)

// searchEvents prints what a search finds, newest first, and asks page by page until the log is through.
func searchEvents(cmd *cobra.Command, client *apiv1.Client, query url.Values, output *format) error {
	notes, found, progress := cmd.ErrOrStderr(), 0, ""
	onTerminal := isTerminal(notes)
	for {
		page, err := apiv1.Get[apiv1.EventPage](cmd.Context(), client, "/v1/events/search", query)
		if onTerminal && progress != "" {
			fmt.Fprint(notes, freshLine)
		}
		if err != nil && progress != "" {
			return fmt.Errorf("the search ended early, after %s: %w", progress, err)
		}
		if err != nil {
			return err
		}
		for _, event := range page.Items {
			err := show(cmd, output, event, func(out io.Writer, event events.Event) { printEventAs(out, event, zonedTime) })
			if err != nil {
				return err
			}
		}
		found += len(page.Items)
		if page.Continue == "" {
			if found == 0 {
				say(notes, "Nothing matches %q. The search is complete, and covered %d of the log's events.",
					query.Get("find"), page.Total)
			}
			return nil
		}
		query.Set("continue", page.Continue)
		progress = fmt.Sprintf("%d of %d events", page.Searched, page.Total)
		if !page.Reached.IsZero() {
			progress += ", back to " + page.Reached.Local().Format(zonedTime)
		}
		if onTerminal {
			fmt.Fprint(notes, "Searched ", progress)
		}
	}
}
