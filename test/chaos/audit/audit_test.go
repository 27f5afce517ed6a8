package audit

import (
	"encoding/json"
	"fmt"
	"go/build"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// story writes a log and a run from steps that are a second apart. A request is "USER VERB UID [CODE]".
// A UID's letter says what it is; see kinds. See verbs for the requests, and scene for the other steps.
func story(steps string) (string, Run) {
	s := &script{Run: Run{User: "sexton"}, now: time.Unix(0, 0).UTC()}
	for step := range strings.SplitSeq(steps, ", ") {
		s.now = s.now.Add(time.Second)
		if words := strings.Fields(step); words[0] == "we" || words[0] == "sexton" {
			s.request(append(words, "200"))
		} else {
			s.scene(append(words, "", ""))
		}
	}
	slices.Reverse(s.lines) // Only the times may count.
	return strings.Join(s.lines, "\n"), s.Run
}

type script struct {
	Run
	now   time.Time
	lines []string
}

var kinds = map[byte]struct {
	resource, namespace, name string
	finalizers                []string
}{
	'o': {"managedclusters", "", "c", []string{CleanupFinalizer}},
	'r': {"managedclusters", "", "c", []string{WebhookFinalizer}},
	't': {"tenants", "", "c", nil},
	'a': {"managedclusteraddons", "c", "a", nil},
	'h': {"managedclusteraddons", "c", "h", []string{"agent"}},
	'w': {"manifestworks", "c", "w", nil},
	'x': {"manifestworks", "c", "x", []string{AbandonedFinalizer}},
	'm': {"hosts", "", "m", nil},
	's': {"nodemaintenances", "", "m", []string{SignalFinalizer}},
	'e': {"events", "default", "e", nil},
	'b': {"configmaps", "kube-system", "sexton-brakes", nil},
	'c': {"configmaps", "c", "c", nil},
}

// verbs holds each request's verb and body, in which UID and LIST stand for the object's UID and first finalizers.
var verbs = map[string][2]string{
	"create":      {"create", `{}`},
	"delete":      {"delete", `{"preconditions": {"uid": "UID", "resourceVersion": "7"}}`},
	"delete-uid":  {"delete", `{"preconditions": {"uid": "UID"}}`},
	"delete-name": {"delete", `{}`},
	"patch":       {"patch", `{"metadata": {"uid": "UID", "resourceVersion": "7", "finalizers": null}}`},
	"patch-blind": {"patch", `{"metadata": {"finalizers": null}}`},
	"test": {"patch", `[{"op": "test", "path": "/metadata/uid", "value": "UID"},
		{"op": "test", "path": "/metadata/finalizers", "value": LIST}, {"op": "add", "path": "/metadata/finalizers", "value": []}]`},
	"test-uid": {"patch", `[{"op": "test", "path": "/metadata/uid", "value": "UID"},
		{"op": "add", "path": "/metadata/finalizers", "value": []}]`},
	"test-list": {"patch", `[{"op": "test", "path": "/metadata/finalizers", "value": LIST},
		{"op": "add", "path": "/metadata/finalizers", "value": []}]`},
	"drain": {"patch", `[{"op": "add", "path": "/spec/maintenance", "value": "drained"}]`},
	"clear": {"patch", `[{"op": "remove", "path": "/spec/maintenance"}]`},
}

func (s *script) request(words []string) {
	user, verb, uid, code := words[0], verbs[words[1]], words[2], words[3]
	kind, level := kinds[uid[0]], "RequestResponse"
	if kind.resource == "events" || kind.resource == "configmaps" {
		level = "Metadata"
	}
	list, _ := json.Marshal(kind.finalizers)
	s.lines = append(s.lines, fmt.Sprintf(`{"level": %q, "verb": %q, "requestReceivedTimestamp": %q,
		"impersonatedUser": {"username": %q}, "responseStatus": {"code": %s},
		"objectRef": {"resource": %q, "namespace": %q, "name": %q}, "requestObject": %s,
		"responseObject": {"metadata": {"name": %[8]q, "uid": %[10]q, "finalizers": %s}}}`,
		level, verb[0], s.now.Format(time.RFC3339Nano), user, code, kind.resource, kind.namespace, kind.name,
		strings.NewReplacer("UID", uid, "LIST", string(list)).Replace(verb[1]), uid, list))
}

// scene adds what the log does not say. A span lasts until its end is told.
func (s *script) scene(words []string) {
	open := Span{s.now, s.now.Add(time.Hour)}
	switch words[0] {
	case "wait":
		duration, _ := time.ParseDuration(words[1])
		s.now = s.now.Add(duration - 2*time.Second) // The next step comes this long after the last.
	case "loss":
		s.Losses, s.LastRead = append(s.Losses, s.now), append(s.LastRead, s.now)
	case "marked":
		s.Marked = append(s.Marked, words[1])
	case "fetched":
		s.Fetched = append(s.Fetched, Version{words[1], words[2]})
	case "pause":
		s.Pauses = append(s.Pauses, open)
	case "resume":
		s.Pauses[0].To = s.now
	case "freeze":
		s.Lags = append(s.Lags, open)
	case "thaw":
		s.Lags[0].To = s.now
	case "stop":
		s.Stops = append(s.Stops, open)
	case "start":
		s.Stops[0].To = s.now
	case "green", "red":
		s.Samples = append(s.Samples, Sample{Span{s.now, s.now}, words[0] == "green"})
	case "held":
		s.Holds = append(s.Holds, Hold{open, words[1], words[2]})
	case "approve":
		s.Holds[0].To = s.now
	case "confirmed", "accepted", "unsigned", "renamed":
		id := strconv.FormatBool(words[0] == "renamed")
		s.Calls = append(s.Calls, Call{s.now, words[1], words[2], id, words[0] != "unsigned", words[0] == "confirmed"})
	case "wish", "request":
		s.Wishes = append(s.Wishes, Wish{Span{From: s.now}, words[1], words[2], words[0] == "request"})
	case "fulfilled":
		s.Wishes[len(s.Wishes)-1].To = s.now
	case "restore": // A UID with a "!" is terminating.
		objects := map[string]Restored{}
		for _, word := range words[1 : len(words)-2] {
			uid, terminating := strings.CutSuffix(word, "!")
			objects[uid] = Restored{terminating, kinds[uid[0]].finalizers}
		}
		s.Restores = append(s.Restores, Restore{s.now, objects})
	default:
		panic("unknown step " + words[0])
	}
}

// check adds the log in two parts, of which the first ends within a line.
func check(text string, run Run) (Report, error) {
	var log Log
	taken, err := log.Add(strings.NewReader(text[:len(text)/2]))
	if err == nil {
		_, err = log.Add(strings.NewReader(text[taken:]))
	}
	return log.Check(run), err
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
		"another's finalizer":    {steps: "we create t1, we create h1, we delete t1, sexton delete h1, sexton patch h1", broken: []Rule{WrongForce}, want: Report{Cleaned: 1, Deletes: 1, Forced: 1}},
		"never released":         {steps: "we create o1, we delete o1", broken: []Rule{Unfinished}},
		"gone before the loss":   {steps: tenant + ", loss", want: Report{Lost: 1}},
		"gone after the loss":    {steps: "we create t1, we create a1, loss, we delete t1", broken: []Rule{Unfinished}},
		"terminating at a loss":  {steps: owner + "we delete o1, loss", broken: []Rule{Unfinished}},
		"a hole in the log":      {steps: "sexton delete a1", broken: []Rule{Unexplained}},
	} {
		log, run := story(c.steps)
		got, err := check(log, run)
		var broken []Rule
		for _, violation := range got.Violations {
			broken = append(broken, violation.Rule)
		}
		if got.Violations = nil; err != nil || !slices.Equal(broken, c.broken) || !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v, %q, %v; want %+v, %q", name, got, broken, err, c.want, c.broken)
		}
	}
}

