package api

import (
	"context"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/manager"
	"github.com/sexton-hq/sexton/internal/process"
	"github.com/sexton-hq/sexton/internal/process/datadir"
	"github.com/sexton-hq/sexton/internal/process/health"
	"github.com/sexton-hq/sexton/internal/text"
)

const minTokenLength = 16

// errTokensStale is what any viewer is told. The mistake itself may quote the file.
var errTokensStale = errors.New("it cannot be loaded, so a revoked token may still work; the log names the mistake")

// tokens knows the data folder's admin token, and those of the tokens file.
type tokens struct {
	flags   process.Flags
	manager *manager.Manager
	local   []caller
	callers atomic.Pointer[[]caller]
}

func newTokens(ctx context.Context, shared process.Shared) (*tokens, error) {
	flags := shared.Flags
	if flags.RateLimit < 1 {
		return nil, errors.New("--rate-limit must be at least 1")
	}
	t := &tokens{flags: flags, manager: shared.Manager}
	token, err := datadir.AdminToken(flags.DataDir)
	if err == nil {
		t.local = []caller{{name: "admin", grants: grants{{role: admin}}, key: keyOf(token), usage: newUsage(flags.RateLimit)}}
		err = datadir.Advertise(flags.DataDir, shared.URL)
	}
	t.callers.Store(&t.local)
	if flags.TokensFile == "" {
		return t, err
	}
	if err != nil {
		slog.Info("commands on this machine need --server and a token from the tokens file", "cause", err)
	}
	content, err := yamlfile.Read(flags.TokensFile)
	if err == nil {
		err = t.load(content)
	}
	if err != nil {
		return nil, fmt.Errorf("--tokens-file: %w", err)
	}
	stale := prometheus.NewGauge(prometheus.GaugeOpts{
		Name: "sexton_tokens_stale",
		Help: "1 while the tokens file cannot be loaded, so that its last good version applies.",
	})
	shared.Metrics.MustRegister(stale)
	var log health.Board
	go yamlfile.Follow(ctx, flags.TokensFile, nil, t.load, func(err error) {
		log.Set("reloading the tokens", err)
		if err != nil {
			stale.Set(1)
			err = errTokensStale
		} else {
			stale.Set(0)
		}
		shared.Health.Note("tokens file", err)
	})
	return t, nil
}

// lookup compares with every token, so the time it takes says nothing about any.
func (t *tokens) lookup(key tokenKey) (who caller, known bool) {
	for _, candidate := range *t.callers.Load() {
		if subtle.ConstantTimeCompare(key[:], candidate.key[:]) == 1 {
			who, known = candidate, true
		}
	}
	return who, known
}

// load replaces the file's tokens, and ends the streams of those that went or changed.
func (t *tokens) load(content []byte) error {
	file, err := parseTokens(t.flags.TokensFile, content)
	if err != nil {
		return err
	}
	slog.Info("loaded the tokens", "file", t.flags.TokensFile)
	callers := slices.Clone(t.local)
	for _, entry := range file.Tokens {
		t.warnOfUnknownHubs(entry)
		who := caller{
			name: entry.Name, grants: grants{{role: *entry.Role, hubs: entry.Hubs}}, states: entry.States,
			key: entry.key(), usage: newUsage(t.flags.RateLimit),
		}
		if entry.Token != "" {
			who.near = nearKeys(strings.TrimSpace(entry.Token))
		}
		if old, known := t.lookup(who.key); known && old.grants.equal(who.grants) {
			who.usage = old.usage
		}
		callers = append(callers, who)
	}
	previous := t.callers.Swap(&callers)
	for _, old := range *previous {
		if !slices.ContainsFunc(callers, func(who caller) bool { return who.usage == old.usage }) {
			old.revoke()
		}
	}
	return nil
}

// warnOfUnknownHubs does not refuse the file: hubs come and go, and that must never keep
// a token from being revoked, or the process from starting.
func (t *tokens) warnOfUnknownHubs(entry tokenEntry) {
	known := t.manager.Current().HubNames()
	for _, name := range entry.Hubs {
		if !slices.Contains(known, name) {
			slog.Warn("a token names a hub that is not configured",
				"name", entry.Name, "hub", name, "hint", text.Suggest(name, known))
		}
	}
}

type tokensFile struct {
	Tokens []tokenEntry `yaml:"tokens"`
}

type tokenEntry struct {
	Name   string   `yaml:"name"`
	Role   *role    `yaml:"role"`
	Token  string   `yaml:"token"`
	SHA256 string   `yaml:"sha256"`
	Hubs   []string `yaml:"hubs"`
	States []string `yaml:"states"`
}

var (
	tokenName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._@-]{0,62}$`)
	hexHash   = regexp.MustCompile(`^[0-9a-fA-F]{64}$`)
)

func (e tokenEntry) key() (key tokenKey) {
	if !hexHash.MatchString(e.SHA256) {
		return keyOf(e.Token)
	}
	_, _ = hex.Decode(key[:], []byte(e.SHA256)) // It matched.
	return key
}

func parseTokens(name string, content []byte) (file tokensFile, _ error) {
	top, err := yamlfile.Parse(name, content)
	if err != nil {
		return file, err
	}
	yamlfile.Decode(top, &file)
	if top.Err() == nil {
		file.check(top)
	}
	return file, top.Err()
}

func (f *tokensFile) check(top yamlfile.Place) {
	list := top.Key("tokens")
	if !list.IsSet() {
		list.Errorf("is missing; write \"tokens: []\" for none")
	}
	for i, entry := range f.Tokens {
		at := list.Index(i)
		entry.check(at)
		for _, earlier := range f.Tokens[:i] {
			if earlier.key() == entry.key() {
				at.Errorf("has the same token as an earlier entry")
			}
		}
	}
}

// check quotes no value that could be a token.
func (e tokenEntry) check(at yamlfile.Place) {
	if !tokenName.MatchString(e.Name) {
		at.Key("name").Errorf("must be 1 to 63 letters, digits and any of . _ @ -")
	}
	switch {
	case (e.Token == "") == (e.SHA256 == ""):
		at.Errorf("needs exactly one of token and sha256")
	case e.Token != "" && len(strings.TrimSpace(e.Token)) < minTokenLength:
		at.Key("token").Errorf("must be at least %d characters; \"openssl rand -hex 32\" makes one", minTokenLength)
	case e.Token == "" && !hexHash.MatchString(e.SHA256):
		at.Key("sha256").Errorf("must be 64 hex digits")
	case e.key() == keyOf(""):
		at.Key("sha256").Errorf("is the hash of nothing")
	}
	at.Key("hubs").Limit(e.Hubs, "hub", e.Hubs)
	at.Key("states").Limit(e.States, "state", e.States)
	if e.Role == nil {
		at.Key("role").Errorf("is missing; choose from %s", strings.Join(roleNames, ", "))
	} else if len(e.States) > 0 && *e.Role != maintainer {
		at.Key("states").Errorf("limits only a token with the role maintenance")
	}
}
