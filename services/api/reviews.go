package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"
	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/lru"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
	"github.com/sexton-hq/sexton/internal/process/health"
)

const (
	// reviewLifetime is how long a hub's answer counts, from when it was asked for. A revocation takes that long.
	reviewLifetime = 10 * time.Second
	reviewTimeout  = 10 * time.Second
	// failurePause is how long a failure answers for the hub or the provider, before it is asked again.
	failurePause = time.Second
	// maxRemembered bounds each cache of tokens or people.
	maxRemembered = 4096
	// newTokensPerSecond bounds the reviews of tokens that have not been accepted before.
	newTokensPerSecond = 10
	// reviewsAtOnce bounds the tokens under review, new ones and known ones each, and the questions about one user.
	reviewsAtOnce = 4
)

// hubsResource exists only in RBAC rules. Its verbs stand for the roles.
var (
	hubsResource = hub.Resource{Group: "sexton.dev", Plural: "hubs"}
	roleVerbs    = []string{viewer: "view", maintainer: "maintain", admin: "admin"}
)

var errManyNewTokens = apiv1.Errorf(http.StatusTooManyRequests, "too many unknown tokens are being tried; try again")

// reviews remembers what the hub has said of tokens. Those that gave a role have a cache and
// turns of their own, so a flood of bad ones neither pushes them out nor keeps them waiting.
type reviews struct {
	known, unknown reviewLane
	newTokens      *rate.Limiter
	asking         singleflight.Group
	log            health.Board
}

type reviewLane struct {
	verdicts *lru.Cache
	turns    *semaphore.Weighted
}

func newReviews() *reviews {
	lane := func() reviewLane { return reviewLane{lru.New(maxRemembered), semaphore.NewWeighted(reviewsAtOnce)} }
	return &reviews{known: lane(), unknown: lane(), newTokens: rate.NewLimiter(newTokensPerSecond, 2*newTokensPerSecond)}
}

// verdict is the outcome of one token's review.
type verdict struct {
	user   string
	grants grants
	err    error
	// basis is a hash of the settings and the hubs for which it was reached.
	basis tokenKey
	until time.Time
}

// recall returns the verdict on a token, if one still counts.
func (r *reviews) recall(key, basis tokenKey) (verdict, bool) {
	for _, lane := range []reviewLane{r.known, r.unknown} {
		if stored, found := lane.verdicts.Get(key); found {
			v := stored.(verdict)
			return v, v.basis == basis && time.Now().Before(v.until)
		}
	}
	return verdict{}, false
}

// identifyOnHub names the holder of a token that is not a static one.
func (a *api) identifyOnHub(ctx context.Context, token string) (caller, error) {
	auth := a.auth()
	if auth.Kubernetes == nil || token == "" {
		return caller{}, errUnknownCaller
	}
	key, basis := keyOf(token), keyOf(fmt.Sprintf("%q %q", *auth.Kubernetes, auth.state.HubNames()))
	v, counts := a.reviews.recall(key, basis)
	if !counts {
		// The review outlasts this request, since others may be waiting for it.
		review := func() (any, error) { return a.review(context.WithoutCancel(ctx), auth, token, basis), nil }
		select {
		case result := <-a.reviews.asking.DoChan(string(key[:])+string(basis[:]), review):
			v = result.Val.(verdict)
		case <-ctx.Done():
			return caller{}, ctx.Err()
		}
	}
	if v.err != nil {
		return caller{}, v.err
	}
	who := a.person("kubernetes:"+v.user, v.grants)
	if len(v.grants) == 0 {
		return caller{}, apiv1.Errorf(http.StatusForbidden,
			"%s has no role on any hub; that takes a ClusterRoleBinding to the verb view, maintain or admin on %s", who, hubsResource)
	}
	return who, nil
}

