package api

import (
	"cmp"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/manager"
	"github.com/sexton-hq/sexton/internal/text"
)

func newAlertCounter(metrics prometheus.Registerer) *prometheus.CounterVec {
	return promauto.With(metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "sexton_alerts_total", Help: "Alerts from Alertmanager, by what became of them.",
	}, []string{"result"})
}

func (a *api) alertRoutes() []route {
	// Not post, which refuses unknown fields: Alertmanager adds some now and then.
	rt := get(route{
		path: "/v1/alertmanager", summary: "Turn firing alerts into maintenance requests",
		role: maintainer, status: http.StatusAccepted,
	}, a.takeAlerts)
	rt.method, rt.body = http.MethodPost, reflect.TypeFor[apiv1.AlertGroup]()
	return []route{rt}
}

// takeAlerts lets no alert stop the others. It fails only when trying again may
// help, as that is what Alertmanager will do.
func (a *api) takeAlerts(r *request) (results apiv1.AlertResults, failure error) {
	content, err := readBody(r)
	if err != nil {
		return results, err
	}
	var group apiv1.AlertGroup
	if err := json.Unmarshal(content, &group); err != nil {
		return results, badBody(err)
	}
	if len(group.Alerts) == 0 {
		return results, apiv1.Errorf(http.StatusBadRequest, "the body has no alerts")
	}
	failedHubs := map[string]bool{}
	mappings := manager.Section[[]alertMapping](a.state().Spec, alertSection)
	for _, alert := range group.Alerts {
		result, err := a.takeAlert(r, mappings, alert, failedHubs)
		if err != nil {
			problem := problemFor(err)
			result = apiv1.AlertResult{Result: "refused", Detail: problem.Detail}
			if problem.Status >= http.StatusInternalServerError {
				result.Result = "failed"
				failure = cmp.Or(failure, err)
			}
			name := text.Clip(alert.Labels["alertname"], maxName)
			slog.Warn("an alert started nothing", "alert", name, "token", r.caller.name, "error", err)
		}
		a.alerts.WithLabelValues(result.Result).Inc()
		results.Items = append(results.Items, result)
	}
	return results, failure
}

// takeAlert tries no hub that is in failedHubs, so one that hangs is waited for once.
func (a *api) takeAlert(
	r *request, mappings []alertMapping, alert apiv1.Alert, failedHubs map[string]bool,
) (result apiv1.AlertResult, _ error) {
	i := slices.IndexFunc(mappings, func(m alertMapping) bool { return m.Matches(alert.Labels) })
	switch {
	case alert.Status != "firing":
		return apiv1.AlertResult{Result: "resolved"}, nil
	case i < 0:
		return apiv1.AlertResult{Result: "unmatched"}, nil
	}
	body, err := requestFor(mappings[i], alert)
	if err != nil {
		return result, err
	}
	if failedHubs[body.Hub] {
		return result, fmt.Errorf("hub %s failed for an earlier alert", body.Hub)
	}
	// An alert is its labels, and each time that it starts to fire is one request.
	accepted, err := a.submit(r, body, fmt.Sprintf("alert %q %q", alert.Labels, alert.StartsAt), true)
	if err != nil {
		failedHubs[body.Hub] = problemFor(err).Status >= http.StatusInternalServerError
		return result, err
	}
	result = apiv1.AlertResult{Result: "accepted", URL: accepted.URL}
	if accepted.Repeat {
		result.Result = "repeat"
	}
	return result, nil
}

func requestFor(m alertMapping, alert apiv1.Alert) (body apiv1.MaintenanceRequest, err error) {
	// A label that is missing must not stand for the only hub, or for no state.
	label := func(name, otherwise string) string {
		if name == "" {
			return otherwise
		}
		if alert.Labels[name] == "" {
			err = apiv1.Errorf(http.StatusUnprocessableEntity, "the alert has no label %q", name)
		}
		return alert.Labels[name]
	}
	reason := strings.TrimSuffix("alert "+alert.Labels["alertname"]+": "+alert.Annotations["summary"], ": ")
	body = apiv1.MaintenanceRequest{
		Hub: label(m.HubLabel, m.Hub), Resource: m.Resource.String(),
		Namespace: label(m.NamespaceLabel, ""), Name: label(m.NameLabel, ""),
		State: new(label(m.StateLabel, m.State)), Reason: text.Clip(reason, maxRequestReason),
		Batch: alert.Labels[m.BatchLabel],
	}
	if host, _, noPort := net.SplitHostPort(body.Name); noPort == nil && m.NameLabel == "instance" {
		body.Name = host
	}
	return body, err
}
