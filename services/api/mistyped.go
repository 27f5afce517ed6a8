package api

import (
	"regexp"
	"slices"
)

// A wrong token is passed on to the hub, and perhaps from there to the hub's own authenticator.
// One that is nearly a static token would give that token away, so it is refused here.

// maxTypedLength bounds the work for one token. Nobody types a longer one.
const maxTypedLength = 256

// nearKeys returns the hashes of a token, and of the token without each one of its characters. Two tokens
// share one of them if they differ by a missing, added or wrong character, or by two swapped ones.
func nearKeys(token string) []tokenKey {
	keys := []tokenKey{keyOf(token)}
	for i := 0; i < len(token) && len(token) <= maxTypedLength; i++ {
		keys = append(keys, keyOf(token[:i]+token[i+1:]))
	}
	return keys
}

// generated matches the admin token and what "openssl rand -hex 32" prints, give or take two characters.
// That covers tokens of which only the hash is known, revoked ones, and those of another Sexton.
var generated = regexp.MustCompile(`^(?:[0-9a-f]*.?[0-9a-f]*.?[0-9a-f]*|[A-Z2-7]*.?[A-Z2-7]*.?[A-Z2-7]*)$`)

// resembles reports whether a token that is not a static one was probably meant to be.
func (t *tokens) resembles(token string) bool {
	if len(token) >= 50 && len(token) <= 66 && generated.MatchString(token) {
		return true
	}
	near := map[tokenKey]bool{}
	for _, key := range nearKeys(token) {
		near[key] = true
	}
	return slices.ContainsFunc(*t.callers.Load(), func(who caller) bool {
		return near[who.key] || slices.ContainsFunc(who.near, func(key tokenKey) bool { return near[key] })
	})
}
