//go:build chaos

package chaos

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/chaos/audit"
	"github.com/sexton-hq/sexton/test/lab"
)

// The states that a request and a signal ask for. The first triggers a webhook.
const (
	drained   = "drained"
	signalled = "auto"
)

// maintain takes one new host after another into maintenance and out again, until enough says so.
func (w *world) maintain(
	ctx context.Context, f *fleet, cycle func(context.Context, *fleet, object) error, enough func() bool,
) error {
	for ; !enough(); sleep(ctx, 8*time.Second) {
		_, err := f.work(ctx, func(ctx context.Context) error {
			host, err := f.create(ctx, object{kind: hostKind, name: lab.Name("host")}, nil)
			if err == nil {
				err = cycle(ctx, f, host)
			}
			if err == nil {
				err = f.delete(ctx, host)
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("hub %s: %w", f.name, err)
		}
	}
	return nil
}

// wish notes a wish, and its end if fulfil succeeds.
func (w *world) wish(f *fleet, host object, state string, fulfil func() error) error {
	var i int
	w.notes.on(f.name, func(run *audit.Run) {
		wish := audit.Wish{Host: string(host.uid), State: state, Calls: state == drained}
		wish.From, i = time.Now(), len(run.Wishes)
		run.Wishes = append(run.Wishes, wish)
	})
	err := fulfil()
	if err == nil {
		w.notes.on(f.name, func(run *audit.Run) { run.Wishes[i].To = time.Now() })
	}
	return err
}

// byRequest is an outside system, which asks through the API.
func (w *world) byRequest(ctx context.Context, f *fleet, host object) error {
	for _, state := range []string{drained, ""} {
		if err := w.wish(f, host, state, func() error { return w.request(ctx, f, host, state) }); err != nil {
			return err
		}
	}
	return nil
}

// request waits until a request is done. Once it is accepted, it is sent again only if the whole bus is lost.
func (w *world) request(ctx context.Context, f *fleet, host object, state string) error {
	asked := apiv1.MaintenanceRequest{Hub: f.name, Resource: hostKind.String(), Name: host.name, State: &state}
	var taskURL string
	var lost func() bool
	return until(ctx, func() (err error) {
		if taskURL == "" || lost() {
			lost = w.lostSince()
			if taskURL, err = w.submit(ctx, asked); err != nil {
				return err
			}
		}
		t, err := ask[*apiv1.Task](ctx, w, taskURL, nil)
		if err == nil && t.State != apiv1.Done {
			err = errors.New(describe(t))
		}
		return err
	})
}

// submit sends a request under a key that makes a repeat the same request, and returns its task's path.
func (w *world) submit(ctx context.Context, asked apiv1.MaintenanceRequest) (string, error) {
	body, err := json.Marshal(asked)
	if err != nil {
		return "", err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.api().Server+"/v1/maintenance", bytes.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header.Set("Authorization", "Bearer "+adminToken)
	request.Header.Set("Idempotency-Key", asked.Name+"/"+*asked.State)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if said, _ := io.ReadAll(response.Body); response.StatusCode != http.StatusAccepted {
		return "", fmt.Errorf("the request for %s was refused: %s", asked.Name, said)
	}
	return response.Header.Get("Location"), nil
}

// bySignal is another operator, whose NodeMaintenance has the host's name.
func (w *world) bySignal(ctx context.Context, f *fleet, host object) error {
	signal := object{kind: lab.Medik8sMaintenance, name: host.name}
	err := w.wish(f, host, signalled, func() (err error) {
		signal, err = f.create(ctx, signal, func(u *unstructured.Unstructured) {
			u.Object["spec"] = map[string]any{"nodeName": host.name}
		})
		return errors.Join(err, f.awaitFinalizers(ctx, signal, 1), until(ctx, func() error {
			current, err := f.client(host).Get(ctx, host.name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			if state, _, _ := unstructured.NestedString(current.Object, "spec", "maintenance"); state != signalled {
				return fmt.Errorf("%s did not follow its signal", host)
			}
			return nil
		}))
	})
	if err != nil {
		return err
	}
	return w.wish(f, host, "", func() error { return errors.Join(f.delete(ctx, signal), f.awaitGone(ctx, never, signal)) })
}
