package process

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/manager"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/text"
)

// Only a process can ask what its own account may do, so each checks its rights for every
// CleanupRule, and says in its report what it lacks.

const (
	lackingRecheck = 2 * time.Second
	askingTimeout  = 5 * time.Second
)

// Lack is what a process needs for a CleanupRule and may not do.
type Lack struct {
	Rule string `json:"rule"`
	// Hub is the one that refuses, which may be that of a target.
	Hub string `json:"hub"`
	// Rights are such as "delete, patch configmaps". Only the first lacks of a report have them.
	Rights []string `json:"rights,omitempty"`
}

func (l Lack) String() string {
	if len(l.Rights) == 0 {
		return "rights on hub " + l.Hub
	}
	return "the right to " + strings.Join(l.Rights, "; ") + " on hub " + l.Hub
}

// ObjectsReport is how a process stands with the CleanupRules of one hub.
type ObjectsReport struct {
	// Versions is rule.Set.Versions, once the process has checked its rights for all of them.
	Versions string `json:"versions,omitempty"`
	Lacks    []Lack `json:"lacks,omitempty"`
	// Unasked says that the hub did not answer the check.
	Unasked bool `json:"unasked,omitempty"`
}

type rightsKey struct{ hub, rule string }

type rightsCheck struct {
	digest string
	lacks  []Lack
	// unasked says that the rule's own hub did not answer, and incomplete that any did not.
	unasked, incomplete bool
}

// rightsChecks holds the latest check of each rule on each hub.
type rightsChecks struct {
	mu     sync.Mutex
	latest map[rightsKey]rightsCheck
}

func (c *rightsChecks) set(key rightsKey, check *rightsCheck) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if check == nil {
		delete(c.latest, key)
	} else {
		c.latest[key] = *check
	}
}

func (c *rightsChecks) report(rules rule.Set, hubName string) (report ObjectsReport) {
	c.mu.Lock()
	defer c.mu.Unlock()
	report.Versions = rules.Versions()
	for _, r := range rules.Objects() {
		check := c.latest[rightsKey{hubName, r.Name}]
		if check.digest != r.Digest {
			report.Versions = "unchecked"
			continue
		}
		report.Lacks, report.Unasked = append(report.Lacks, check.lacks...), report.Unasked || check.unasked
	}
	for i := maxLines; i < len(report.Lacks); i++ {
		report.Lacks[i].Rights = nil
	}
	return report
}

// rightsJobs returns a job for each CleanupRule on a hub. They need no client to start, so a hub that
// cannot be opened is reported as Unasked, and its rules do not stay unchecked.
func (p *process) rightsJobs(state *manager.State, hubName string) (jobs []manager.Job) {
	for _, r := range state.Rules.On(hubName).Objects() {
		key, rules := rightsKey{hubName, r.Name}, state.Rules.WithImplied(r)
		follow := func(ctx context.Context) {
			defer p.rights.set(key, nil)
			var check rightsCheck
			var checkedAt time.Time
			var checkedUnder credentials
			wait.UntilWithContext(ctx, func(ctx context.Context) {
				now, age := p.credentialsOf(hubName), time.Since(checkedAt)
				refused := now.refusals != checkedUnder.refusals && age > missingRecheck
				if check.incomplete || len(check.lacks) > 0 || now.client != checkedUnder.client || refused || age > grantedRecheck {
					check, checkedAt, checkedUnder = p.checkRights(ctx, rules, hubName), time.Now(), now
					p.rights.set(key, &check)
				}
			}, lackingRecheck)
		}
		start := func(ctx context.Context, job *manager.Scope) { job.Go(func() { follow(ctx) }) }
		jobs = append(jobs, manager.Job{Hub: hubName, Name: "rights of " + r.Name, Digest: r.Digest, BusOnly: true, Start: start})
	}
	return jobs
}

// credentials changes when a hub's rights may have: it has a new client, or has forbidden something.
type credentials struct {
	client   *hub.Hub
	refusals int64
}

func (p *process) credentialsOf(hubName string) credentials {
	client, err := p.manager.Clients.Get(hubName)
	if err != nil {
		return credentials{}
	}
	return credentials{client, client.Refusals()}
}

// checkRights asks for all that the parts of this process need for a rule and those that it implies.
func (p *process) checkRights(ctx context.Context, rules rule.Set, hubName string) rightsCheck {
	ctx, cancel := context.WithTimeout(ctx, askingTimeout)
	defer cancel()
	check := rightsCheck{digest: rules[0].Digest}
	for _, name := range append([]string{hubName}, rules[0].OtherHubs(hubName)...) {
		var refused []string
		client, err := p.manager.Clients.Get(name)
		if err == nil {
			refused, err = refusedOf(ctx, client, p.Run.RuleRole(rules, name, RoleOptions{}).Rules)
		}
		if err != nil {
			check.unasked, check.incomplete = check.unasked || name == hubName, true
		} else if len(refused) > 0 {
			check.lacks = append(check.lacks, Lack{Rule: rules[0].Name, Hub: name, Rights: bounded(refused)})
		}
	}
	return check
}

// refusedOf returns a line for each type on which the client lacks a verb.
func refusedOf(ctx context.Context, client *hub.Hub, needed []rbacv1.PolicyRule) (lines []string, _ error) {
	var mu sync.Mutex
	var asking errgroup.Group
	asking.SetLimit(8)
	refused := map[string][]string{}
	for _, rule := range needed {
		what := hub.Resource{Group: rule.APIGroups[0], Plural: rule.Resources[0]}.String()
		what = strings.Join(append([]string{what}, rule.ResourceNames...), "/")
		for _, verb := range rule.Verbs {
			access := hub.Access{PolicyRule: rule}
			access.Verbs = []string{verb}
			asking.Go(func() error {
				allowed, err := client.Allows(ctx, access)
				mu.Lock()
				defer mu.Unlock()
				if !allowed {
					refused[what] = append(refused[what], verb)
				}
				return err
			})
		}
	}
	err := asking.Wait()
	for _, what := range slices.Sorted(maps.Keys(refused)) {
		lines = append(lines, text.List(slices.Sorted(slices.Values(refused[what])), 10)+" "+what)
	}
	return lines, err
}
