package cli

import (
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestOnlyThePassedConnectionFlagsAreRepeated(t *testing.T) {
	calledAs := os.Args[0]
	os.Args[0] = "/usr/local/bin/kubectl-sexton"
	t.Cleanup(func() { os.Args[0] = calledAs })
	for passed, repeated := range map[string]string{
		"-n shop -A":                       "",
		"--context prod -s https://api":    "--context=prod --server=https://api",
		"--as-group a --as-group b --as c": "--as=c --as-group=a --as-group=b",
		"--token s3cret":                   "--token=REDACTED",
		"--proxy-url http://me:s3cret@p":   "--proxy-url=http://REDACTED@p",
	} {
		f := &configFlags{cmd: &cobra.Command{}}
		f.addKubeFlags()
		f.addNamespaceFlags(new(string))
		err := f.cmd.ParseFlags(strings.Fields(passed))
		if got := strings.Join(f.kube.args(), " "); err != nil || got != repeated {
			t.Errorf("%s: got %q, %v", passed, got, err)
		}
	}
}
