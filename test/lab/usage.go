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

// CPUSeconds returns what the running nodes have used. It needs Linux.
func (c *NATSCluster) CPUSeconds() (sum float64) {
	c.t.Helper()
	for _, n := range c.Nodes {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", n.process.Process.Pid))
		Check(c.t, err)
		var user, system float64
		_, err = fmt.Sscan(strings.Join(strings.Fields(string(stat))[13:15], " "), &user, &system)
		Check(c.t, err)
		sum += (user + system) / 100
	}
	return sum
}
