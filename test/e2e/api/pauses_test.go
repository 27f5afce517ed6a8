package api

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/safety/brake"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/test/lab"
)

func TestPausesAreRecordsThatAreLiftedOneByOne(t *testing.T) {
	h := cluster.Use(t)
	h.Gateway.PoseAsAnotherCluster()
	const work = `watch: {resources: [tenants.example.com], selector: pauses}, gc: {targets: [{resource: configmaps, namespace: default, name: "${owner.name}"}]}`
	eu := fmt.Sprintf("{name: eu, kubeconfig: %s}", h.DirectKubeconfig())
	// The hub eu holds the hubs' Secrets, which gives its admins no sight of the file's other rules.
	both := fmt.Sprintf("hubs: [%s, {name: us, kubeconfig: %s, namespace: default}]\n", eu, h.Gateway.Kubeconfig) +
		"rules: [{name: mine, hubs: [eu], " + work + "}, {name: theirs, hubs: [us], " + strings.Replace(work, "pauses", "none", 1) + "}]\n" +
		"discover: {hub: eu, hubs: {namespace: default}}\n"
	s := lab.NewSexton(t, both, "run", "--tokens-file", lab.WriteFile(t, "tokens.yaml", tokens))
	h.Grant(lab.Roles(t, "--config", s.ConfigFile, "--hub", "eu")...)
	s.Start()
	expect := func(hub int, want string) (records []apiv1.Brake) {
		t.Helper()
		lab.Eventually(t, "the pauses "+want, func() bool {
			var got []string
			records = s.Status().Hubs[hub].Brakes.Records
			for _, r := range records {
				got = append(got, r.By+":"+r.Reason)
			}
			return strings.Join(got, " ") == want
		})
		return records
	}

	s.Call(admin, "POST", "/v1/pause", `{"reason": "incident"}`).Expect(200)
	s.Call(admin, "POST", "/v1/pause", `{"reason": "incident"}`).Expect(200)
	s.Call(euAdmin, "POST", "/v1/pause", `{"reason": "upgrade"}`).Expect(200)
	// A hub may have the pause of a rule that does not run there.
	s.Call(admin, "POST", "/v1/pause", `{"hub": "eu", "rule": "theirs", "reason": "audit"}`).Expect(200)
	before := expect(1, "ops:incident")
	h.Object(lab.ConfigMap, "kube-system/"+brake.ConfigMap).WaitFor("to hold the last pause", func(u *unstructured.Unstructured) bool {
		return strings.Contains(fmt.Sprint(u.Object["data"]), "audit")
	})
	h.Object(lab.ConfigMap, "default/"+brake.ConfigMap).WaitFor("to hold the pause", func(u *unstructured.Unstructured) bool {
		return strings.Contains(fmt.Sprint(u.Object["data"]), before[0].Since.Format(time.RFC3339Nano))
	})
	s.Kill()
	lab.Check(t, os.RemoveAll(s.DataDir))
	s.Start()
	records := expect(0, "ops:incident eu-ops:upgrade ops:audit")
	incident, upgrade := records[0].ID, records[1].ID
	if incident != before[0].ID {
		t.Errorf("one pause has the IDs %s and %s", incident, before[0].ID)
	}
	lab.Says(t, s.CLI("status"), "by eu-ops", upgrade, incident+" (every hub)")

	for _, path := range []string{"/v1/status", "/v1/rules", "/v1/hubs", "/console/api/attention"} {
		if body := s.Call(euAdmin, "GET", path, "").Expect(200).Body; strings.Contains(body, "theirs") {
			t.Errorf("%s names the other hub's rule: %s", path, body)
		}
	}
	for _, verb := range []string{"pause", "resume"} {
		s.Call(euAdmin, "POST", "/v1/"+verb, `{"hub": "eu", "rule": "theirs"}`).Expect(404, `there is no rule "theirs"; choose from mine`)
		s.Call(euAdmin, "POST", "/v1/"+verb, `{"rule": "their"}`).Expect(404, "choose from mine")
	}
	s.Call(euAdmin, "GET", "/v1/replay?rule=theirs", "").Expect(404, "choose from mine")
	s.Call(euAdmin, "POST", "/v1/resume", `{"id": "`+records[2].ID+`"}`).Expect(404, "no pause or breaker")
	s.Call(admin, "POST", "/v1/pause", `{"dryRun": true}`).Expect(400, "only a resume")
	s.Call(admin, "POST", "/v1/resume", `{"id": "x", "rule": "mine"}`).Expect(400, "not both")
	s.Call(admin, "POST", "/v1/resume", `{"digest": "stale"}`).Expect(409, "nothing was lifted", "eu-ops (upgrade)")
	for _, words := range []string{"resume --id", "resume --hub", "resume --rule", "approve --batch", "uninstall --rule", "replay --name", "undo --hub"} {
		command, flag, _ := strings.Cut(words, " ")
		if _, err := lab.Run(s.Env, command, flag, ""); err == nil || !strings.Contains(err.Error(), flag+" is empty") {
			t.Errorf("%s with no value: %v", words, err)
		}
	}
	lab.Says(t, s.CLI("resume", "--dry-run"), "Would lift the pause of every rule by ops (incident) on eu, us.")

	owner := h.Create(lab.Tenant, lab.Name("tenant"), lab.Label("pauses", "yes"))
	data := h.Create(lab.ConfigMap, "default/"+owner.Name)
	lab.Says(t, s.CLI("resume", "--id", incident, "--reason", "over"),
		"Lifted the pause of every rule by ops (incident) on eu, us.", "Still in the way: the pause of every rule by eu-ops (upgrade)")
	s.WaitInventory(h, lab.Tenant)
	owner.Delete()
	s.WaitTask(owner, apiv1.Held, policy.Paused)
	lab.Untouched(data)
	s.CLI("resume", "--id", upgrade)
	data.WaitGone()
	lab.Says(t, s.CLI("resume", "--rule", "theirs"), "Lifted the pause of rule theirs by ops (audit) on eu.")

	var logged []string
	for _, event := range s.Events("type=operator.resume&hub=eu") {
		logged = append(logged, event.Data.Actor+": "+event.Data.Detail)
	}
	lab.Says(t, strings.Join(logged, "\n"), "admin: over; lifted the pause of every rule by ops (incident)",
		"admin: lifted the pause of every rule by eu-ops (upgrade)", "lifted a pause of another hub's rule")
}
