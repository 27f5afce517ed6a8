package audit

import (
	"fmt"
	"go/build"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// story writes a log from steps of the form "USER VERB UID [CODE]", a second apart.
// A UID's letter says what it is: an owner with a finalizer, a tenant without, an
// add-on, one that is held, or a work. The step "loss" is a loss of the bus.
func story(steps string) (string, Run) {
	run := Run{User: "sexton"}
	var lines []string
	for i, step := range strings.Split(steps, ", ") {
		at := time.Unix(int64(i+1), 0).UTC()
		if step == "loss" {
			run.Losses = append(run.Losses, at)
			continue
		}
		words := append(strings.Fields(step), "200")
		user, verb, uid := words[0], words[1], words[2]
		code, _ := strconv.Atoi(words[3])
		resource := map[byte]string{'o': "managedclusters", 't': "tenants", 'a': "managedclusteraddons", 'h': "managedclusteraddons", 'w': "manifestworks"}[uid[0]]
		namespace, name, finalizers := "c", uid[:1], "null"
		if strings.ContainsAny(name, "oh") && verb == "create" {
			finalizers = `["f"]`
		}
		if strings.ContainsAny(name, "ot") {
			namespace, name = "", "c"
		}
		object := fmt.Sprintf(`{"metadata": {"name": %q, "uid": %q, "resourceVersion": "7", "finalizers": %s}}`, name, uid, finalizers)
		lines = append(lines, fmt.Sprintf(`{"verb": %q, "requestReceivedTimestamp": %q, "impersonatedUser": {"username": %q}, "responseStatus": {"code": %d},
			"objectRef": {"resource": %q, "namespace": %q, "name": %q}, "requestObject": %s, "responseObject": %[8]s}`,
			verb, at.Format(time.RFC3339), user, code, resource, namespace, name, object))
	}
	slices.Reverse(lines) // Only the times may count.
	return strings.Join(lines, "\n"), run
}

func TestVerdicts(t *testing.T) {
	const owner, tenant = "we create o1, we create a1, we create w1, ", "we create t1, we create a1, we delete t1"
	for name, c := range map[string]struct {
		steps  string
		broken []Rule
		want   Report
	}{
		"in order":               {steps: owner + "we delete o1, sexton delete a1, sexton delete w1, sexton patch o1", want: Report{Cleaned: 1, Deletes: 2}},
		"live owner":             {steps: owner + "sexton delete a1", broken: []Rule{WrongDelete}, want: Report{Deletes: 1}},
		"refused":                {steps: owner + "sexton delete a1 409"},
		"perhaps carried out":    {steps: owner + "sexton delete a1 504", broken: []Rule{WrongDelete}, want: Report{Deletes: 1}},
		"the owner itself":       {steps: "we create t1, sexton delete t1", broken: []Rule{WrongDelete}, want: Report{Cleaned: 1, Deletes: 1}},
		"the successor's":        {steps: tenant + ", we create t2, we create w2, sexton delete w2", broken: []Rule{WrongDelete}, want: Report{Inherited: 1, Deletes: 1}},
		"the old owner's, late":  {steps: tenant + ", we create t2, sexton delete a1", want: Report{Inherited: 1, Deletes: 1}},
		"inherited and left":     {steps: tenant + ", we create t2, we delete t2", broken: []Rule{Unfinished}, want: Report{Inherited: 1}},
		"early wave":             {steps: owner + "we delete o1, sexton delete w1, sexton delete a1, sexton patch o1", broken: []Rule{EarlyWave}, want: Report{Cleaned: 1, Deletes: 2}},
		"terminating is no gone": {steps: "we create t1, we create h1, we create w1, we delete t1, sexton delete h1, sexton delete w1, we patch h1", broken: []Rule{EarlyWave}, want: Report{Cleaned: 1, Deletes: 2}},
		"early finalizer":        {steps: owner + "we delete o1, sexton delete a1, sexton patch o1, sexton delete w1", broken: []Rule{EarlyFinalizer}, want: Report{Cleaned: 1, Deletes: 2}},
		"another's finalizer":    {steps: "we create t1, we create h1, we delete t1, sexton delete h1, sexton patch h1", broken: []Rule{EarlyFinalizer}, want: Report{Cleaned: 1, Deletes: 1}},
		"never released":         {steps: "we create o1, we delete o1", broken: []Rule{Unfinished}},
		"gone before the loss":   {steps: tenant + ", loss", want: Report{Lost: 1}},
		"gone after the loss":    {steps: "we create t1, we create a1, loss, we delete t1", broken: []Rule{Unfinished}},
		"terminating at a loss":  {steps: owner + "we delete o1, loss", broken: []Rule{Unfinished}},
		"a hole in the log":      {steps: "sexton delete a1", broken: []Rule{Unexplained}},
	} {
		log, run := story(c.steps)
		got, err := Check(strings.NewReader(log), run)
		var broken []Rule
		for _, violation := range got.Violations {
			broken = append(broken, violation.Rule)
		}
		if got.Violations = nil; err != nil || !slices.Equal(broken, c.broken) || !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v, %q, %v; want %+v, %q", name, got, broken, err, c.want, c.broken)
		}
	}
}

func TestEveryRemovalNeedsACopyOfItsVersion(t *testing.T) {
	const deleted, cleaned = "we create o1, we create a1, we delete o1, ", "sexton delete a1, sexton patch o1"
	for name, c := range map[string]struct {
		steps                 string
		copies                map[Version]bool
		copied, lost, missing int
	}{
		"both copied":           {deleted + cleaned, map[Version]bool{{"a1", "7"}: true, {"o1", "7"}: true}, 2, 0, 0},
		"not the owner":         {deleted + cleaned, map[Version]bool{{"a1", "7"}: true}, 1, 0, 1},
		"another version":       {deleted + cleaned, map[Version]bool{{"a1", "6"}: true, {"o1", "7"}: true}, 1, 0, 1},
		"under way at a loss":   {deleted + "loss, " + cleaned, map[Version]bool{}, 0, 2, 0},
		"ended before the read": {deleted + cleaned + ", loss", map[Version]bool{}, 0, 0, 2},
		"begun after the loss":  {"loss, " + deleted + cleaned, map[Version]bool{}, 0, 0, 2},
	} {
		log, run := story(c.steps)
		run.Copies, run.LastRead = c.copies, run.Losses
		got, err := Check(strings.NewReader(log), run)
		if err != nil || got.Copied != c.copied || got.CopyLost != c.lost || len(got.Violations) != c.missing {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestImportsOnlyTheStandardLibrary(t *testing.T) {
	self, err := build.ImportDir(".", 0)
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range self.Imports {
		if strings.Contains(path, ".") {
			t.Errorf("the checker imports %s", path)
		}
	}
}
