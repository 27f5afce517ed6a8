//go:build deploy

package deploy

import (
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

const (
	alertsFile    = chart + "/monitoring/alerts.yaml"
	dashboardFile = chart + "/monitoring/dashboard.json"
)

type ruleFile struct {
	Groups []struct {
		Rules []struct{ Alert, Expr string }
	}
}

// alerts returns each alert's expression.
func alerts(t *testing.T) map[string]string {
	t.Helper()
	var file ruleFile
	lab.Check(t, yaml.Unmarshal([]byte(read(t, alertsFile)), &file))
	expressions := map[string]string{}
	for _, group := range file.Groups {
		for _, rule := range group.Rules {
			expressions[rule.Alert] = rule.Expr
		}
	}
	return expressions
}

// dashboardQueries returns the queries of the panels and the variables, in plain PromQL.
func dashboardQueries(t *testing.T) (queries []string) {
	t.Helper()
	var dashboard struct {
		Panels     []struct{ Targets []struct{ Expr string } }
		Templating struct {
			List []struct{ Type, Query string }
		}
	}
	lab.Check(t, json.Unmarshal([]byte(read(t, dashboardFile)), &dashboard))
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, strings.ReplaceAll(target.Expr, "$__rate_interval", "5m"))
		}
	}
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			queries = append(queries, regexp.MustCompile(`^label_values\((.*), (\w+)\)$`).ReplaceAllString(variable.Query, "count by ($2) ($1)"))
		}
	}
	if len(queries) == 0 {
		t.Fatalf("the dashboard has no queries")
	}
	return queries
}

func TestEveryAlertIsTestedAndDocumented(t *testing.T) {
	const tests = "deploy/alerts_test.yaml"
	mustRun(t, nil, "promtool", "check", "rules", "--lint-fatal", alertsFile)
	mustRun(t, nil, "promtool", "test", "rules", tests)
	for name := range alerts(t) {
		for file, mention := range map[string]string{tests: "- alertname: " + name + "\n", "docs/guides/deployment.md": "`" + name + "`"} {
			if !strings.Contains(read(t, file), mention) {
				t.Errorf("%s lacks %s", file, name)
			}
		}
	}
}

func TestTheDashboardsQueriesAreValid(t *testing.T) {
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for i, query := range dashboardQueries(t) {
		rules += fmt.Sprintf("  - {record: query%d, expr: %q}\n", i, query)
	}
	mustRun(t, nil, "promtool", "check", "rules", lab.WriteFile(t, "rules.yaml", rules))
}

var (
	selector = regexp.MustCompile(`([a-zA-Z_]\w*)(\s*\(|\{[^}]*\})?`)
	matcher  = regexp.MustCompile(`(\w+)(=~|!~|!=|=)("[^"]*")`)
	grouping = regexp.MustCompile(`\b(?:by|on) \(([^)]*)\)`)
	// noise is the words of a query that are neither metrics nor functions.
	noise = regexp.MustCompile(grouping.String() + `|\b(?:unless|or|and|offset|\d+[smh])\b`)
)

// unknownNames returns the metrics, labels and label values that a query names
// and a scrape lacks.
func unknownNames(query, scrape string) (unknown []string) {
	var used []string
	for _, match := range selector.FindAllStringSubmatch(noise.ReplaceAllString(query, " "), -1) {
		metric := match[1]
		// Prometheus adds up and job.
		if strings.HasSuffix(match[2], "(") || metric == "up" {
			continue
		}
		series := regexp.MustCompile(`(?m)^`+metric+`[{ ].*`).FindAllString(scrape, -1)
		if used = append(used, series...); len(series) == 0 {
			unknown = append(unknown, metric)
		}
		for _, label := range matcher.FindAllStringSubmatch(match[2], -1) {
			want := label[1] + "="
			if label[2] == "=" {
				want += label[3]
			}
			if want != `job="sexton"` && !hasLabel(series, want) {
				unknown = append(unknown, metric+"{"+want+"}")
			}
		}
	}
	for _, group := range grouping.FindAllStringSubmatch(query, -1) {
		for label := range strings.SplitSeq(group[1], ", ") {
			if !hasLabel(used, label+"=") {
				unknown = append(unknown, label)
			}
		}
	}
	return unknown
}

