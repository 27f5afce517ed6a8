// This program stands for a reader of the log that was written against the first release. It prints
// the subject, the filter and the encoding of an event for each type in its arguments.
package main

import (
	"encoding/json"
	"log"
	"os"
	"time"

	"github.com/sexton-hq/sexton/events"
)

type sample struct {
	Subject       string       `json:"subject"`
	WithoutObject string       `json:"withoutObject"`
	Filter        string       `json:"filter"`
	Event         events.Event `json:"event"`
}

func main() {
	// The names have every kind of character that a subject has to encode.
	const hub = "eu.west-1"
	owner := events.Ref{Resource: "tenants.example.com", Kind: "Tenant", Name: "a:B_c *>=é", UID: "uid"}
	samples := map[string]sample{}
	for _, name := range os.Args[1:] {
		kind := events.Type(name)
		event := events.New(kind, events.Data{Hub: hub, Object: &events.Object{Ref: owner}}, "one", "fact")
		event.Time = time.Unix(0, 0).UTC()
		samples[name] = sample{
			Subject:       event.Subject(),
			WithoutObject: events.New(kind, events.Data{}).Subject(),
			Filter:        events.Filter{Hub: hub, Topic: kind.Topic(), Type: kind, Name: owner.Name}.Subject(),
			Event:         event,
		}
	}
	if err := json.NewEncoder(os.Stdout).Encode(samples); err != nil {
		log.Fatal(err)
	}
}
