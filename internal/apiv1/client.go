package apiv1

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// ErrUnreachable marks a request that got no answer.
var ErrUnreachable = errors.New("no Sexton server answers")

// Client calls the API.
type Client struct {
	Server, Token string
}

var httpClient = &http.Client{
	Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, ResponseHeaderTimeout: 2 * time.Minute},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// Get reads a document. A refusal is returned as a *Problem.
func Get[Answer any](ctx context.Context, c *Client, path string, query url.Values) (Answer, error) {
	return decode[Answer](c.send(ctx, http.MethodGet, path, query, nil))
}

// Post sends a document and reads the answer.
func Post[Answer, Request any](ctx context.Context, c *Client, path string, request Request) (Answer, error) {
	return decode[Answer](post(ctx, c, path, request))
}

// GetEach reads a stream of documents, one to a line.
func GetEach[Item any](ctx context.Context, c *Client, path string, query url.Values, visit func(Item) error) error {
	body, err := c.send(ctx, http.MethodGet, path, query, nil)
	if err != nil {
		return err
	}
	return each(body, visit)
}

func post[Request any](ctx context.Context, c *Client, path string, request Request) (io.ReadCloser, error) {
	encoded, err := json.Marshal(request)
	if err != nil {
		return nil, fmt.Errorf("encoding the request: %w", err)
	}
	return c.send(ctx, http.MethodPost, path, nil, encoded)
}

func each[Item any](body io.ReadCloser, visit func(Item) error) error {
	defer body.Close()
	for decoder := json.NewDecoder(body); ; {
		var item Item
		if err := decoder.Decode(&item); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("the server's answer was cut short: %w", err)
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

func (c *Client) send(ctx context.Context, method, path string, query url.Values, body []byte) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(c.Server, "/")+path, bytes.NewReader(body))
	if err != nil {
		return nil, fmt.Errorf("the server's address: %w", err)
	}
	request.URL.RawQuery = query.Encode()
	request.Header.Set("Authorization", "Bearer "+c.Token)
	request.Header.Set("Content-Type", "application/json")
	response, err := httpClient.Do(request)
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
