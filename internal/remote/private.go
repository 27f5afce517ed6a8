package remote

import (
	"net/netip"
	"net/url"
)

// Private reports whether what is sent to an address is encrypted, or stays on this machine.
func Private(address *url.URL) bool {
	ip, _ := netip.ParseAddr(address.Hostname()) // A name gives the zero value, which is no loopback address.
	local := ip.IsLoopback() || address.Hostname() == "localhost"
	return address.Scheme == "https" && address.Hostname() != "" || address.Scheme == "http" && local
}
