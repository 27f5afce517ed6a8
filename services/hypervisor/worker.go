// Package hypervisor is the worker that takes a compute host out of OpenStack.
package hypervisor

import (
	"embed"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/process"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/rule/expr"
	"github.com/sexton-hq/sexton/internal/task/action"
	"github.com/sexton-hq/sexton/services/hypervisor/openstack"
)

//go:embed presets
var presets embed.FS

const defaults = `
decommission:
  host: ${owner.name}
  waitForAgent: true
  agentSilence: 1m
  recheck: 10s
  timeout: 45s
`

// Worker declares the hypervisor worker.
func Worker() process.Worker {
	return process.Worker{Name: "hypervisor", Presets: presets, Actions: []rule.AnyKind{
		rule.Kind[Spec]{
			Key: "decommission", Doc: "Takes a drained hypervisor out of OpenStack.",
			Defaults: defaults, NeedsCredentials: true, Build: (*Spec).build,
		},
	}}
}

// Spec is the decommission section of a rule.
type Spec struct {
	Cloud      yamlfile.Trusted `yaml:"cloud" doc:"The cloud in clouds.yaml. Not in a CleanupRule."`
	CloudsFile yamlfile.Path    `yaml:"cloudsFile" doc:"The clouds.yaml. Not in a CleanupRule."`
	Region     yamlfile.Trusted `yaml:"region" doc:"The region, if the catalog has several. Not in a CleanupRule."`
	Interface  yamlfile.Trusted `yaml:"interface" doc:"public, internal or admin. Not in a CleanupRule."`
	CAFile     yamlfile.Path    `yaml:"caFile" doc:"The CA of the endpoints. Not in a CleanupRule."`

	Host     expr.Template `yaml:"host" doc:"A template for the host of the owner's compute service. Default: ${owner.name}."`
	LooseTie bool          `yaml:"looseTie" doc:"Allow a host that is the same for every owner."`

	WaitForAgent   bool              `yaml:"waitForAgent" doc:"Wait until nova-compute has stopped. Default: true."`
	AgentSilence   yamlfile.Duration `yaml:"agentSilence" doc:"How long a forced-down service must have sent no heartbeat. Default: 1m."`
	TrimOrphans    bool              `yaml:"trimOrphans" doc:"Remove this host's share of orphan allocations."`
	OnAnyDelete    bool              `yaml:"onAnyDelete" doc:"Decommission on every deletion, not only in termination."`
	Condition      string            `yaml:"condition" doc:"The type of the condition that reports progress on the owner."`
	AgentCondition string            `yaml:"agentCondition" doc:"The owner's condition that is true once no agent runs on the host."`

	Recheck yamlfile.Duration `yaml:"recheck" doc:"How often OpenStack is asked again during a wait. Default: 10s."`
	Timeout yamlfile.Duration `yaml:"timeout" doc:"For each request; under 1m. Default: 45s."`

	rule *rule.Rule
	// cloud is shared by the rule's tasks, and so is its token.
	cloud *openstack.Client
}

func (s *Spec) build(r *rule.Rule, at yamlfile.Place) action.Action {
	s.rule = r
	if s.Interface != "" {
		at.Key("interface").OneOf(string(s.Interface), "public", "internal", "admin")
	}
	if !s.Host.IsSet() {
		at.Key("host").Errorf("is missing; write one like ${owner.name}")
	} else if s.Host.IsLiteral() && !s.LooseTie {
		at.Key("host").Errorf("would be the same host for every owner; " +
			"use ${owner.name} or a label, or say looseTie: true")
	}
	if s.Condition != "" {
		at.Key("condition").QualifiedName(s.Condition)
	}
	at.Key("agentSilence").Positive(s.AgentSilence)
	at.Key("recheck").Positive(s.Recheck)
	at.Key("timeout").Positive(s.Timeout)
	if s.Timeout.Duration >= openstack.CellTimeout {
		at.Key("timeout").Errorf("must be under 1m: after that long, Nova lists no servers for a cell that hangs")
	}
	s.cloud = &openstack.Client{Timeout: s.Timeout.Duration, Source: openstack.Source{
		Cloud: string(s.Cloud), CloudsFile: string(s.CloudsFile),
		Region: string(s.Region), Interface: string(s.Interface), CAFile: string(s.CAFile),
	}}
	r.Reads = append(rule.BasisOf(s.Host.OwnerReads()),
		hub.Field("status", "serviceId"), hub.Field("status", "hypervisorId"), hub.ConditionStatus("Terminating"))
	if s.AgentCondition != "" {
		r.Reads = append(r.Reads, hub.ConditionStatus(s.AgentCondition))
	}
	does := action.Action{Run: s.attempt, Withdraw: s.withdraw, UndoByHand: undoByHand}
	if s.Condition != "" {
		for _, resource := range r.Watch.Resources {
			does.Access = append(does.Access, resource.CanWriteStatus())
		}
	}
	return does
}
