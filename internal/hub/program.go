package hub

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"golang.org/x/term"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
	clientauth "k8s.io/client-go/pkg/apis/clientauthentication/v1"
	clientauthbeta "k8s.io/client-go/pkg/apis/clientauthentication/v1beta1"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/sexton-hq/sexton/internal/text"
)

const maxCredentials = 1 << 20

// program is a credential plugin as a kubeconfig describes it.
type program struct {
	config *clientcmdapi.ExecConfig
	// question is what it is asked. Both versions of that API have the same fields.
	question clientauth.ExecCredential
	// A run is reported after slow, and killed after timeout.
	slow, timeout time.Duration
}

// credentials are what a plugin has answered.
type credentials struct {
	token       string
	certificate *tls.Certificate
	// expires is zero if they last until they are refused.
	expires time.Time
}

func newProgram(client *rest.Config) (program, error) {
	config := client.ExecProvider
	p := program{config: config, slow: 5 * time.Second, timeout: requestTimeout}
	known := []string{clientauth.SchemeGroupVersion.String(), clientauthbeta.SchemeGroupVersion.String()}
	if !slices.Contains(known, config.APIVersion) {
		return p, fmt.Errorf("the credential plugin %s has the unknown version %q", config.Command, config.APIVersion)
	}
	p.question.TypeMeta = metav1.TypeMeta{APIVersion: config.APIVersion, Kind: "ExecCredential"}
	p.question.Spec.Interactive = config.InteractiveMode != clientcmdapi.NeverExecInteractiveMode &&
		term.IsTerminal(syscall.Stdin)
	if p.question.Spec.Interactive { // A person may be signing in.
		p.slow, p.timeout = time.Minute, 5*time.Minute
	}
	if !config.ProvideClusterInfo {
		return p, nil
	}
	cluster, err := rest.ConfigToExecCluster(client)
	if err != nil {
		return p, err
	}
	p.question.Spec.Cluster = &clientauth.Cluster{}
	return p, clientauth.Convert_clientauthentication_Cluster_To_v1_Cluster(cluster, p.question.Spec.Cluster, nil)
}

// run runs the program once. slow is told if that takes long. No error shows the output, which is secret.
func (p program) run(ctx context.Context, slow func(error)) (credentials, error) {
	about := func(err error) error { return fmt.Errorf("the credential plugin %s %w", p.config.Command, err) }
	if !p.question.Spec.Interactive && p.config.InteractiveMode == clientcmdapi.AlwaysExecInteractiveMode {
		return credentials{}, about(errors.New("needs a terminal"))
	}
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	defer time.AfterFunc(p.slow, func() { slow(about(errors.New("does not answer"))) }).Stop()
	output, err := p.output(ctx)
	switch {
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return credentials{}, about(fmt.Errorf("gave no answer in %s, and was killed", text.Duration(p.timeout)))
	case errors.Is(err, exec.ErrNotFound) && p.config.InstallHint != "":
		return credentials{}, about(fmt.Errorf("is not installed: %s", text.Printable(p.config.InstallHint)))
	case err != nil:
		return credentials{}, about(fmt.Errorf("failed: %w", err))
	}
	got, err := p.parse(output)
	if err != nil {
		return got, about(err)
	}
	return got, nil
}

func (p program) output(ctx context.Context) ([]byte, error) {
	question, err := json.Marshal(p.question)
	if err != nil {
		return nil, err
	}
	command := exec.CommandContext(ctx, p.config.Command, p.config.Args...) //nolint:gosec // The kubeconfig names it.
	command.Env = os.Environ()
	for _, variable := range p.config.Env {
		command.Env = append(command.Env, variable.Name+"="+variable.Value)
	}
	command.Env = append(command.Env, "KUBERNETES_EXEC_INFO="+string(question))
	output := &cappedBuffer{}
	command.Stdout, command.Stderr, command.WaitDelay = output, os.Stderr, time.Second
	if p.question.Spec.Interactive {
		command.Stdin = os.Stdin
	} else {
		// Many plugins are scripts, and it is their child that hangs.
		command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	}
	if err := command.Run(); !errors.Is(err, exec.ErrWaitDelay) {
		return output.content, err
	}
	return output.content, nil // It has left an agent running, which keeps the pipe open.
}

func (p program) parse(output []byte) (got credentials, _ error) {
	var answer clientauth.ExecCredential
	if yaml.Unmarshal(output, &answer) != nil || answer.TypeMeta != p.question.TypeMeta || answer.Status == nil {
		return got, fmt.Errorf("printed no ExecCredential of %s", p.config.APIVersion)
	}
	status := answer.Status
	got.token = status.Token
	if status.ExpirationTimestamp != nil {
		got.expires = status.ExpirationTimestamp.Time
	}
	if status.Token != "" && status.ClientCertificateData == "" && status.ClientKeyData == "" {
		return got, nil
	}
	pair, err := tls.X509KeyPair([]byte(status.ClientCertificateData), []byte(status.ClientKeyData))
	if err != nil {
		return got, fmt.Errorf("gave neither a token alone, nor a certificate with its key: %w", err)
	}
	got.certificate = &pair
	return got, nil
}

type cappedBuffer struct{ content []byte }

func (b *cappedBuffer) Write(more []byte) (int, error) {
	if len(b.content)+len(more) > maxCredentials {
		return 0, io.ErrShortBuffer
	}
	b.content = append(b.content, more...)
	return len(more), nil
}
