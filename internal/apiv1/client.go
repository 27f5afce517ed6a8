package apiv1

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"k8s.io/client-go/util/cert"
)

// ErrUnreachable marks a request that got no answer.
var ErrUnreachable = errors.New("no Sexton server answers")

// Client calls the API.
type Client struct {
	Server, Token string

	http *http.Client
}

// ExplainCutHeader set to "true" has a stream that is cut short end with a Cut. Other clients would take that for an item.
const ExplainCutHeader = "Sexton-Explain-Cut"

// Cut says why a stream ends early.
type Cut struct {
	Problem *Problem `json:"cutShort"`
}

// floodRetries is how often a request that met the rate limit is sent again.
const floodRetries = 5

var httpClient = newHTTPClient(nil)

func newHTTPClient(roots *x509.CertPool) *http.Client {
	return &http.Client{
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, ResponseHeaderTimeout: 2 * time.Minute,
			TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// Trust has the client trust the certificates in a PEM file, and no others.
func (c *Client) Trust(caFile string) error {
	roots, err := cert.NewPool(caFile)
	if err == nil {
		c.http = newHTTPClient(roots)
	}
	return err
}

// Get reads a document. A refusal is returned as a *Problem.
func Get[Answer any](ctx context.Context, c *Client, path string, query url.Values) (Answer, error) {
	return decode[Answer](c.send(ctx, http.MethodGet, path, query, nil))
}

// Post sends a document and reads the answer.
func Post[Answer, Request any](ctx context.Context, c *Client, path string, request Request) (Answer, error) {
	encoded, err := json.Marshal(request)
	if err != nil {
		var none Answer
		return none, fmt.Errorf("encoding the request: %w", err)
	}
	return decode[Answer](c.send(ctx, http.MethodPost, path, nil, encoded))
}

// GetEach reads a stream of documents, one to a line.
func GetEach[Item any](ctx context.Context, c *Client, path string, query url.Values, visit func(Item) error) error {
	return each(ctx, c, http.MethodGet, path, query, visit)
}

// PostEach is GetEach for a request that changes something.
func PostEach[Item any](ctx context.Context, c *Client, path string, query url.Values, visit func(Item) error) error {
	return each(ctx, c, http.MethodPost, path, query, visit)
}

func each[Item any](ctx context.Context, c *Client, method, path string, query url.Values, visit func(Item) error) error {
	body, err := c.send(ctx, method, path, query, nil)
	if err != nil {
		return err
	}
	defer body.Close()
	for decoder := json.NewDecoder(body); ; {
		var line json.RawMessage
		if err := decoder.Decode(&line); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("the server's answer was cut short: %w", err)
		}
		var cut Cut
		if bytes.HasPrefix(line, []byte(`{"cutShort":`)) && json.Unmarshal(line, &cut) == nil && cut.Problem != nil {
			return fmt.Errorf("the server's answer was cut short: %w", cut.Problem)
		}
		var item Item
		if err := json.Unmarshal(line, &item); err != nil {
			return fmt.Errorf("reading the server's answer: %w", err)
		}
		if err := visit(item); err != nil {
			return err
		}
	}
}

func decode[Answer any](body io.ReadCloser, err error) (answer Answer, _ error) {
	if err != nil {
		return answer, err
	}
	defer body.Close()
	if err := json.NewDecoder(body).Decode(&answer); err != nil {
		return answer, fmt.Errorf("reading the server's answer: %w", err)
	}
	return answer, nil
}

// send waits out the rate limit. A request that met it has done nothing.
func (c *Client) send(ctx context.Context, method, path string, query url.Values, body []byte) (io.ReadCloser, error) {
	for retries := 0; ; retries++ {
		answer, err := c.sendOnce(ctx, method, path, query, body)
		problem, refused := errors.AsType[*Problem](err)
		if !refused || problem.Status != http.StatusTooManyRequests || retries == floodRetries {
			return answer, err
		}
		select {
		case <-ctx.Done():
			return nil, err
		case <-time.After(time.Second):
		}
	}
}

func (c *Client) sendOnce(
	ctx context.Context, method, path string, query url.Values, body []byte,
) (io.ReadCloser, error) {
	address := strings.TrimSuffix(c.Server, "/") + path
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return nil, fmt.Errorf("the server's address: %w", err)
	}
	request.URL.RawQuery = query.Encode()
	request.Header.Set("Authorization", "Bearer "+c.Token)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set(ExplainCutHeader, "true")
	response, err := cmp.Or(c.http, httpClient).Do(request)
	if _, untrusted := errors.AsType[x509.UnknownAuthorityError](err); untrusted {
		return nil, fmt.Errorf("the certificate of %s is signed by an unknown authority; pass that one in --ca-file",
			request.URL.Host)
	}
	if err != nil {
		return nil, fmt.Errorf("%w at %s: %w", ErrUnreachable, request.URL.Host, errors.Unwrap(err))
	}
	if response.StatusCode < http.StatusMultipleChoices {
		return response.Body, nil
	}
	defer response.Body.Close()
	problem := Errorf(response.StatusCode, "%s answered %s; is it Sexton's api?", request.URL.Host, response.Status)
	_ = json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(problem) // Otherwise the status stands.
	return nil, problem
}