func hasLabel(series []string, prefix string) bool {
	return slices.ContainsFunc(series, func(line string) bool {
		return strings.Contains(line, "{"+prefix) || strings.Contains(line, ","+prefix)
	})
}

func TestTheAlertsAndTheDashboardNameRealMetrics(t *testing.T) {
	h, bus := cluster.Use(t), lab.StartNATS(t)
	s := h.Prepare(bus.Config()+"rules: [{preset: ocm, stuckAfter: 1s}]", "--tokens-file", lab.WriteFile(t, "tokens.yaml", "tokens: []"))
	h.Grant(lab.Roles(t, "--config", s.ConfigFile)...)
	s.Start()

	// Many series begin only when there is something to count.
	cleanUpACluster(h, s)
	stuck := h.Create(lab.ManagedCluster, lab.Name("cluster"), lab.Finalizers(lab.OCMFinalizer))
	h.Create(lab.Work, stuck.Name+"/work", lab.Held)
	stuck.Delete()
	_, err := bus.JS.Publish(t.Context(), s.WaitEvent(stuck, events.ObjectDeleting).Subject(), []byte("unreadable"))
	lab.Check(t, err)
	s.WaitTaskThat(stuck, "is stuck", func(t *apiv1.Task) bool { return t.Stuck })
	var scrape string
	lab.Eventually(t, "the dead letter", func() bool {
		_, scrape = s.Fetch("/metrics")
		return strings.Contains(scrape, "\nsexton_dead_letters_total{")
	})
	stuck.Remove()
	s.WaitTaskThat(stuck, "has lost its owner", func(t *apiv1.Task) bool { return t.Gone != nil })
	s.Reload(bus.Config() + "hubs: [{name: renamed}]\n" + ocmRule)
	lab.Eventually(t, "the removed hub", func() bool { return len(s.Status().RemovedHubs) > 0 })
	_, later := s.Fetch("/metrics")
	scrape += later

	queries := dashboardQueries(t)
	for _, expression := range alerts(t) {
		queries = append(queries, expression)
	}
	for _, query := range queries {
		if unknown := unknownNames(query, scrape); len(unknown) > 0 {
			t.Errorf("/metrics lacks %v of %s", unknown, query)
		}
	}
	const wrong = `max by (hub, region) (sexton_tasks{state="ded"}) or rate(sexton_task_total[5m])`
	if unknown := unknownNames(wrong, scrape); len(unknown) != 3 {
		t.Errorf("of three wrong names, the check finds %v", unknown)
	}
}

func TestTheChartShipsTheSameAlertsAndDashboardAndScrapesEveryPart(t *testing.T) {
	type PrometheusRule struct{ Spec ruleFile }
	type ServiceMonitor struct {
		Spec struct {
			JobLabel  string
			Selector  struct{ MatchLabels map[string]string }
			Endpoints []struct{ Port string }
		}
	}
	objects := render(t, split(t, ocmRule, setEveryOption(t))...)

	var want ruleFile
	lab.Check(t, yaml.Unmarshal([]byte(read(t, alertsFile)), &want))
	if got := ofKind[PrometheusRule](t, objects)[0].Spec; !reflect.DeepEqual(got, want) {
		t.Errorf("the PrometheusRule is not %s: %v", alertsFile, got)
	}
	if got := ofKind[corev1.ConfigMap](t, objects)[0].Data["sexton.json"]; strings.TrimSpace(got) != strings.TrimSpace(read(t, dashboardFile)) {
		t.Errorf("the ConfigMap is not %s: %s", dashboardFile, got)
	}
	monitor := ofKind[ServiceMonitor](t, objects)[0].Spec
	for _, service := range ofKind[corev1.Service](t, objects) {
		if !labels.SelectorFromSet(monitor.Selector.MatchLabels).Matches(labels.Set(service.Labels)) || service.Labels[monitor.JobLabel] != "sexton" ||
			!slices.Contains(monitor.Endpoints, struct{ Port string }{service.Spec.Ports[0].Name}) {
			t.Errorf("%s is not scraped as the job sexton", service.Name)
		}
	}
}
