package webhook

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"k8s.io/client-go/util/cert"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/process/datadir"
	"github.com/sexton-hq/sexton/internal/remote"
)

const (
	defaultTimeout = 10 * time.Second
	// How long to wait after a 202: without a Retry-After, and at most.
	defaultPause = 10 * time.Second
	maxPause     = 24 * time.Hour
)

// endpoint is a receiver. Of its URL, only the host is ever shown.
type endpoint struct {
	Endpoint
	address *url.URL
}

func locate(settings Endpoint) (endpoint, error) {
	address := settings.URL
	if settings.URLFile != "" {
		line, err := datadir.ReadLine(string(settings.URLFile))
		if err != nil {
			return endpoint{}, fmt.Errorf("reading urlFile: %w", err)
		}
		address = yamlfile.SecretURL(line)
	}
	parsed, err := address.Parse()
	if err != nil {
		return endpoint{}, fmt.Errorf("the content of %s %w", settings.URLFile, err)
	}
	return endpoint{Endpoint: settings, address: parsed}, nil
}

func (e endpoint) host() string { return e.address.Host }

func (e endpoint) ref() events.Ref { return events.Ref{Kind: "Webhook", Name: e.host()} }

// reply is a 2xx answer.
type reply struct {
	status     int
	retryAfter time.Duration
}

// refusal is any other. Its body is not read, as it might echo the URL.
type refusal int

func (r refusal) Error() string {
	message := fmt.Sprintf("it answered %d %s", int(r), http.StatusText(int(r)))
	if r < http.StatusBadRequest {
		message += ", and redirects are not followed"
	}
	return message
}

func (r refusal) permanent() bool {
	return r < http.StatusInternalServerError && r != http.StatusRequestTimeout && r != http.StatusTooManyRequests
}

// misdirected is true of the answers that a proxy gives while the receiver behind it is being moved or deployed.
func (r refusal) misdirected() bool {
	return r < http.StatusBadRequest || r == http.StatusNotFound || r == http.StatusMethodNotAllowed ||
		r == http.StatusGone
}

func (e endpoint) post(ctx context.Context, id, contentType string, body []byte) (reply, error) {
	defer remote.Call(ctx)()
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(e.Timeout.Duration, defaultTimeout))
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.address.String(), bytes.NewReader(body))
	if err != nil {
		return reply{}, withoutURL(err)
	}
	request.Header.Set("Content-Type", contentType)
	request.Header.Set("User-Agent", "sexton")
	if err := e.authenticate(request.Header, id, body); err != nil {
		return reply{}, err
	}
	// Calls are rare, and a new connection picks up a new CA file.
	trust := &tls.Config{MinVersion: tls.VersionTLS12}
	if e.CAFile != "" {
		trust.RootCAs, err = cert.NewPool(string(e.CAFile))
		if err != nil {
			return reply{}, fmt.Errorf("reading caFile: %w", err)
		}
	}
	client := http.Client{
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, TLSClientConfig: trust,
			DisableKeepAlives: true, MaxResponseHeaderBytes: 64 << 10,
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	response, err := client.Do(request)
	if err != nil {
		return reply{}, withoutURL(err)
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		asked := remote.Pause(response.StatusCode, response.Header)
		return reply{}, remote.WithPause(refusal(response.StatusCode), asked)
	}
	return reply{status: response.StatusCode, retryAfter: pause(response.Header)}, nil
}

func withoutURL(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err
	}
	return err
}

// authenticate signs with every secret in the file, so that one can be rotated.
func (e endpoint) authenticate(header http.Header, id string, body []byte) error {
	if e.TokenFile != "" {
		token, err := datadir.ReadLine(string(e.TokenFile))
		if err != nil {
			return fmt.Errorf("reading tokenFile: %w", err)
		}
		header.Set("Authorization", "Bearer "+token)
	}
	if e.SecretFile == "" {
		return nil
	}
	secrets, err := datadir.ReadLine(string(e.SecretFile))
	if err != nil {
		return fmt.Errorf("reading secretFile: %w", err)
	}
	var signatures []string
	now := time.Now()
	for secret := range strings.SplitSeq(secrets, "\n") {
		signer, err := standardwebhooks.NewWebhook(strings.TrimSpace(secret))
		if err != nil {
			return fmt.Errorf("each line of %s must be a secret in base64, with or without whsec_ in front",
				e.SecretFile)
		}
		signature, err := signer.Sign(id, now, body)
		if err != nil {
			return fmt.Errorf("signing: %w", err)
		}
		signatures = append(signatures, signature)
	}
	header.Set(standardwebhooks.HeaderWebhookID, id)
	header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	header.Set(standardwebhooks.HeaderWebhookSignature, strings.Join(signatures, " "))
	return nil
}

// pause returns how long to wait after a 202.
func pause(header http.Header) time.Duration {
	wanted, _ := remote.RetryAfter(header)
	return min(cmp.Or(wanted, defaultPause), maxPause)
}
