package brake

import (
	"context"
	"slices"
	"time"
)

// peer is what a new hub needs to know of another.
type peer struct {
	cluster string
	pauses  map[string]Stop
}

// Inherit gives a hub the pauses that it has missed, because it was not configured when they were
// set: those of every hub, and those of another name for its cluster. A hub whose brakes have
// changed since has had the pause, and may have been resumed by itself.
//
// A pause of every hub is kept with each and not once for all, because a part's permissions may
// be limited to its hubs' keys, and because that way it has a copy on the hubs.
func (b *Brakes) Inherit(ctx context.Context, hub string) error {
	missed, err := b.missedBy(ctx, hub)
	if err != nil || len(missed) == 0 {
		return err
	}
	_, err = b.change(ctx, hub, func(r *record) (bool, error) {
		r.inherit(missed)
		return false, nil
	})
	return err
}

// peerPause is a pause of another hub, with the stop that it is part of.
type peerPause struct {
	Pause
	rule string
	stop Stop
}

// missedBy returns the pauses of other hubs that are meant for this one too.
func (b *Brakes) missedBy(ctx context.Context, hub string) (missed []peerPause, _ error) {
	peers, err := b.peers.Since(time.Now(), func() (map[string]peer, error) { return b.readPeers(ctx) })
	for name, other := range peers {
		twin := name != hub && other.cluster != "" && other.cluster == peers[hub].cluster
		for rule, stop := range other.pauses {
			for _, pause := range stop.pauses() {
				if pause.EveryHub || twin {
					missed = append(missed, peerPause{Pause: pause, rule: rule, stop: stop})
				}
			}
		}
	}
	return missed, err
}

// inherit takes in the pauses that are newer than the record.
func (r *record) inherit(missed []peerPause) {
	for _, p := range missed {
		if !p.Since.After(r.ChangedAt) {
			continue
		}
		stop, found := r.Pauses[p.rule]
		if !found { // The rule may be gone, and then only this tells which one takes its place.
			stop.Resources, stop.Beside, stop.Adopted = p.stop.Resources, p.stop.Beside, p.stop.Adopted
		}
		r.Pauses[p.rule] = stop.with(p.Pause)
	}
}

// catchUp takes in the hub's copy and the pauses that it has missed, and reports whether to store the record.
func (r *record) catchUp(copied *hubCopy, missed []peerPause, self string) (store bool) {
	if !r.Restored {
		// The copy on a hub that is new to this bus is another's. However recent it is, it has lifted no pause that was set here.
		r.inherit(slices.DeleteFunc(slices.Clone(missed), func(p peerPause) bool { return p.stop.Adopted }))
	}
	store = copied.restore(r, self) || !r.Restored
	r.Restored = true
	r.inherit(missed)
	return store
}

func (b *Brakes) readPeers(ctx context.Context) (map[string]peer, error) {
	clusters, err := b.readClusters(ctx)
	if err != nil {
		return nil, err
	}
	peers := map[string]peer{}
	for name, cluster := range clusters {
		state, err := b.Read(ctx, name)
		if err != nil {
			return nil, err
		}
		peers[name] = peer{cluster: cluster, pauses: state.Pauses}
	}
	return peers, nil
}

// readClusters returns the cluster of each recent hub, or "" for one that has not been reached.
func (b *Brakes) readClusters(ctx context.Context) (map[string]string, error) {
	clusters := map[string]string{}
	for _, name := range b.manager.RecentHubs() {
		cluster, err := b.inventory.Cluster(ctx, name)
		if err != nil {
			return nil, err
		}
		clusters[name] = cluster
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.clusters = clusters
	return clusters, nil
}

// Twins returns, for each served hub, the other served names of its cluster.
func (b *Brakes) Twins(ctx context.Context) (map[string][]string, error) {
	clusters, err := b.readClusters(ctx)
	served, twins := b.manager.Current().Served, map[string][]string{}
	removed := func(name string) bool { return !slices.Contains(served, name) }
	for _, name := range served {
		twins[name] = slices.DeleteFunc(twinsIn(clusters, name), removed)
	}
	return twins, err
}

// KnownTwins is Twins for one hub as of the latest read, with any name that was just removed.
func (b *Brakes) KnownTwins(hub string) []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return twinsIn(b.clusters, hub)
}

func twinsIn(clusters map[string]string, hub string) (twins []string) {
	for name, cluster := range clusters {
		if name != hub && cluster != "" && cluster == clusters[hub] {
			twins = append(twins, name)
		}
	}
	slices.Sort(twins)
	return twins
}
