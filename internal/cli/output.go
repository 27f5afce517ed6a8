package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/sexton-hq/sexton/internal/text"
)

// zonedTime is the layout of a time with its zone.
const zonedTime = time.DateTime + " MST"

// format is the value of -o. Empty is for people.
type format struct {
	name    string
	choices []string
}

func addFormatFlag(cmd *cobra.Command, choices ...string) *format {
	if len(choices) == 0 {
		choices = []string{"json", "yaml"}
	}
	f := &format{choices: choices}
	cmd.Flags().VarP(f, "output", "o", "print as "+strings.Join(choices, " or "))
	complete(cmd, "output", choices...)
	return f
}

func (f *format) String() string { return f.name }
func (f *format) Type() string   { return "format" }

func (f *format) Set(name string) error {
	if !slices.Contains(f.choices, name) {
		return errors.New(text.Suggest(name, f.choices))
	}
	f.name = name
	return nil
}

// aside returns where a line for people goes, so that it never ends up in a document.
func (f *format) aside(cmd *cobra.Command) io.Writer {
	if f.name != "" {
		return cmd.ErrOrStderr()
	}
	return cmd.OutOrStdout()
}

// show prints a document in the chosen format, or has forPeople do it.
func show[T any](cmd *cobra.Command, f *format, document T, forPeople func(io.Writer, T)) error {
	out := cmd.OutOrStdout()
	encoder := json.NewEncoder(out)
	switch f.name {
	case "":
		forPeople(out, document)
		return nil
	case "jsonl":
		return encoder.Encode(document)
	case "json":
		encoder.SetIndent("", "  ")
		return encoder.Encode(document)
	}
	encoded, err := text.YAML(document)
	if err == nil {
		_, err = out.Write(encoded)
	}
	return err
}

// say prints one line. Text from outside cannot act on the terminal through it.
func say(out io.Writer, format string, args ...any) {
	fmt.Fprintln(out, text.Printable(asCalled(fmt.Sprintf(format, args...))))
}

// freshLine wipes a terminal's current line, and returns to its start.
const freshLine = "\r\x1b[K"

func isTerminal(out io.Writer) bool {
	file, isFile := out.(*os.File)
	return isFile && term.IsTerminal(int(file.Fd()))
}

// table prints aligned columns, as safely as say.
type table struct{ writer *tabwriter.Writer }

func newTable(out io.Writer, heading ...string) table {
	t := table{tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)}
	if len(heading) > 0 {
		t.row(heading...)
	}
	return t
}

func (t table) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = text.Printable(asCalled(cell))
	}
	fmt.Fprintln(t.writer, strings.Join(cells, "\t"))
}

func (t table) end() { _ = t.writer.Flush() }

// mark returns the word in brackets if it applies.
func mark(applies bool, word string) string {
	if applies {
		return " (" + word + ")"
	}
	return ""
}
