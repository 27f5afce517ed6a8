package undo

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/test/lab"
)

func TestAVolumeIsNotGivenToAnotherClaimOfTheSameName(t *testing.T) {
	s := newSite(t)
	s.start(s.rule(claim, volume))
	owner := s.tenant()
	class, label := "spec: {storageClassName: "+owner.Name+"}", lab.Label("tenant", owner.Name)
	tiedTo := func(c lab.Object) string {
		return fmt.Sprintf("spec: {claimRef: {namespace: %s, name: %s, uid: %q}}", c.Namespace, c.Name, c.UID)
	}
	// One claim went long before the cleanup, and the other in it.
	earlier := s.hub.Object(claim, "default/"+lab.Name("claim"))
	earlier.UID = "00000000-0000-0000-0000-000000000001"
	copied := s.hub.Create(claim, owner.Name+"/data", class)
	volumes := map[string]lab.Object{}
	for _, c := range []lab.Object{earlier, copied} {
		volumes[c.UID] = s.hub.Create(volume, lab.Name("volume"), class, label, tiedTo(c))
	}
	done := s.cleanUp(owner)
	s.hub.Create(claim, "default/"+earlier.Name, class)
	s.hub.Create(claim, owner.Name+"/data", class)

	out := s.undo(done.ID)
	for uid, v := range volumes {
		expectText(t, out, v.String()+" stays tied to its old claim")
		lab.Eventually(t, "the volume to be released", func() bool { return field(v, "status", "phase") == "Released" })
		expectText(t, field(v, "spec", "claimRef", "uid"), uid)
	}
}

func TestUndoNamesWhatWasKeptForAnotherOwner(t *testing.T) {
	s := newSite(t)
	s.start(strings.Replace(s.rule(lab.Secret), `namespace: "${owner.name}"`, `namespace: default, name: "${owner.labels['secret']}"`, 1))
	first, second := s.tenant(lab.Label("secret", s.name)), s.tenant(lab.Label("secret", s.name))
	shared := s.hub.Create(lab.Secret, "default/"+s.name)
	done := s.cleanUp(first)
	s.cleanUp(second)
	lab.Gone(shared)
	expectText(t, s.undo(done.ID), "undo the task that deleted it:\n  "+shared.String()+": the rule also selects it for "+second.String())

	manifests := lab.Command(s.binary(), "undo", done.ID, "-o", "yaml", "--data-dir", s.DataDir)
	manifests.Env = append([]string{"PATH=" + os.Getenv("PATH")}, s.Env...)
	out, err := manifests.CombinedOutput()
	lab.Check(t, err)
	expectText(t, string(out), "kubectl create -f -", "would overwrite", shared.String())
}

func (s *site) binary() string {
	binary, err := lab.Binary()
	lab.Check(s.t, err)
	return binary
}
