package promises

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"

	"github.com/sexton-hq/sexton/test/lab"
)

func TestTheReleasedRolesStillSuffice(t *testing.T) {
	forEachRelease(t, func(t *testing.T, released, today lab.Build) {
		compare := func(file string, flags ...string) {
			args := append([]string{"--config", file}, flags...)
			for _, problem := range newRights(printedRoles(t, released, args...), printedRoles(t, today, args...)) {
				t.Errorf("%s %v: %s", filepath.Base(file), flags, problem)
			}
		}
		for _, file := range presetConfigs(t, released) {
			compare(file)
			compare(file, "--read-only")
		}
		// Settings such as flux.unpause need rights that no preset does. Every sample has these hubs.
		for _, file := range sampleConfigs(t, released) {
			compare(file, "--hub", "eu")
			compare(file, "--hub", "us")
		}
	})
}

// printedRoles returns what a build's "sexton rbac" prints.
func printedRoles(t *testing.T, build lab.Build, args ...string) []rbacv1.ClusterRole {
	t.Helper()
	return parseRoles(t, run(t, build, append([]string{"rbac"}, args...)...))
}

func parseRoles(t *testing.T, printed string) (roles []rbacv1.ClusterRole) {
	t.Helper()
	for document := range strings.SplitSeq(printed, "---\n") {
		var role rbacv1.ClusterRole
		lab.Check(t, yaml.UnmarshalStrict([]byte(document), &role))
		if role.Name != "" {
			roles = append(roles, role)
		}
	}
	return roles
}

// rulesOf returns the rules of all the roles, as "sexton run" needs them.
func rulesOf(roles []rbacv1.ClusterRole) (rules []rbacv1.PolicyRule) {
	for _, role := range roles {
		rules = append(rules, role.Rules...)
	}
	return rules
}

// right is one verb that one role allows. The name "*" stands for a rule that lists no names.
type right struct{ role, verb, group, resource, name string }

func (r right) covers(other right) bool {
	matches := func(granted, wanted string) bool { return granted == "*" || granted == wanted }
	return r.role == other.role && matches(r.verb, other.verb) && matches(r.group, other.group) &&
		matches(r.resource, other.resource) && matches(r.name, other.name)
}

func rightsOf(roles []rbacv1.ClusterRole) (rights []right) {
	for _, role := range roles {
		for _, rule := range role.Rules {
			names := rule.ResourceNames
			if len(names) == 0 {
				names = []string{"*"}
			}
			for _, verb := range rule.Verbs {
				for _, url := range rule.NonResourceURLs {
					rights = append(rights, right{role: role.Name, verb: verb, resource: url})
				}
				for _, group := range rule.APIGroups {
					for _, resource := range rule.Resources {
						for _, name := range names {
							rights = append(rights, right{role.Name, verb, group, resource, name})
						}
					}
				}
			}
		}
	}
	return rights
}

// newRights lists what today's roles allow and the released ones did not. It goes role by role,
// since parts that run apart each have only their own.
func newRights(released, today []rbacv1.ClusterRole) (found []string) {
	granted, needed := rightsOf(released), rightsOf(today)
	if len(granted) == 0 || len(needed) == 0 {
		return []string{"a build printed no rights, so the comparison proves nothing"}
	}
	for _, need := range needed {
		// Sexton works without this one, as the tests that run with a release's roles show.
		if need.verb == "get" && need.group == "" && need.resource == "namespaces" {
			continue
		}
		if !slices.ContainsFunc(granted, func(r right) bool { return r.covers(need) }) {
			found = append(found, fmt.Sprintf("%s now needs to %s %s named %s in the group %q",
				need.role, need.verb, need.resource, need.name, need.group))
		}
	}
	return found
}
