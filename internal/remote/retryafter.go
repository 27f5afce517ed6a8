package remote

import (
	"errors"
	"net/http"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// maxPause bounds the wait that a refusal can ask for, so that a mistaken header stops no work for days.
const maxPause = time.Hour

// RetryAfter reads an answer's Retry-After, which is seconds or a date, as a wait of at least a
// second. A date counts from the answer's own, since the server's clock may differ from ours.
func RetryAfter(header http.Header) (wait time.Duration, found bool) {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return max(time.Duration(seconds)*time.Second, time.Second), true
	}
	at, err := http.ParseTime(value)
	if err != nil {
		return 0, false
	}
	now, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return max(at.Sub(now), time.Second), true
}

// Pause returns how long a 429 or a 503 asks to be left alone. It is 0 for any other answer.
func Pause(status int, header http.Header) time.Duration {
	if status != http.StatusTooManyRequests && status != http.StatusServiceUnavailable {
		return 0
	}
	wait, _ := RetryAfter(header)
	return min(wait, maxPause)
}

type pauseError struct {
	error
	pause time.Duration
}

func (e pauseError) Unwrap() error { return e.error }

// WithPause marks the error of a call that must not be repeated for so long. 0 leaves it as it is.
func WithPause(err error, pause time.Duration) error {
	if pause == 0 {
		return err
	}
	return pauseError{error: err, pause: pause}
}

// PauseOf returns the longest pause that any of an error's causes asks for, or 0.
func PauseOf(err error) (longest time.Duration) {
	switch err := err.(type) { //nolint:errorlint // It walks the whole tree, where errors.As stops at the first match.
	case pauseError:
		return err.pause
	case *apierrors.StatusError: // client-go has waited ten times, and given up.
		seconds, _ := apierrors.SuggestsClientDelay(err)
		return min(time.Duration(seconds)*time.Second, maxPause)
	case interface{ Unwrap() error }:
		return PauseOf(err.Unwrap())
	case interface{ Unwrap() []error }:
		for _, cause := range err.Unwrap() {
			longest = max(longest, PauseOf(cause))
		}
	}
	return longest
}
