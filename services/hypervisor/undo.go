package hypervisor

import (
	"encoding/json"

	"github.com/sexton-hq/sexton/internal/text"
)

// undoByHand returns the steps that take a host back, from what its task has saved.
func undoByHand(saved json.RawMessage) []string {
	var done progress
	if json.Unmarshal(saved, &done) != nil || done.Host == "" {
		return nil
	}
	host := text.ShellWord(done.Host)
	steps := []string{
		"If the owner still asks for termination, withdraw that. After it, a Hypervisor allows only the state ha.",
		"If the compute service was deleted, restart nova-compute on " + host + ". That registers a new one.",
		"Have Nova map the host to its cell: nova-manage cell_v2 discover_hosts",
	}
	for _, aggregate := range done.Aggregates {
		steps = append(steps, "Put it back: openstack aggregate add host "+text.ShellWord(aggregate)+" "+host)
	}
	return append(steps, "Let it take servers: openstack compute service set --enable "+host+" nova-compute")
}
