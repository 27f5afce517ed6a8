package api

import (
	"bytes"
	"cmp"
	"context"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/task"
)

const (
	maxSearch = 1024
	// shortNameWait is how long a search waits for the hubs to say what a short name stands for.
	shortNameWait = 500 * time.Millisecond
)

const findHelp = "Words that are all in an object's \"Kind namespace/name\", a type/name, or the start of a task's ID"

var (
	idStart   = regexp.MustCompile(`^[a-z2-7]+$`)
	shortName = regexp.MustCompile(`^[a-z0-9]{1,10}$`)
	// typeVersion is the version in kubectl's "deployments.v1.apps".
	typeVersion = regexp.MustCompile(`^v\d+((alpha|beta)\d+)?\.`)
	// literal matches what JSON writes as it is.
	literal = regexp.MustCompile(`[a-z0-9.:_-]+`)
)

// search is the one way in which tasks and events are found. An object matches if it has every
// word, in any case. The zero value has no words, and matches everything.
type search struct {
	words []searchWord
	// id is the whole text, if that could be the start of a task's ID.
	id string
}

type searchWord struct {
	text string
	// The word may also be kind[.group][/name]. resource is set if kind is a short name.
	kind, group, name, resource string
	// needle is in the JSON of every event that has the word.
	needle []byte
}

func parseSearch(typed string) (s search) {
	for _, text := range strings.Fields(strings.ToLower(typed)) {
		w := searchWord{text: text}
		w.kind, w.name, _ = strings.Cut(text, "/")
		w.kind, w.group, _ = strings.Cut(w.kind, ".")
		w.group = typeVersion.ReplaceAllString(w.group, "")
		if strings.Contains(text, "/") {
			w.needle = literal.Find([]byte(text[strings.LastIndexByte(text, '/'):]))
		} else {
			w.needle = literal.Find([]byte(w.kind))
		}
		s.words = append(s.words, w)
	}
	if len(s.words) == 1 && len(s.words[0].text) >= minPrefix && idStart.MatchString(s.words[0].text) {
		s.id = s.words[0].text
	}
	return s
}

// searchFor reads the parameter find. Only the hubs know short names, so those of a hub that is away may be missed.
func (a *api) searchFor(r *request, hubs []string) (search, error) {
	if len(r.param("find")) > maxSearch {
		return search{}, apiv1.Errorf(http.StatusBadRequest, "a search may have at most %d bytes", maxSearch)
	}
	s := parseSearch(r.param("find"))
	ctx, cancel := context.WithTimeout(r.Context(), shortNameWait)
	defer cancel()
	for i, w := range s.words {
		if w.name != "" && shortName.MatchString(w.kind) {
			s.words[i].resource = a.resourceCalled(ctx, hubs, w.kind)
		}
	}
	return s, nil
}

// resourceCalled returns the type that a word names, among those that the rules watch or change on these hubs.
func (a *api) resourceCalled(ctx context.Context, hubs []string, word string) string {
	for _, name := range hubs {
		client, err := a.Manager.Clients.Get(name)
		if err != nil || ctx.Err() != nil {
			continue
		}
		resources := a.state().Rules.On(name).Resources()
		for _, r := range a.state().Rules.Where(func(r *rule.Rule) bool { return r.Reaches(name) }) {
			for _, use := range r.Action.Uses {
				if use.Resource.Plural != "*" && (use.Hub == name || use.Hub == "" && r.AppliesTo(name)) {
					resources = append(resources, use.Resource)
				}
			}
		}
		if found, err := client.Lookup(ctx, word, resources); err == nil {
			return found.String()
		}
	}
	return ""
}

func (s search) isEmpty() bool { return len(s.words) == 0 }

func (s search) matchesObject(ref events.Ref) bool {
	if s.isEmpty() {
		return true
	}
	name := strings.ToLower(ref.Name)
	if ref.Namespace != "" {
		name = strings.ToLower(ref.Namespace) + "/" + name
	}
	kind := strings.ToLower(cmp.Or(ref.Kind, ref.Resource))
	plural, group, _ := strings.Cut(ref.Resource, ".")
	for _, w := range s.words {
		isType := (w.kind == kind || w.kind == plural && plural != "" || w.resource == ref.Resource && w.resource != "") &&
			strings.HasPrefix(group, w.group)
		isPart := strings.Contains(name, w.text) || strings.Contains(kind, w.text)
		if !isPart && (!isType || !strings.Contains(name, w.name)) {
			return false
		}
	}
	return true
}

func (s search) matchesID(id string) bool { return s.id != "" && strings.HasPrefix(id, s.id) }

func (s search) matchesTask(t *apiv1.Task) bool {
	return s.matchesID(t.ID) || s.matchesObject(t.Owner.Ref)
}

// matchesSubject reports whether an event's owner matches, or one of its tasks.
func (s search) matchesSubject(data events.Data) bool {
	return s.isEmpty() || data.Object != nil && s.matchesObject(data.Object.Ref) ||
		s.id != "" && slices.ContainsFunc(tasksOf(data), s.matchesID)
}

// receipts returns those of an event's receipts whose target matches.
func (s search) receipts(data events.Data) (matching []events.Receipt) {
	for _, receipt := range data.Receipts {
		if s.matchesObject(receipt.Target) {
			matching = append(matching, receipt)
		}
	}
	return matching
}

// matchesEvent must be given what the caller may see of an event, or a match would give the rest away.
func (s search) matchesEvent(data events.Data) bool {
	return s.matchesSubject(data) || len(s.receipts(data)) > 0
}

// skim reports whether an event could match, many times faster than it can be decoded.
func (s search) skim(encoded []byte) bool {
	// An event does not spell out the IDs of the tasks that it starts.
	if s.isEmpty() || s.id != "" && bytes.Contains(encoded, []byte(`"rules"`)) {
		return true
	}
	encoded = bytes.ToLower(encoded)
	return !slices.ContainsFunc(s.words, func(w searchWord) bool { return !bytes.Contains(encoded, w.needle) })
}

// tasksOf returns the IDs of the tasks that an event is about, or starts.
func tasksOf(data events.Data) (ids []string) {
	switch {
	case data.Task != nil && data.Task.ID != "":
		return []string{data.Task.ID}
	case len(data.Rules) > 0 && data.Object != nil:
		for _, started := range data.Rules {
			ids = append(ids, task.ID(data.Hub, started, data.Object.UID))
		}
	case data.Request != nil:
		return []string{data.Request.ID}
	}
	return ids
}
