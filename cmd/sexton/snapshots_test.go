package main

import (
	"strings"
	"testing"

	"filippo.io/age"
)

func TestTheSettingsOfSnapshots(t *testing.T) {
	key, _ := age.GenerateX25519Identity()
	quantum, _ := age.GenerateHybridIdentity()
	public, outside := key.Recipient().String(), "bus: {url: nats://127.0.0.1:4222}\n"
	for written, want := range map[string]string{
		"":                                     "on",
		"snapshots: none":                      "off",
		outside:                                "off",
		outside + "snapshots: {retention: 1d}": "off",
		outside + "snapshots: {recipients: [" + public + "]}":             "on",
		"snapshots: {recipients: [' " + public + " ']}":                   "on",
		"snapshots: {recipients: [" + quantum.Recipient().String() + "]}": "on",
		"snapshots: false":                                "write none, or keys like",
		"snapshots: {retention: 0s}":                      "snapshots.retention: must be at least 1s",
		"snapshots: {maxSize: 1Mi}":                       "snapshots.maxSize: must be at least 16Mi",
		"snapshots: {recipients: [" + public[:30] + "]}":  "is not an age public key",
		"snapshots: {recipients: [" + key.String() + "]}": "is a private key",
		"snapshots: {recipients: [" + public + ", " + quantum.Recipient().String() + "]}": "incompatible recipients",
	} {
		got := "off"
		c, err := parse(clean + written + "\n")
		if err != nil {
			got = err.Error()
		} else if c.Bus.Snapshots.MaxBytes > 0 {
			got = "on"
		}
		if !strings.Contains(got, want) || (err == nil) != (got == want) || strings.Contains(got, key.String()) {
			t.Errorf("%.80s: got %q, want %q", written, got, want)
		}
	}
}
