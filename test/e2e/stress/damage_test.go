package stress

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/test/lab"
)

// damageRig is a stopped Sexton whose data folder has a task of every sort.
type damageRig struct {
	*lab.Hub
	t    *testing.T
	s    *lab.Sexton
	kind lab.Kind
	// Each owner is gone, except for lingering, which was skipped and still terminates.
	done, skipped, lingering, caught, waiting cleanup
}

type cleanup struct {
	owner, dependent lab.Object
	task             string
}

const blocking = "example.com/blocking"

func newDamageRig(t *testing.T, stop func(*lab.Sexton)) *damageRig {
	r := &damageRig{Hub: cluster.Use(t), t: t}
	name := strings.ReplaceAll(lab.Name("damaged"), "-", "")
	r.kind = lab.Kind{Group: "damage.example.com", Version: "v1", Plural: name + "s", Kind: "D" + name[1:]}
	r.Install(r.kind.StandIn())
	r.Create(lab.Namespace, name)
	r.s = r.Run(fmt.Sprintf(`hubs: [{name: default, namespace: %[1]s}]
rules:
  - name: %[1]s
    watch: {resources: [%[2]s]}
    budget: {tasks: 4, per: 1h}
    gc: {targets: [{resource: secrets, namespace: "${owner.name}"}, {resource: configmaps, namespace: "${owner.name}"}]}
`, name, r.kind))

	r.done = r.begin(apiv1.Done, "")
	r.waiting, r.skipped = r.begin(apiv1.Waiting, blocking), r.begin(apiv1.Waiting, blocking)
	r.lingering = r.begin(apiv1.Waiting, blocking, lab.Finalizers(blocking))
	r.caught = r.begin(apiv1.Held, "")
	for _, c := range []cleanup{r.skipped, r.lingering} {
		r.s.CLI("skip", c.task, "--yes")
		r.s.WaitTask(c.owner, apiv1.Skipped, policy.SkippedByOperator)
	}
	r.s.CLI("resume", "--rule", name)
	stop(r.s)
	// From here on, only Sexton's memory keeps the dependents.
	for _, c := range []cleanup{r.waiting, r.skipped, r.lingering} {
		r.Object(lab.Secret, c.owner.Name+"/first").Release()
	}
	return r
}

// begin deletes a new owner. With a finalizer, a first wave keeps the task from its dependent.
func (r *damageRig) begin(state apiv1.State, finalizer string, parts ...string) (c cleanup) {
	c.owner = r.Create(r.kind, lab.Name("damage"), parts...)
	c.dependent = r.Create(lab.ConfigMap, c.owner.Name+"/dependent")
	if finalizer != "" {
		r.Create(lab.Secret, c.owner.Name+"/first", lab.Finalizers(finalizer))
	}
	c.owner.Delete()
	c.task = r.s.WaitTaskThat(c.owner, string(state), func(t *apiv1.Task) bool {
		return t.State == state && t.Reason != policy.AwaitingWatcher
	}).ID
	return c
}

// harm changes the files below the streams' folder that match a pattern.
func (r *damageRig) harm(pattern string, do func(path string) error) {
	streams := filepath.Join(r.s.DataDir, "jetstream", "$G", "streams")
	paths, err := fs.Glob(os.DirFS(streams), pattern)
	if len(paths) == 0 {
		r.t.Fatalf("no file is like %s (%v)", pattern, err)
	}
	for _, path := range paths {
		lab.Check(r.t, do(filepath.Join(streams, path)))
	}
}

func empty(path string) error { return os.Truncate(path, 0) }

func halveUnsealed(path string) error {
	dataDir, _, _ := strings.Cut(path, "jetstream")
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	return errors.Join(os.Truncate(path, info.Size()/2), os.Remove(filepath.Join(dataDir, "bus.json")))
}

// flipAt changes the byte that lies at a share of the file's length.
func flipAt(share float64) func(string) error {
	return func(path string) error {
		content, err := os.ReadFile(path)
		if err != nil || len(content) == 0 {
			return err
		}
		content[int(share*float64(len(content)))] ^= 0x20
		return os.WriteFile(path, content, 0o600)
	}
}

// checkAsBefore wants every task as it was, and a new deletion cleaned up.
func (r *damageRig) checkAsBefore() {
	r.waiting.dependent.WaitGone()
	r.begin(apiv1.Done, "").dependent.WaitGone()
	r.s.WaitTask(r.done.owner, apiv1.Done, "")
	r.s.WaitTask(r.caught.owner, apiv1.Held, policy.BreakerOpen)
	for _, c := range []cleanup{r.skipped, r.lingering} {
		if task := r.s.WaitTask(c.owner, apiv1.Skipped, policy.SkippedByOperator); task.SkippedBy != "admin" {
			r.t.Errorf("the task of %s was skipped by %q", c.owner, task.SkippedBy)
		}
	}
	lab.Untouched(r.skipped.dependent, r.lingering.dependent, r.caught.dependent)
}

const (
	taskBlocks = "KV_sexton-tasks/msgs/*.blk"
	logBlocks  = "SEXTON_LOG/msgs/*.blk"
	wasDamaged = "the data folder was found damaged"
)

