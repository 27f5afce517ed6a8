package lab

import (
	"context"
	"net/url"
	"path/filepath"
	"slices"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/process/datadir"
)

// API returns a client with the admin token.
func (s *Sexton) API() *apiv1.Client {
	s.t.Helper()
	token, err := datadir.ReadLine(filepath.Join(s.DataDir, datadir.TokenFile))
	Check(s.t, err)
	return &apiv1.Client{Server: s.URL, Token: token}
}

func (s *Sexton) values(query string) url.Values {
	s.t.Helper()
	values, err := url.ParseQuery(query)
	Check(s.t, err)
	return values
}

// Tasks returns the tasks that pass a query such as "state=held".
func (s *Sexton) Tasks(query string) []*apiv1.Task {
	s.t.Helper()
	list, err := apiv1.Get[apiv1.TaskList](context.Background(), s.API(), "/v1/tasks", s.values(query))
	Check(s.t, err)
	return list.Items
}

// WaitTask waits until a task of the owner is in this state, and returns it whole.
// An empty reason is any.
func (s *Sexton) WaitTask(owner Object, state apiv1.State, reason string) *apiv1.Task {
	s.t.Helper()
	return s.WaitTaskThat(owner, "is "+string(state)+" "+reason, func(t *apiv1.Task) bool {
		return t.State == state && (reason == "" || t.Reason == reason)
	})
}

// WaitTaskThat waits until a task of the owner passes, and returns it whole.
func (s *Sexton) WaitTaskThat(owner Object, what string, passes func(*apiv1.Task) bool) (found *apiv1.Task) {
	s.t.Helper()
	Eventually(s.t, "a task of "+owner.String()+" that "+what, func() bool {
		return slices.ContainsFunc(s.Tasks("name="+owner.Name), func(brief *apiv1.Task) bool {
			if brief.Owner.UID != owner.UID {
				return false
			}
			var err error
			found, err = apiv1.Get[*apiv1.Task](context.Background(), s.API(), "/v1/tasks/"+brief.ID, nil)
			return err == nil && passes(found)
		})
	})
	return found
}

// Events returns the events that pass a query such as "type=task.done&name=a".
func (s *Sexton) Events(query string) []events.Event {
	s.t.Helper()
	found, err := s.readEvents(query)
	Check(s.t, err)
	return found
}

func (s *Sexton) readEvents(query string) (found []events.Event, err error) {
	err = apiv1.GetEach(context.Background(), s.API(), "/v1/events", s.values(query), func(event events.Event) error {
		found = append(found, event)
		return nil
	})
	return found, err
}

// WaitEvent waits for an event of this type about the owner, and returns the first.
func (s *Sexton) WaitEvent(owner Object, kind events.Type) (found events.Event) {
	s.t.Helper()
	Eventually(s.t, kind.Short()+" for "+owner.String(), func() bool {
		logged, err := s.readEvents("name=" + owner.Name + "&type=" + kind.Short())
		if err != nil { // A busy NATS cluster can cut a read short, and the api then says so.
			s.t.Logf("reading the log: %v", err)
			return false
		}
		return slices.ContainsFunc(logged, func(event events.Event) bool {
			found = event
			return event.Data.Object.UID == owner.UID
		})
	})
	return found
}

// Receipts returns the receipts of the owner's tasks, in the log's order.
func (s *Sexton) Receipts(owner Object) (receipts []events.Receipt) {
	s.t.Helper()
	for _, event := range s.Events("type=task.receipts&name=" + owner.Name) {
		if event.Data.Object.UID == owner.UID && event.Data.Task.ID != "" {
			receipts = append(receipts, event.Data.Receipts...)
		}
	}
	return receipts
}

// WaitInventory waits until the watcher has recorded the objects of a kind that
// exist so far. It sends a last object after them, and waits for that one's end.
func (s *Sexton) WaitInventory(h *Hub, kind Kind) {
	s.t.Helper()
	name := Name("marker")
	if kind.Namespaced {
		name = "default/" + name
	}
	marker := h.Create(kind, name)
	marker.Remove()
	s.WaitEvent(marker, events.ObjectDeleted)
}
