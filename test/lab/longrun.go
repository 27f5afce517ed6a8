package lab

import (
	"errors"
	"os"
)

// Forget drops the requests that the gateway has recorded, which a long run has no room for.
func (g *Gateway) Forget() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.requests = nil
}

// MoveLog adds what a stopped process has printed to the end of a file, returns it, and empties Log.
func (s *Sexton) MoveLog(path string) (moved string) {
	s.t.Helper()
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	Check(s.t, err)
	moved = s.Log()
	_, err = file.WriteString(moved)
	Check(s.t, errors.Join(err, file.Close(), os.WriteFile(s.logFile, nil, 0o600)))
	return moved
}
