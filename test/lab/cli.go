package lab

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
)

// CLI runs a command that finds this server as a user's would, and returns its output.
func (s *Sexton) CLI(args ...string) string {
	s.t.Helper()
	out, err := RunBinary(s.binary(), s.Env, args...)
	Check(s.t, err)
	return out
}

// Run runs a command to its end, with no input. An error holds what it printed.
func Run(env []string, args ...string) (stdout string, _ error) {
	return RunWithInput("", env, args...)
}

// RunWithInput is Run with answers to the command's questions.
func RunWithInput(input string, env []string, args ...string) (stdout string, _ error) {
	binary, err := Binary()
	if err != nil {
		return "", err
	}
	return runBinary(binary, input, env, args)
}

// RunBinary is Run for another build of sexton, such as a release.
func RunBinary(binary string, env []string, args ...string) (stdout string, _ error) {
	return runBinary(binary, "", env, args)
}

func runBinary(binary, input string, env, args []string) (stdout string, _ error) {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	var out, complaints bytes.Buffer
	command := exec.CommandContext(ctx, binary, args...)
	command.Dir, command.Env = os.TempDir(), environment(env)
	command.Stdin, command.Stdout, command.Stderr = strings.NewReader(input), &out, &complaints
	if err := command.Run(); err != nil {
		return out.String(), fmt.Errorf("sexton %s: %w\n%s", strings.Join(args, " "), err, complaints.String())
	}
	return out.String(), nil
}
