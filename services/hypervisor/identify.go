package hypervisor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/task/action"
	"github.com/sexton-hq/sexton/services/hypervisor/openstack"
)

// identify finds the host's service, and saves its ids. A task is for one service:
// another of the same name is a new installation, which nobody asked to remove.
func (d *decommission) identify(ctx context.Context) (_ *action.Outcome, err error) {
	known := d.saved.ServiceID != "" && !d.saved.Withdrawn
	if !known {
		host, err := d.Host.Render(d.a.Vars())
		if err != nil {
			return nil, action.Permanent(err)
		}
		if host != d.saved.Host {
			// The owner remembers a decommission for longer than its task is kept.
			reason := d.a.Live.Condition(d.Condition).Reason
			verified := d.saved.Host == "" && (reason == offboarded || reason == reinstalled)
			d.saved = progress{Host: host, Verified: verified}
		}
	}
	d.service, err = d.cloud.Service(ctx, d.saved.Host)
	if err != nil {
		return nil, err
	}
	switch {
	case d.service == nil:
		return d.explainAbsence(ctx)
	case d.service.ID == d.saved.ServiceID:
	case known || d.saved.Verified && !d.saved.Withdrawn:
		return d.replaced(d.service), d.save(ctx)
	default:
		if outcome, err := d.checkService(ctx); outcome != nil || err != nil {
			return outcome, err
		}
		d.saved = progress{Host: d.saved.Host, ServiceID: d.service.ID}
	}
	nodes, err := d.cloud.Nodes(ctx, d.service)
	if err != nil {
		return nil, err
	}
	for _, found := range nodes {
		n := node{ID: found.ID, Name: found.Name}
		d.nodes = append(d.nodes, n)
		if !slices.Contains(d.saved.Nodes, n) && d.a.Live != nil {
			d.saved.Nodes = append(d.saved.Nodes, n)
		}
	}
	d.saved.Cloud, d.saved.Withdrawn = d.cloud.Source.String(), false
	return nil, d.save(ctx)
}

func (d *decommission) replaced(service *openstack.Service) *action.Outcome {
	if d.saved.Verified {
		message := fmt.Sprintf("%s was decommissioned and has been installed again, as service %s, "+
			"which is left alone; to remove that one, withdraw termination and set it again", d.subject(), service.ID)
		return new(action.Skip(reinstalled, message))
	}
	return d.hold(reinstalled, fmt.Sprintf("%s has a new compute service, %s, which is left alone; "+
		"to remove that one, withdraw termination and set it again; to keep it, skip this task",
		d.subject(), service.ID),
		serviceBlocker(service, "not the service that this task began with"))
}

// explainAbsence holds the task if "no such service" may only mean that it asked
// in the wrong cloud, or by the wrong name.
func (d *decommission) explainAbsence(ctx context.Context) (*action.Outcome, error) {
	cloud := d.cloud.Source.String()
	if d.saved.Cloud != "" && d.saved.Cloud != cloud && !d.saved.Verified && !d.saved.Withdrawn {
		message := fmt.Sprintf("%s was found in %s, but the rule now points at %s", d.subject(), d.saved.Cloud, cloud)
		return d.hold("CloudChanged", message), nil
	}
	if d.saved.ServiceID == "" {
		services, err := d.cloud.Services(ctx)
		if err != nil {
			return nil, err
		}
		for _, service := range services {
			if sameMachine(service.Host, d.saved.Host) || service.ID != "" && service.ID == d.status("serviceId") {
				message := fmt.Sprintf("Nova has no %s, but it has %s; "+
					"if that is the one, set decommission.host; if not, skip this task", d.subject(), service.Host)
				return d.hold("HostUnclear", message, serviceBlocker(&service, "may be this host")), nil
			}
		}
		if outcome, err := d.checkService(ctx); outcome != nil || err != nil {
			return outcome, err
		}
	}
	d.saved.Withdrawn = false
	return nil, d.save(ctx)
}

// confirmNoService goes between reading Placement and acting on what was read. A
// new installation registers its service before its provider.
func (d *decommission) confirmNoService(ctx context.Context) (*action.Outcome, error) {
	service, err := d.cloud.Service(ctx, d.saved.Host)
	switch {
	case err != nil || service == nil || d.a.Guard.DryRun:
		return nil, err
	case service.ID != d.saved.ServiceID:
		return d.replaced(service), nil
	}
	return nil, fmt.Errorf("service %s is still listed after its deletion", service.ID)
}

// status returns a field of the owner's status, or "".
func (d *decommission) status(field string) string {
	if d.a.Live == nil {
		return ""
	}
	value, _, _ := unstructured.NestedString(d.a.Live.Content, "status", field)
	return value
}

// sameMachine reports whether two names differ only in case, or by a domain that
// one of them lacks. That is grounds for asking a person, never for a change.
func sameMachine(a, b string) bool {
	a, b = strings.ToLower(a)+".", strings.ToLower(b)+"."
	return strings.HasPrefix(a, b) || strings.HasPrefix(b, a)
}

func serviceRef(service *openstack.Service) events.Ref {
	return events.Ref{Kind: "ComputeService", Name: service.Host, UID: service.ID}
}

func serviceBlocker(service *openstack.Service, detail string) events.Blocker {
	return events.Blocker{Ref: serviceRef(service), Detail: detail}
}
