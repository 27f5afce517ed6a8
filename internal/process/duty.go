package process

import "github.com/sexton-hq/sexton/internal/manager"

// Duty is a rule or a notification on one hub, which does nothing unless its worker runs.
type Duty struct {
	// Name is such as "rule ocm".
	Name   string `json:"name"`
	Worker string `json:"worker"`
	// Consumer is the bus.Consumer's Worker under which it takes messages, if it takes any.
	Consumer string `json:"-"`
	// OnRequest names the rule, if only requests give it work.
	OnRequest string `json:"-"`
}

// Is reports whether two duties are the same, also if one was read from a report.
func (d Duty) Is(other Duty) bool { return d.Name == other.Name && d.Worker == other.Worker }

func (p Parts) duties(state *manager.State, hubName string) (duties []Duty) {
	rules := state.Rules.On(hubName)
	for _, worker := range p.Workers {
		for _, r := range rules.Where(worker.runs) {
			duty := Duty{Name: "rule " + r.Name, Worker: worker.Name}
			if r.Action.Run != nil {
				duty.Consumer = r.Worker
			}
			if r.Parent != nil {
				duty.OnRequest = r.Name
			}
			duties = append(duties, duty)
		}
		if worker.Duties != nil {
			duties = append(duties, worker.Duties(state, hubName)...)
		}
	}
	return duties
}
