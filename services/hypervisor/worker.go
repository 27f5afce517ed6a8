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
	Cloud      yamlfile.Trusted `yaml:"cloud" doc:"The cloud's name in clouds.yaml. A CleanupRule cannot set this. Default: OS_CLOUD, or else the OS_* variables are used."`
	CloudsFile yamlfile.Path    `yaml:"cloudsFile" doc:"The path of clouds.yaml. A secure.yaml beside it is merged in. A CleanupRule cannot set this. Default: OS_CLIENT_CONFIG_FILE, or else the usual places."`
	Region     yamlfile.Trusted `yaml:"region" doc:"The region, which is needed if the catalog has several. A CleanupRule cannot set this. Default: OS_REGION_NAME, or else the cloud's."`
	Interface  yamlfile.Trusted `yaml:"interface" doc:"Which endpoints to use: public, internal or admin. A CleanupRule cannot set this. Default: OS_INTERFACE, or else the cloud's, or else public."`
	CAFile     yamlfile.Path    `yaml:"caFile" doc:"The authority that signs the endpoints' certificates. A CleanupRule cannot set this. Default: OS_CACERT, or else the cloud's cacert."`

	Host     expr.Template `yaml:"host" doc:"A template for the host of the owner's compute service, as Nova lists it. Default: ${owner.name}."`
	LooseTie bool          `yaml:"looseTie" doc:"With true, host may be the same for every owner. Default: false."`

	WaitForAgent   bool              `yaml:"waitForAgent" doc:"With true, the task waits until nova-compute has stopped. Default: true."`
	AgentSilence   yamlfile.Duration `yaml:"agentSilence" doc:"How long a service that is forced down must have sent no heartbeat. Use Nova's service_down_time. Default: 1m."`
	TrimOrphans    bool              `yaml:"trimOrphans" doc:"With true, Sexton removes this host's share of orphan allocations. Default: false."`
	OnAnyDelete    bool              `yaml:"onAnyDelete" doc:"With true, every deletion decommissions the host, even outside termination. Deleting all Hypervisors then disables all hosts. Default: false."`
	Condition      string            `yaml:"condition" doc:"The type of the status condition that reports progress on the owner."`
	AgentCondition string            `yaml:"agentCondition" doc:"The owner's condition that is true once no agent runs on the host. A host without a service counts as removed only then."`

	Recheck yamlfile.Duration `yaml:"recheck" doc:"How often Sexton asks OpenStack again during a wait. Default: 10s."`
	Timeout yamlfile.Duration `yaml:"timeout" doc:"The time allowed for each request. It must be under 1m, after which Nova lists no servers for a cell that hangs. Default: 45s."`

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
