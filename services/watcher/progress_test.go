package watcher

import (
	"strconv"
	"testing"
	"time"
)

func at(second int) time.Time { return time.Unix(int64(1000+second), 0) }

func probed(versions ...string) *progress {
	p := &progress{passed: at(0)}
	for i, version := range versions {
		p.add(probe{version, at(15 * (i + 1)), at(15*(i+1) + 1)})
	}
	return p
}

func TestAChangeLiesBetweenTheProbesAroundItsVersion(t *testing.T) {
	for _, c := range []struct {
		version       string
		after, before time.Time
	}{
		{"9", at(0), at(16)},
		{"10", at(0), at(16)},
		{"11", at(15), at(31)},
		{"100", at(15), at(31)},
		{"101", at(45), at(61)},
		{"201", at(60), time.Time{}},
	} {
		after, before := probed("10", "100", "100", "200").place(c.version)
		if !after.Equal(c.after) || !before.Equal(c.before) {
			t.Errorf("version %s lies from %v to %v, want %v to %v", c.version, after, before, c.after, c.before)
		}
	}
}

func TestTheCheckpointWaitsForTheWatch(t *testing.T) {
	p := probed("10", "20", "30")
	for _, step := range []struct {
		reached string
		want    time.Time
	}{{"9", at(0)}, {"20", at(30)}, {"opaque", at(30)}, {"31", at(45)}} {
		p.reach(step.reached)
		if !p.checkpoint().Equal(step.want) {
			t.Errorf("at version %s the checkpoint is %v, want %v", step.reached, p.checkpoint(), step.want)
		}
	}
}

func TestAQuietServerMovesTheCheckpointButDatesNoChangeThatHasAVersion(t *testing.T) {
	p := probed("10")
	p.quiet = at(500)
	numbered, _ := p.place("5")
	opaque, _ := p.place("a1")
	if !p.checkpoint().Equal(at(500)) || !numbered.Equal(at(0)) || !opaque.Equal(at(500)) {
		t.Errorf("the checkpoint is %v, and the changes came after %v and %v", p.checkpoint(), numbered, opaque)
	}
}

func TestProbesAreBoundedAndEndWithAList(t *testing.T) {
	p := &progress{}
	for i := range 2 * maxProbes {
		p.add(probe{strconv.Itoa(i + 100), at(i), at(i)})
	}
	if len(p.probes) != maxProbes {
		t.Errorf("%d probes are kept", len(p.probes))
	}
	p.listed(at(900))
	if after, before := p.place("7"); !after.Equal(at(900)) || !before.IsZero() {
		t.Errorf("a change on a restored etcd lies from %v to %v", after, before)
	}
}
