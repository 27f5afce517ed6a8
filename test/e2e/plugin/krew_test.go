package plugin

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/sexton-hq/sexton/test/lab"
)

// quickGo stands in for the compiler, which takes minutes for each platform.
const quickGo = `#!/bin/sh
while [ "$1" != -o ]; do shift; done
mkdir -p "${2%/*}" && echo "$GOOS/$GOARCH" >"$2"
`

// dist runs a copy of the release script, and returns the folder that it fills.
func dist(t *testing.T, version string) string {
	root, tools := t.TempDir(), t.TempDir()
	lab.Check(t, os.WriteFile(filepath.Join(tools, "go"), []byte(quickGo), 0o700))
	_, err := lab.Output(lab.Root(), "cp", "-R", "deploy", "LICENSE", root)
	lab.Check(t, err)
	script := exec.CommandContext(t.Context(), "sh", filepath.Join(root, "deploy", "dist.sh"))
	script.Env = []string{"VERSION=" + version, "PATH=" + tools + ":" + os.Getenv("PATH")}
	if out, err := script.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return filepath.Join(root, "dist")
}

func TestTheKrewManifestDescribesTheArchives(t *testing.T) {
	t.Parallel()
	for version, semantic := range map[string]string{
		"v1.2.3": "v1.2.3", "1.2.3-rc.1": "v1.2.3-rc.1", "0123456": "v0.0.0-dev-0123456", "my_build.2": "v0.0.0-dev-my-build-2",
	} {
		folder := dist(t, version)
		content, err := os.ReadFile(filepath.Join(folder, "sexton.yaml"))
		lab.Check(t, err)
		var manifest struct {
			Metadata struct{ Name string }
			Spec     struct {
				Version   string
				Platforms []struct {
					Selector         struct{ MatchLabels struct{ OS, Arch string } }
					URI, SHA256, Bin string
					Files            []struct{ From string }
				}
			}
		}
		lab.Check(t, yaml.Unmarshal(content, &manifest))
		if manifest.Metadata.Name != "sexton" || manifest.Spec.Version != semantic || len(manifest.Spec.Platforms) != 4 {
			t.Fatalf("for %s:\n%s", version, content)
		}
		for _, platform := range manifest.Spec.Platforms {
			archive, err := os.ReadFile(filepath.Join(folder, path.Base(platform.URI)))
			lab.Check(t, err)
			if sum := fmt.Sprintf("%x", sha256.Sum256(archive)); sum != platform.SHA256 {
				t.Errorf("%s has the checksum %s", platform.URI, sum)
			}
			files := map[string]string{}
			for _, file := range platform.Files {
				files[path.Base(file.From)], err = lab.Output(folder, "tar", "-xzOf", path.Base(platform.URI), file.From)
				lab.Check(t, err)
			}
			labels := platform.Selector.MatchLabels
			if strings.TrimSpace(files[platform.Bin]) != labels.OS+"/"+labels.Arch || files["LICENSE"] == "" {
				t.Errorf("%+v installs a binary for %q, or no licence", platform, files[platform.Bin])
			}
		}
	}
}
