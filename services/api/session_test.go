package api

import (
	"encoding/base64"
	"encoding/json"
	"testing"
	"time"
)

func TestASessionEndsAndNeedsItsToken(t *testing.T) {
	const token = "admin-0123456789"
	now := time.Now()
	cookie, err := session{Token: token, Cookie: "ours", Expires: now.Add(time.Hour)}.seal()
	if err != nil {
		t.Fatal(err)
	}
	box, err := sessionCipher(keyOf(token))
	if err != nil {
		t.Fatal(err)
	}
	tokenless, err := json.Marshal(session{Expires: now.Add(time.Hour)})
	if err != nil {
		t.Fatal(err)
	}
	if !validSession(cookie, "ours", keyOf(token), now) {
		t.Error("a fresh session is refused")
	}
	for what, valid := range map[string]bool{
		"that has expired":         validSession(cookie, "ours", keyOf(token), now.Add(time.Hour)),
		"of another token":         validSession(cookie, "ours", keyOf(token+"x"), now),
		"of another Sexton":        validSession(cookie, "theirs", keyOf(token), now),
		"that was cut short":       validSession(cookie[:8], "ours", keyOf(token), now),
		"made from the hash alone": validSession(base64.RawURLEncoding.EncodeToString(box.Seal(nil, nil, tokenless, nil)), "ours", keyOf(token), now),
	} {
		if valid {
			t.Errorf("a session %s is accepted", what)
		}
	}
}
