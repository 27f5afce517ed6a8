package release

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/text"
)

// KeptDays is how long copies are kept at least. The next release after that deletes them.
const KeptDays = 30

const folderTime = "20060102T150405Z"

// Copies is the folder in which one release saves its objects. Only the user can read it,
// since a Secret is saved as it is.
type Copies struct{ Folder string }

// NewCopies makes such a folder in a data folder, and deletes those that have expired.
func NewCopies(dataDir string, now time.Time) (*Copies, error) {
	if dataDir == "" {
		return nil, errors.New("there is no home folder to keep a copy in; pass --data-dir")
	}
	parent := filepath.Join(dataDir, "released")
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return nil, fmt.Errorf("making a folder for copies: %w", err)
	}
	earlier, _ := os.ReadDir(parent) // Tidying up never stands in the way of a release.
	for _, entry := range earlier {
		stamp, _, _ := strings.Cut(entry.Name(), "-")
		made, err := time.Parse(folderTime, stamp)
		if err == nil && made.AddDate(0, 0, KeptDays).Before(now) {
			_ = os.RemoveAll(filepath.Join(parent, entry.Name()))
		}
	}
	folder, err := os.MkdirTemp(parent, now.UTC().Format(folderTime)+"-")
	if err != nil {
		return nil, fmt.Errorf("making a folder for copies: %w", err)
	}
	return &Copies{Folder: folder}, nil
}

// save returns once the whole object is on the disk.
func (c *Copies) save(object *hub.Object) error {
	content, err := text.YAML(object.Content)
	if err != nil {
		return err
	}
	readable := text.Clip(url.PathEscape(object.Type.Kind+"_"+object.Name), 180)
	path := filepath.Join(c.Folder, readable+"_"+url.PathEscape(string(object.UID))+".yaml")
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600) //nolint:gosec // The name is escaped.
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Sync(), file.Close())
}
