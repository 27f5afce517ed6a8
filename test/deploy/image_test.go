//go:build deploy

package deploy

import (
	"archive/tar"
	"cmp"
	"crypto/sha256"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"maps"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"github.com/sexton-hq/sexton/test/lab"
)

// cached keeps the build from compiling everything anew.
const cached = " -trimpath=false"

// shell runs a line in the repository's root, with none of the user's logins.
func shell(t *testing.T, line string, env ...string) {
	t.Helper()
	command := exec.CommandContext(t.Context(), "sh", "-c", line)
	command.Dir, command.Env = lab.Root(), slices.Concat(os.Environ(), env, []string{"DOCKER_CONFIG=" + t.TempDir()})
	if out, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", line, err, out)
	}
}

// file is what an image has at a path.
type file struct {
	mode  fs.FileMode
	owner string
	sum   [sha256.Size]byte
}

func unpack(t *testing.T, image v1.Image) (root string, files map[string]file) {
	root, files = t.TempDir(), map[string]file{}
	flat := mutate.Extract(image)
	defer flat.Close()
	for archive := tar.NewReader(flat); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return root, files
		}
		lab.Check(t, err)
		content, err := io.ReadAll(archive)
		lab.Check(t, err)
		path, mode := filepath.Join(root, header.Name), header.FileInfo().Mode()
		files["/"+filepath.Clean(header.Name)] = file{mode, fmt.Sprint(header.Uid, ":", header.Gid), sha256.Sum256(content)}
		if mode.IsDir() {
			lab.Check(t, os.Mkdir(path, mode.Perm()))
		} else {
			lab.Check(t, os.WriteFile(path, content, mode.Perm()))
		}
	}
}

// IMAGE_ARCH=amd64,arm64 also builds and checks the other architecture, which takes minutes.
func TestTheImageIsPushedAndCleansUp(t *testing.T) {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	tag, err := name.NewTag(server.Listener.Addr().String() + "/team/sexton:test")
	lab.Check(t, err)
	architectures := cmp.Or(os.Getenv("IMAGE_ARCH"), runtime.GOARCH)
	shell(t, fmt.Sprintf("go run ./deploy/image -version v9 -arch %s -out %s -push %s", architectures, t.TempDir(), tag)+cached)

	pull := func(arch string) (v1.Config, string, map[string]file) {
		image, err := remote.Image(tag, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: arch}))
		lab.Check(t, err)
		lab.Check(t, validate.Image(image))
		settings, err := image.ConfigFile()
		lab.Check(t, err)
		root, files := unpack(t, image)
		program, err := elf.Open(filepath.Join(root, "usr/local/bin/sexton"))
		lab.Check(t, err)
		defer program.Close()
		if program.Machine != map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}[arch] {
			t.Errorf("the binary for %s is for %s", arch, program.Machine)
		}
		return settings.Config, root, files
	}
	for arch := range strings.SplitSeq(architectures, ",") {
		if arch != runtime.GOARCH {
			pull(arch)
		}
	}
	settings, root, files := pull(runtime.GOARCH)
	t.Run("a cleanup", func(t *testing.T) { runImage(t, settings, root) })
	t.Run("the Dockerfile", func(t *testing.T) { followDockerfile(t, settings, files) })
}

