package lab

import "github.com/sexton-hq/sexton/internal/apiv1"

// TroubleRules is the configuration that MakeTrouble needs.
const TroubleRules = "rules: [{preset: ocm, budget: {tasks: 2, per: 2h}, stuckAfter: 1s}]\n"

// Trouble is three deleted clusters, named for how their tasks stand.
type Trouble struct {
	Done, Stuck, Held Object
	// Planned is what the held task would delete.
	Planned []Object
}

// MakeTrouble deletes the clusters PREFIX1, which is cleaned up, PREFIX2, whose
// agent is dead, and PREFIX3, which is over the budget.
func (h *Hub) MakeTrouble(s *Sexton, prefix string) (trouble Trouble) {
	h.t.Helper()
	remove := func(name string, parts ...string) (owner Object, dependents []Object) {
		owner = h.Create(ManagedCluster, name)
		dependents = []Object{
			h.Create(AddOn, name+"/policy"),
			h.Create(AddOn, name+"/search"),
			h.Create(Work, name+"/shop", parts...),
			h.Create(Work, name+"/checkout", parts...),
			h.Create(Work, name+"/network", Priority("100")),
		}
		owner.WaitFinalizer(OCMFinalizer)
		owner.Delete()
		return owner, dependents
	}
	trouble.Done, _ = remove(prefix + "1")
	s.WaitTask(trouble.Done, apiv1.Done, "")
	trouble.Stuck, _ = remove(prefix+"2", Held)
	s.WaitTaskThat(trouble.Stuck, "is stuck", func(t *apiv1.Task) bool { return t.Stuck })
	trouble.Held, trouble.Planned = remove(prefix + "3")
	s.WaitTask(trouble.Held, apiv1.Held, "")
	return trouble
}