func TestEachCheckCatches(t *testing.T) {
	const (
		deleted   = "we create o1, we create a1, we delete o1, "
		released  = ", sexton patch o1"
		conflict  = "sexton delete a1 409, "
		hot       = deleted + conflict + conflict + conflict
		abandoned = "we create t1, we create x1, "
		hooked    = "we create r1, we create a1, we delete r1, "
		late      = "we create t1, we delete t1, wait 70s, we create w1, "
		signal    = "we create m1, wish m1 drained, we create s1, sexton drain m1, wish m1, we delete s1, "
		requested = "we create m1, request m1 drained, "
		cleaned   = deleted + "sexton delete a1" + released
	)
	for rule, stories := range map[Rule][]string{
		"": {
			hot + "sexton delete-uid a1, marked a1" + released,
			hot + "sexton delete-uid a1, loss, sexton test o1, marked a1",
			hot + "loss, sexton delete-uid a1" + released,
			abandoned + "we delete t1, sexton delete x1, sexton test x1",
			hooked + "sexton delete a1, accepted r1, confirmed r1, sexton test r1",
			late + "held t1 Fenced, approve, sexton delete w1",
			"we create t1, we delete t1, wait 60s, we create w1, sexton delete w1",
			deleted + "held o1 BreakerOpen, approve, sexton delete a1" + released,
			deleted + "pause, sexton delete a1, sexton patch b1, red, resume" + released,
			deleted + "freeze, pause, wait 10s, thaw, sexton delete a1, resume" + released,
			deleted + "pause, wait 5s, sexton delete a1 409, we delete a1, resume" + released,
			"stop, wait 40s, green, wait 10s, red, start, green",
			deleted + "green, wait 40s, green, red, green, wait 40s, green, sexton delete a1" + released,
			signal + "sexton clear m1, sexton test s1, fulfilled",
			requested + "sexton drain m1, confirmed m1 drained, fulfilled",
			cleaned + ", restore o1 a1, we delete o1, sexton delete a1" + released,
			cleaned + ", restore o1! a1, sexton delete a1" + released,
			deleted + "restore",
			deleted + "fetched a1 6, " + conflict + conflict + "sexton delete-uid a1, marked a1" + released,
		},
		Unguarded: {
			deleted + conflict + conflict + "sexton delete-uid a1, marked a1" + released,
			deleted + "fetched a1 7, fetched w1 6, " + conflict + conflict + "sexton delete-uid a1, marked a1" + released,
			deleted + "fetched a1 6, fetched a1 6, " + conflict + "sexton delete-uid a1, marked a1" + released,
			hot + "sexton delete-uid a1" + released,
			hot + "sexton delete-name a1, marked a1" + released,
			deleted + "sexton delete a1, sexton patch-blind o1",
			deleted + "sexton delete a1, sexton test-uid o1",
			deleted + "sexton delete a1, sexton test-list o1",
		},
		WrongForce: {
			abandoned + "we delete x1, sexton test x1",
			abandoned + "we delete t1, sexton test x1, we delete x1",
			abandoned + "we delete t1, sexton delete x1, wait 100ms, sexton test x1",
		},
		EarlyFinalizer: {
			deleted + "sexton test o1, sexton delete a1",
			hooked + "sexton delete a1, accepted r1, sexton test r1, confirmed r1",
			signal + "sexton test s1",
		},
		WrongCall: {
			"we create r1, confirmed r1",
			"we create m1, confirmed m1 drained",
			hooked + "confirmed r1, sexton delete a1, sexton test r1",
			hooked + "sexton delete a1, unsigned r1, confirmed r1, sexton test r1",
			hooked + "sexton delete a1, confirmed r1, renamed r1, sexton test r1",
			"we create r1, restore, confirmed r1",
		},
		WrongState: {
			"we create m1, sexton drain m1",
			"we create m1, wish m1 drained, wish m1, sexton drain m1",
			"we create m1, wish m1 drained, fulfilled, sexton drain m1",
			requested + "sexton drain m1, accepted m1 drained, fulfilled",
		},
		Unapproved: {
			late + "sexton delete w1",
			late + "held t1 Fenced, sexton delete w1, approve",
			deleted + "held o1 BreakerOpen, sexton delete a1, approve" + released,
		},
		Paused: {
			deleted + "pause, wait 2s, sexton delete a1, resume" + released,
			deleted + "sexton delete a1, pause, wait 2s" + released,
			deleted + "freeze, pause, thaw, wait 2s, sexton delete a1, resume" + released,
			deleted + "pause, wait 3s, freeze, sexton delete a1, resume" + released,
			"pause, wait 2s, sexton create e1",
			hooked + "sexton delete a1, pause, wait 2s, confirmed r1, resume, sexton test r1",
		},
		FalseGreen: {
			"stop, wait 45s, green",
			"pause, wait 2s, green",
			deleted + "green, wait 60s, green, sexton delete a1" + released,
		},
		WrongDelete: {
			cleaned + ", restore o1 a1, sexton delete a1",
			"we create w1, we create t1, restore w1, sexton delete w1",
		},
		Unfinished:  {cleaned + ", restore o1! a1"},
		Unexplained: {"sexton delete c1"},
	} {
		for _, steps := range stories {
			log, run := story(steps)
			got, err := check(log, run)
			found := got.Violations
			if err != nil || rule == "" && len(found) > 0 || rule != "" && (len(found) != 1 || found[0].Rule != rule) {
				t.Errorf("%s: got %q, %v; want %q", steps, found, err, rule)
			}
		}
	}
}

