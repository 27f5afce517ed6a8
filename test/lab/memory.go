package lab

import (
	"fmt"
	"os"
	"strings"
)

// PeakMB returns the most memory that the running process has had resident. It
// needs Linux.
func (s *Sexton) PeakMB() float64 {
	s.t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.PID()))
	Check(s.t, err)
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes float64
	_, err = fmt.Sscan(peak, &kibibytes)
	Check(s.t, err)
	return kibibytes * 1024 / 1e6
}