func TestTheLogRestoresWhatTheDataFolderLoses(t *testing.T) {
	for name, c := range map[string]struct {
		stop    func(*lab.Sexton)
		pattern string
		do      func(string) error
		says    string
	}{
		"a flipped byte in the tasks":      {(*lab.Sexton).Stop, taskBlocks, flipAt(0.6), "restored from the log"},
		"emptied tasks":                    {(*lab.Sexton).Stop, taskBlocks, empty, "5 tasks restored from the log"},
		"a flipped byte after a crash":     {(*lab.Sexton).Kill, taskBlocks, flipAt(0.3), "restored from the log"},
		"all buckets gone":                 {(*lab.Sexton).Stop, "KV_*", os.RemoveAll, "5 owners restored from the log"},
		"a flipped byte in the inventory":  {(*lab.Sexton).Stop, "KV_sexton-inventory/msgs/*.blk", flipAt(0.3), "sexton scan"},
		"a flipped byte in the log":        {(*lab.Sexton).Stop, logBlocks, flipAt(0.5), "receipts may be lost"},
		"an emptied queue":                 {(*lab.Sexton).Stop, "SEXTON_QUEUE/msgs/*.blk", empty, "no cleanup is lost"},
		"the streams' settings unreadable": {(*lab.Sexton).Stop, "*/meta.inf", flipAt(0.5), ""},
		"the consumers' files unreadable":  {(*lab.Sexton).Stop, "*/obs/*/*", flipAt(0.5), ""},
		"the indexes unreadable":           {(*lab.Sexton).Stop, "*/msgs/*.db", flipAt(0.5), ""},
		"an older copy, and no checksums":  {(*lab.Sexton).Stop, taskBlocks, halveUnsealed, "restored from the log"},
		"a crash that harms nothing":       {(*lab.Sexton).Kill, "*", func(string) error { return nil }, ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newDamageRig(t, c.stop)
			r.harm(c.pattern, c.do)
			r.s.Start()

			r.checkAsBefore()
			status := r.s.CLI("status")
			if lab.Says(t, status, c.says); c.says == "" && strings.Contains(status, wasDamaged) {
				t.Errorf("nothing was lost, and status says:\n%s", status)
			}
		})
	}
}

func TestTasksAreHeldIfTheLogIsDamagedToo(t *testing.T) {
	t.Parallel()
	r := newDamageRig(t, (*lab.Sexton).Stop)
	r.harm(taskBlocks, empty)
	r.harm(logBlocks, empty)
	r.s.Start()

	for _, c := range []cleanup{r.waiting, r.skipped, r.lingering, r.caught} {
		r.s.WaitTask(c.owner, apiv1.Held, policy.Rebuilt)
		lab.Untouched(c.dependent)
	}
	r.s.WaitTask(r.done.owner, apiv1.Done, "") // It has nothing to change, so nobody is asked.
	r.s.Stop()
	r.s.Start()
	lab.Says(t, r.s.CLI("status"), wasDamaged, "5 tasks rebuilt, to be approved or skipped")

	r.s.CLI("approve", r.waiting.task, "--yes")
	r.waiting.dependent.WaitGone()
	lab.Untouched(r.skipped.dependent, r.lingering.dependent, r.caught.dependent)
}

func TestAFileThatGoesWhileSextonRunsIsRebuilt(t *testing.T) {
	t.Parallel()
	r := newDamageRig(t, func(s *lab.Sexton) {
		(&damageRig{t: t, s: s}).harm(taskBlocks, os.Remove)
		lab.Eventually(t, "a rebuild", func() bool { return strings.Contains(s.Log(), wasDamaged) })
		s.WaitReady()
	})
	r.checkAsBefore()
}

func TestAnOwnerThatOnlyItsHubRemembersIsHeld(t *testing.T) {
	t.Parallel()
	r := newDamageRig(t, (*lab.Sexton).Kill)
	r.harm("*/msgs/*.blk", os.Remove)
	r.s.Start()

	r.s.WaitTask(r.lingering.owner, apiv1.Held, policy.Rebuilt)
	lab.Untouched(r.lingering.dependent)
	lab.Says(t, r.s.CLI("status"), wasDamaged, "held as they are found")
}

// The record is back to before its skip, and neither the inventory nor the log has the deletion.
func TestARecordThatNoOwnerCallsForIsHeld(t *testing.T) {
	t.Parallel()
	r := newDamageRig(t, (*lab.Sexton).Stop)
	r.harm(taskBlocks, func(path string) error {
		content, err := os.ReadFile(path)
		return errors.Join(err, os.Truncate(path, int64(bytes.Index(content, []byte(`"skippedBy"`)))))
	})
	r.harm("KV_sexton-inventory/msgs/*.blk", empty)
	r.harm(logBlocks, empty)
	r.s.Start()

	for _, c := range []cleanup{r.skipped, r.lingering} {
		r.s.WaitTask(c.owner, apiv1.Held, policy.Rebuilt)
		lab.Untouched(c.dependent)
	}
}

func TestARebuiltTaskCanBeUndone(t *testing.T) {
	t.Parallel()
	r := newDamageRig(t, (*lab.Sexton).Stop)
	r.harm(taskBlocks, os.Remove)
	r.s.Start()

	lab.Says(t, r.s.CLI("undo", r.done.task, "-o", "yaml"), "name: dependent")
}

func TestABusThatWillNotStartSaysHowToGoOn(t *testing.T) {
	t.Parallel()
	r := newDamageRig(t, (*lab.Sexton).Stop)
	r.harm("KV_sexton-tasks/msgs", func(path string) error {
		return errors.Join(os.RemoveAll(path), os.WriteFile(path, nil, 0o600))
	})
	r.s.Launch()
	if r.s.ExitCode() == 0 {
		t.Fatal("sexton exited without an error")
	}
	folder := filepath.Join(r.s.DataDir, "jetstream", "$G", "streams", "KV_sexton-tasks")
	lab.Says(t, r.s.Log(), "move "+folder+" out of the data folder")

	lab.Check(t, os.Rename(folder, filepath.Join(t.TempDir(), "aside")))
	r.s.Start()
	r.checkAsBefore()
}