// runImage starts the entry point as a runtime would, with nothing of this machine but its network.
func runImage(t *testing.T, settings v1.Config, root string) {
	h := cluster.Use(t)
	s := h.Prepare(ocmRule)
	h.Grant(lab.Roles(t, "--config", s.ConfigFile)...)
	mounted := filepath.Dir(s.ConfigFile)
	lab.Check(t, os.WriteFile(filepath.Join(mounted, "kubeconfig"), []byte(read(t, h.Gateway.Kubeconfig)), 0o600))
	lab.Check(t, errors.Join(os.Mkdir(s.DataDir, 0o700), os.Mkdir(filepath.Join(root, "etc/sexton"), 0o755),
		os.Mkdir(filepath.Join(root, "dev"), 0o755)))
	user, group, _ := strings.Cut(settings.User, ":")
	line := fmt.Sprintf("exec bwrap --die-with-parent --unshare-user --uid %s --gid %s --cap-drop ALL --clearenv --ro-bind %s / --dev /dev "+
		"--ro-bind %s /etc/sexton --bind %s /var/lib/sexton --setenv KUBECONFIG /etc/sexton/kubeconfig", user, group, root, mounted, s.DataDir)
	for _, variable := range settings.Env {
		line += " --setenv " + strings.Replace(variable, "=", " ", 1)
	}
	// The lab's own flags name this machine's paths, so the server gets others.
	s.Binary = filepath.Join(t.TempDir(), "container")
	script := "#!/bin/sh\n[ \"$1\" != run ] || set -- run --config /etc/sexton/sexton.yaml --listen 127.0.0.1:0\n" +
		line + " " + strings.Join(settings.Entrypoint, " ") + " \"$@\"\n"
	lab.Check(t, os.WriteFile(s.Binary, []byte(script), 0o700))
	s.Start()

	cleanUpACluster(h, s)
	lab.Says(t, s.CLI("version"), "sexton v9 ")
	lab.Says(t, s.CLI("tasks"), "done")
	if token := s.CLI("token"); token != read(t, filepath.Join(s.DataDir, "admin.token")) || user == "0" {
		t.Errorf("as user %s, the token is %q", user, token)
	}
}

// followDockerfile plays the builder: it runs the line that makes the files, and then the last stage.
func followDockerfile(t *testing.T, settings v1.Config, want map[string]file) {
	build, last, _ := strings.Cut(read(t, "deploy/Dockerfile"), "FROM scratch\n")
	out := t.TempDir()
	line := strings.TrimSpace(build[strings.LastIndex(build, "RUN ")+len("RUN "):])
	shell(t, strings.Replace(line, "/out", out, 1)+cached, "TARGETARCH="+runtime.GOARCH, "VERSION=v9")

	got, said := map[string]file{}, ""
	for line := range strings.Lines(last) {
		words := strings.Fields(line)
		if words[0] != "COPY" {
			said += line
			continue
		}
		from, to := strings.Replace(words[len(words)-2], "/out", out, 1), words[len(words)-1]
		owner, chown := strings.CutPrefix(words[2], "--chown=")
		lab.Check(t, filepath.Walk(from, func(path string, info fs.FileInfo, err error) error {
			content, _ := os.ReadFile(path) // A folder has none.
			got[to+strings.TrimPrefix(path, from)] = file{info.Mode(), map[bool]string{true: owner, false: "0:0"}[chown], sha256.Sum256(content)}
			return err
		}))
	}
	if !maps.Equal(got, want) {
		t.Errorf("the Dockerfile gives\n%v\nand the image has\n%v", got, want)
	}
	port := strings.TrimSuffix(slices.Collect(maps.Keys(settings.ExposedPorts))[0], "/tcp")
	lab.Says(t, said, "ENV "+strings.Join(settings.Env, " ")+"\n", "USER "+settings.User+"\n", "EXPOSE "+port+"\n",
		fmt.Sprintf("ENTRYPOINT %q\nCMD %q\n", settings.Entrypoint, settings.Cmd))
	lab.Says(t, read(t, ".dockerignore"), "!deploy/image\n")
}

func TestTheReleaseWorkflowLintsAndItsChartNamesItsImage(t *testing.T) {
	mustRun(t, nil, "actionlint", ".github/workflows/release.yaml")
	dist := t.TempDir()
	mustRun(t, []string{"DIST=" + dist}, "sh", "deploy/chart.sh", "v1.2.3", "registry.example.com/team/sexton")
	lab.Says(t, mustRun(t, nil, "helm", "template", filepath.Join(dist, "sexton-1.2.3.tgz")), `image: "registry.example.com/team/sexton:1.2.3"`)
}
