// Package version names this build and the stock images it is tested with.
package version

const (
	// Proxy is the tag of the linkerd2-proxy image that this build supports.
	Proxy = "edge-26.8.3"

	unstamped = "0.2.0"
)

// stamp is set by the linker and never changes afterwards.
var stamp string

// String returns this build's semantic version, without a leading "v".
func String() string {
	if stamp == "" {
		return unstamped
	}
	return stamp
}
