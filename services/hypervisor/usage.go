package hypervisor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/task/action"
	"github.com/sexton-hq/sexton/internal/text"
	"github.com/sexton-hq/sexton/services/hypervisor/openstack"
)

// usage is who has a claim on the host.
type usage struct {
	servers, migrations []events.Blocker
	// orphans hold allocations on the host, and are neither of the above.
	orphans []orphan
}

type orphan struct {
	consumer string
	// allocations is all that it had before it was found to be an orphan. If it has been
	// scheduled since, Placement refuses to have this written back.
	allocations openstack.Allocations
	// evacuated says that Nova trims it when it deletes the service.
	evacuated bool
}

// usage asks Placement as well as Nova. An allocation shows a server that Nova's
// list does not: one that is still being built, or is soft-deleted.
func (d *decommission) usage(ctx context.Context, providers []provider) (use usage, _ error) {
	servers, err := d.cloud.Servers(ctx, d.saved.Host)
	if err != nil {
		return use, err
	}
	migrations, err := d.cloud.Migrations(ctx, d.saved.Host)
	if err != nil {
		return use, err
	}
	explained := map[string]bool{}
	for _, server := range servers {
		explained[server.ID] = true
		use.servers = append(use.servers, serverBlocker(server, "on the host"))
	}
	for _, m := range migrations {
		if m.Open() {
			explained[m.UUID], explained[m.Server] = true, true
			destination := cmp.Or(m.Destination, "a host yet to be chosen")
			use.migrations = append(use.migrations, events.Blocker{
				Ref: events.Ref{Kind: "Migration", Name: m.UUID, UID: m.UUID},
				Detail: fmt.Sprintf("%s of server %s from %s to %s is %s",
					m.Type, m.Server, m.Source, destination, m.Status),
			})
		}
	}
	for _, p := range providers {
		for _, consumer := range p.consumers {
			if explained[consumer] {
				continue
			}
			explained[consumer] = true
			if err := d.classify(ctx, consumer, migrations, &use); err != nil {
				return use, err
			}
		}
	}
	return use, nil
}

func (d *decommission) classify(
	ctx context.Context, consumer string, migrations []openstack.Migration, use *usage,
) error {
	allocations, err := d.cloud.Allocations(ctx, consumer)
	if err != nil {
		return err
	}
	server, err := d.cloud.Server(ctx, consumer)
	switch {
	case err != nil:
		return err
	case server != nil && (strings.EqualFold(server.Host, d.saved.Host) || server.Moving()):
		use.servers = append(use.servers, serverBlocker(*server, server.Status+", with an allocation on the host"))
	default:
		evacuated := slices.ContainsFunc(migrations, func(m openstack.Migration) bool {
			return m.Server == consumer && m.Evacuated(d.saved.Host)
		})
		use.orphans = append(use.orphans, orphan{consumer: consumer, allocations: allocations, evacuated: evacuated})
	}
	return nil
}

// whileInUse returns the wait for servers and migrations, if there are any.
func (d *decommission) whileInUse(use usage) *action.Outcome {
	blockers := slices.Concat(use.servers, use.migrations)
	if len(blockers) == 0 {
		return nil
	}
	names := make([]string, len(blockers))
	for i, blocker := range blockers {
		names[i] = fmt.Sprintf("migration %s (%s)", blocker.UID, blocker.Detail)
		if i < len(use.servers) {
			names[i] = fmt.Sprintf("server %s (%s)", blocker.Name, blocker.UID)
		}
	}
	reason := "ServersRemaining"
	if len(use.servers) == 0 {
		reason = "MigrationsOpen"
	}
	message := fmt.Sprintf("%s is in use; waiting for %s", d.subject(), text.List(names, 5))
	outcome := d.wait(reason, message, blockers...)
	if d.a.Guard.DryRun {
		d.postponed = outcome
		return nil
	}
	return outcome
}

// serverBlocker shows a name that any of the cloud's users may have chosen.
func serverBlocker(server openstack.Server, detail string) events.Blocker {
	name := text.Clip(text.Printable(cmp.Or(server.Name, server.ID)), 64)
	return events.Blocker{Ref: events.Ref{Kind: "Server", Name: name, UID: server.ID}, Detail: detail}
}
