package remote

import (
	"net/url"
	"testing"
)

func TestOnlyTLSAndLoopbackArePrivate(t *testing.T) {
	for address, want := range map[string]bool{
		"https://example.com": true, "http://127.0.0.1:8470": true, "http://[::1]": true, "http://localhost:1": true,
		"http://example.com": false, "http://localhost.example.com": false, "http://127.0.0.1.example.com": false,
		"http://127.0.0.1@example.com": false, "http://0.0.0.0": false, "ftp://localhost": false, "https://": false, "": false,
	} {
		parsed, err := url.Parse(address)
		if err != nil || Private(parsed) != want {
			t.Errorf("%q: want %t (%v)", address, want, err)
		}
	}
}
