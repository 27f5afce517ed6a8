package metrics

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sexton-hq/sexton/internal/process/health"
)

const (
	// maxScrapes is how many scrapes of one upstream are held in memory at once.
	maxScrapes = 4

	timeoutHeader = "X-Prometheus-Scrape-Timeout-Seconds"
)

// The results of a scrape.
const (
	resultFiltered = "filtered"
	resultUnsure   = "unsure"
	resultFailed   = "failed"
)

type proxyStats struct {
	scrapes *prometheus.CounterVec
	gone    *prometheus.GaugeVec
}

func newProxyStats() proxyStats {
	return proxyStats{
		scrapes: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "sexton_proxy_scrapes_total",
			Help: "Scrapes through the proxy, by result: filtered, unsure or failed.",
		}, []string{"proxy", "result"}),
		gone: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "sexton_proxy_deleted_objects",
			Help: "Deleted objects that the upstream still exported in its latest scrape.",
		}, []string{"proxy"}),
	}
}

// proxy serves one upstream's metrics, less the series of deleted objects.
type proxy struct {
	// name is "NAME/HUB" if it is perHub: one of several, whose URL has the hub's name in it.
	name     string
	perHub   bool
	upstream Endpoint
	spec     *Spec
	dryRun   bool
	checker  deletionChecker
	stats    proxyStats
	slots    chan struct{}
	// problems logs each trouble once. An upstream's is no reason to be unready.
	problems health.Board
}

func newProxy(name, hubName string, spec *Spec, objects *objectCache, stats proxyStats) *proxy {
	upstream := spec.Proxy[name]
	if upstream.written != "" {
		name += "/" + hubName
	}
	for _, result := range []string{resultFiltered, resultUnsure, resultFailed} {
		stats.scrapes.WithLabelValues(name, result)
	}
	return &proxy{
		name: name, perHub: upstream.written != "", upstream: upstream.on(hubName), spec: spec, dryRun: spec.rule.DryRun,
		checker: deletionChecker{objectCache: objects, spec: spec},
		stats:   stats, slots: make(chan struct{}, maxScrapes),
	}
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	deadline := time.Now().Add(p.timeout(r.Header))
	ctx, cancel := context.WithDeadline(r.Context(), deadline)
	defer cancel()
	select {
	case p.slots <- struct{}{}:
		defer func() { <-p.slots }()
	case <-ctx.Done():
		p.fail(w, fmt.Errorf("%d earlier scrapes are still waiting for it", maxScrapes))
		return
	}
	scraped, contentType, err := p.scrape(ctx, r.Header)
	p.problems.Set("upstream of proxy "+p.name, err)
	if err != nil {
		p.fail(w, err)
		return
	}

	// A slow hub must not use up the time that is needed to answer.
	asking, cancel := context.WithTimeout(ctx, time.Until(deadline)/2)
	defer cancel()
	gone, doubt := p.checker.gone(asking, scraped.subjects())
	p.problems.Set("filter of proxy "+p.name, doubt)
	result := resultFiltered
	if doubt != nil {
		result = resultUnsure
	}
	p.stats.scrapes.WithLabelValues(p.name, result).Inc()
	p.stats.gone.WithLabelValues(p.name).Set(float64(gone.objects()))
	if p.dryRun {
		gone = nil
	}

	w.Header().Set("Content-Type", contentType)
	// A client that stops reading gives up its slot. Without the means, it keeps it.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(p.spec.Timeout.Duration))
	if err := respond(w, r, scraped, sets.KeySet(gone)); err != nil {
		panic(http.ErrAbortHandler) // Half an answer must not look like a whole one.
	}
}

// timeout ends a little before Prometheus would, so that it is told the cause.
func (p *proxy) timeout(header http.Header) time.Duration {
	seconds, err := strconv.ParseFloat(header.Get(timeoutHeader), 64)
	if err == nil && seconds > 0 && seconds <= p.spec.Timeout.Seconds() {
		return time.Duration(0.9 * seconds * float64(time.Second))
	}
	return p.spec.Timeout.Duration
}

// scrape passes on the client's choice of formats, and nothing else of its request.
func (p *proxy) scrape(ctx context.Context, asked http.Header) (_ exposition, contentType string, _ error) {
	header := http.Header{"Accept": asked["Accept"], timeoutHeader: asked[timeoutHeader]}
	response, err := p.upstream.request(ctx, http.MethodGet, "", header)
	if err != nil {
		return nil, "", err
	}
	defer response.Body.Close()
	contentType = cmp.Or(response.Header.Get("Content-Type"), string(expfmt.NewFormat(expfmt.TypeTextPlain)))
	var scraped exposition
	body, err := io.ReadAll(&bounded{Reader: response.Body, limit: p.spec.MaxSize})
	if err == nil {
		scraped, err = p.spec.parse(contentType, body)
	}
	if err != nil {
		return nil, "", fmt.Errorf("reading the answer of %s: %w", p.upstream, err)
	}
	return scraped, contentType, nil
}

func (p *proxy) fail(w http.ResponseWriter, err error) {
	p.stats.scrapes.WithLabelValues(p.name, resultFailed).Inc()
	http.Error(w, fmt.Sprintf("upstream %s: %v", p.name, err), http.StatusBadGateway)
}

func respond(w http.ResponseWriter, r *http.Request, scraped exposition, without sets.Set[subject]) error {
	w.Header().Set("Vary", "Accept, Accept-Encoding")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if !acceptsGzip(r.Header) {
		buffered := bufio.NewWriterSize(w, 64<<10)
		return cmp.Or(scraped.write(buffered, without), buffered.Flush())
	}
	w.Header().Set("Content-Encoding", "gzip")
	zipped, err := gzip.NewWriterLevel(w, gzip.BestSpeed)
	if err != nil {
		return err
	}
	if err := scraped.write(zipped, without); err != nil {
		return err
	}
	return zipped.Close()
}

func acceptsGzip(header http.Header) bool {
	for offer := range strings.SplitSeq(strings.Join(header.Values("Accept-Encoding"), ","), ",") {
		coding, weight, _ := strings.Cut(strings.ToLower(strings.ReplaceAll(offer, " ", "")), ";q=")
		if coding == "gzip" {
			q, err := strconv.ParseFloat(weight, 64)
			return err != nil || q > 0
		}
	}
	return false
}
