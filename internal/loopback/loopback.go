// Package loopback guards a server that asks for no credentials because only its own machine or pod can connect to it.
package loopback

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
)

// Addr returns the address at which such a server listens.
func Addr(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

// Guard keeps other sites from using the browser on that machine: under a name of theirs that resolves to loopback,
// or by requests from their pages. They may still link to the first page.
func Guard(next http.Handler) http.Handler {
	return http.NewCrossOriginProtection().Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		site := r.Header.Get("Sec-Fetch-Site")
		switch {
		case !isLocal(r.Host):
			http.Error(w, "This server answers only as localhost.", http.StatusForbidden)
		case (site == "cross-site" || site == "same-site") && r.URL.Path != "/":
			http.Error(w, "This server does not answer the pages of other sites.", http.StatusForbidden)
		default:
			next.ServeHTTP(w, r)
		}
	}))
}

func isLocal(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	ip, err := netip.ParseAddr(name)
	return strings.EqualFold(name, "localhost") || err == nil && ip.IsLoopback()
}
