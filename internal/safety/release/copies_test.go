package release

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-hq/sexton/internal/hub"
)

func newCopies(t *testing.T, dataDir string, now time.Time) *Copies {
	t.Helper()
	copies, err := NewCopies(dataDir, now)
	if err != nil {
		t.Fatal(err)
	}
	return copies
}

func TestOnlyExpiredCopiesAreDeleted(t *testing.T) {
	dataDir, now := t.TempDir(), time.Now().UTC()
	expired := newCopies(t, dataDir, now.AddDate(0, 0, -KeptDays-1))
	recent := newCopies(t, dataDir, now.AddDate(0, 0, -KeptDays+1))
	usersOwn := filepath.Join(dataDir, "released", "2019-notes")
	if err := os.Mkdir(usersOwn, 0o700); err != nil {
		t.Fatal(err)
	}
	newCopies(t, dataDir, now)
	for folder, kept := range map[string]bool{expired.Folder: false, recent.Folder: true, usersOwn: true} {
		if _, err := os.Stat(folder); (err == nil) != kept {
			t.Errorf("%s: %v", folder, err)
		}
	}
}

func TestAnyNameGetsOneFileInTheFolder(t *testing.T) {
	for _, name := range []string{"system:view", "../../up", strings.Repeat("é", 253)} {
		copies := newCopies(t, t.TempDir(), time.Now())
		err := copies.save(&hub.Object{
			ObjectMeta: metav1.ObjectMeta{Name: name, UID: "5a6f1c1e-7a53-4d0c-9d55-1f1f6f0c2b7e"},
			Type:       &hub.Type{Kind: "ClusterRole"},
		})
		files, _ := filepath.Glob(filepath.Join(copies.Folder, "ClusterRole_*.yaml"))
		if err != nil || len(files) != 1 {
			t.Errorf("%s: got %v, %v", name, files, err)
		}
	}
}