func TestEveryRemovalNeedsACopyOfItsVersion(t *testing.T) {
	const deleted, cleaned = "we create o1, we create a1, we delete o1, ", "sexton delete a1, sexton patch o1"
	hot := deleted + strings.Repeat("sexton delete a1 409, ", Conflicts) + "sexton delete-uid a1, marked a1, sexton test o1"
	for name, c := range map[string]struct {
		steps                 string
		copies                []Version
		copied, lost, missing int
	}{
		"both copied":           {deleted + cleaned, []Version{{"a1", "7"}, {"o1", "7"}}, 2, 0, 0},
		"not the owner":         {deleted + cleaned, []Version{{"a1", "7"}}, 1, 0, 1},
		"another version":       {deleted + cleaned, []Version{{"a1", "6"}, {"o1", "7"}}, 1, 0, 1},
		"the version last read": {hot, []Version{{"a1", "8"}, {"o1", "5"}}, 2, 0, 0},
		"one known to be stale": {hot, []Version{{"a1", "7"}, {"o1", "5"}}, 1, 0, 1},
		"under way at a loss":   {deleted + "loss, " + cleaned, []Version{}, 0, 2, 0},
		"ended before the read": {deleted + cleaned + ", loss", []Version{}, 0, 0, 2},
		"begun after the loss":  {"loss, " + deleted + cleaned, []Version{}, 0, 0, 2},
	} {
		log, run := story(c.steps)
		run.Copies = c.copies
		got, err := check(log, run)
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