// review waits for its turn, asks the hub, and remembers the verdict.
func (a *api) review(ctx context.Context, auth *authInForce, token string, basis tokenKey) verdict {
	ctx, cancel := context.WithTimeout(ctx, reviewTimeout)
	defer cancel()
	key, lane := keyOf(token), a.reviews.known
	if _, known := lane.verdicts.Get(key); !known {
		lane = a.reviews.unknown
		if !a.reviews.newTokens.Allow() {
			return verdict{err: errManyNewTokens}
		}
		if a.tokens.resembles(token) {
			return verdict{err: errUnknownCaller}
		}
	}
	v := verdict{basis: basis, until: time.Now().Add(reviewLifetime)}
	err := lane.turns.Acquire(ctx, 1)
	if err == nil {
		v.user, v.grants, err = a.askHub(ctx, auth, token)
		lane.turns.Release(1)
	}
	a.reviews.log.Set("checking tokens on hub "+auth.Kubernetes.Hub, err)
	from, to := a.reviews.known, a.reviews.unknown
	switch {
	case err != nil:
		v = verdict{basis: basis, until: time.Now().Add(failurePause), err: unreviewed(err)}
		lane.verdicts.Add(key, v)
		return v
	case v.user == "":
		v.err = errUnknownCaller
	case len(v.grants) > 0:
		from, to = to, from
	}
	to.verdicts.Add(key, v)
	from.verdicts.Remove(key)
	return v
}

// unreviewed is what someone is told whose token could not be checked. They may be anyone, so it quotes nothing.
func unreviewed(cause error) error {
	why := "the hub gave no answer, and the server's log names the cause"
	if apierrors.IsForbidden(cause) {
		why = `the hub does not let Sexton ask; apply the roles that "sexton rbac" prints`
	} else if errors.Is(cause, inventory.ErrOtherCluster) {
		why = "the hub's kubeconfig points at another cluster"
	}
	return apiv1.Errorf(http.StatusServiceUnavailable, "the token cannot be checked, so only static tokens work: %s", why)
}

// askHub returns the token's user, or "" if the hub does not accept it.
func (a *api) askHub(ctx context.Context, auth *authInForce, token string) (string, grants, error) {
	h, err := a.Manager.Clients.Get(auth.Kubernetes.Hub)
	if err != nil {
		return "", nil, err
	}
	// Another cluster must neither see the token nor say who is an admin.
	if err := a.Inventory.Verify(ctx, h); err != nil {
		return "", nil, err
	}
	user, err := h.ReviewToken(ctx, token, auth.Kubernetes.Audiences)
	if err != nil || user == nil {
		return "", nil, err
	}
	found, err := grantsOnHubs(ctx, h, user, auth.state.HubNames())
	return user.Username, found, err
}

// grantsOnHubs asks for the user's role on all hubs, and then for a higher one on each.
func grantsOnHubs(ctx context.Context, h *hub.Hub, user *authenticationv1.UserInfo, hubs []string) (grants, error) {
	highest := func(ctx context.Context, lowest role, name string) (grants, error) {
		for asked := admin; asked >= lowest; asked-- {
			allowed, err := h.ReviewAccess(ctx, user, roleVerbs[asked], hubsResource, name)
			if err != nil {
				return nil, err
			}
			if allowed && name == "" {
				return grants{{role: asked}}, nil
			}
			if allowed {
				return grants{{role: asked, hubs: []string{name}}}, nil
			}
		}
		return nil, nil
	}
	found, err := highest(ctx, viewer, "")
	if err != nil {
		return nil, err
	}
	lowest := viewer
	if len(found) > 0 {
		lowest = found.highest() + 1
	}
	byHub := make([]grants, len(hubs))
	asking, ctx := errgroup.WithContext(ctx)
	asking.SetLimit(reviewsAtOnce)
	for i, name := range hubs {
		asking.Go(func() (err error) {
			byHub[i], err = highest(ctx, lowest, name)
			return err
		})
	}
	if err := asking.Wait(); err != nil {
		return nil, err
	}
	for _, more := range byHub {
		found = append(found, more...)
	}
	return found, nil
}
