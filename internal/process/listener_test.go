package process

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// probe asks for /healthz on a new connection, which stays open.
func probe(t *testing.T, url string) net.Conn {
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", strings.TrimPrefix(url, "http://"))
	check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	_, err = io.WriteString(conn, "GET /healthz HTTP/1.1\r\nHost: sexton\r\n\r\n")
	check(t, err)
	return conn
}

func answer(conn net.Conn, patience time.Duration) (status int, _ error) {
	if err := conn.SetReadDeadline(time.Now().Add(patience)); err != nil {
		return 0, err
	}
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return 0, err
	}
	return response.StatusCode, response.Body.Close()
}

func TestConnectionsBeyond4096WaitTheirTurn(t *testing.T) {
	l, err := listen(t.Context(), Flags{Listen: "127.0.0.1:0"})
	check(t, err)
	defer l.close()
	var last net.Conn
	for open := range 4096 {
		last = probe(t, l.url)
		if _, err := answer(last, time.Minute); err != nil {
			t.Fatalf("with %d connections open: %v", open, err)
		}
	}
	further := probe(t, l.url)
	if status, err := answer(further, 500*time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("a further connection got %d, %v", status, err)
	}
	check(t, last.Close())
	if status, err := answer(further, 30*time.Second); status != http.StatusOK {
		t.Errorf("once there was room, it got %d, %v", status, err)
	}
}
