package api

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"slices"
	"strings"

	"github.com/sexton-hq/sexton/internal/datadir"
	"github.com/sexton-hq/sexton/internal/service"
)

// role is what a token may do. Each role includes those before it.
type role int

const (
	viewer role = iota
	admin
)

// caller is the holder of a token.
type caller struct {
	name string
	role role
	// hubs limits the caller. Empty is every hub.
	hubs []string
}

func (c caller) sees(hub string) bool { return len(c.hubs) == 0 || slices.Contains(c.hubs, hub) }

type tokens struct {
	admin [sha256.Size]byte
}

func newTokens(flags service.Flags) (*tokens, error) {
	token, err := datadir.AdminToken(flags.DataDir)
	return &tokens{admin: sha256.Sum256([]byte(token))}, err
}

// identify compares hashes, so the time it takes says nothing about the token.
func (t *tokens) identify(r *http.Request) (caller, bool) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	offered := sha256.Sum256([]byte(strings.TrimSpace(token)))
	valid := subtle.ConstantTimeCompare(offered[:], t.admin[:]) == 1 && strings.EqualFold(scheme, "Bearer")
	return caller{name: "admin", role: admin}, valid
}
