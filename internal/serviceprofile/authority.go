package serviceprofile

import (
	"net"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Backend returns the full DNS name of the override's Service, and its port, which is empty if the authority has none.
// A short name is completed as cluster DNS would complete it for a pod in the profile's namespace.
func (d WeightedDst) Backend(namespace, clusterDomain string) (host, port string) {
	host, port = splitAuthority(d.Authority)
	switch labels := strings.Split(host, "."); {
	case len(labels) == 1:
		return host + "." + namespace + ".svc." + clusterDomain, port
	case len(labels) == 2:
		return host + ".svc." + clusterDomain, port
	case labels[len(labels)-1] == "svc":
		return host + "." + clusterDomain, port
	}
	return host, port
}

func splitAuthority(authority string) (host, port string) {
	host, port, err := net.SplitHostPort(authority)
	if err != nil {
		host = authority
	}
	return strings.ToLower(strings.TrimSuffix(host, ".")), port
}

func isAuthority(authority string) bool {
	host, port := splitAuthority(authority)
	if number, err := strconv.ParseUint(port, 10, 16); strings.Contains(authority, ":") && (err != nil || number == 0) {
		return false
	}
	return len(validation.IsDNS1123Subdomain(host)) == 0
}

// mayNameService is false for a name that is no Service's under any cluster domain.
func mayNameService(authority string) bool {
	host, _ := splitAuthority(authority)
	labels := strings.Split(host, ".")
	return len(labels) <= 2 || slices.Contains(labels[2:min(len(labels), 4)], "svc")
}
