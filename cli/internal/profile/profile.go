// Package profile writes ServiceProfiles and Gateway API routes from the descriptions that services already have.
package profile

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/cli/internal/yamledit"
	"example.com/linkerd/internal/serviceprofile"
)

// The limits, each above what fits in one ServiceProfile.
const (
	maxRoutes = 20_000
	// maxEntries bounds the keys and servers that a description's paths come to, with $ref expanded.
	maxEntries   = 200_000
	maxProtoSize = 4 << 20
	maxServers   = 256
)

var errTooManyRoutes = fmt.Errorf("has more than the limit of %d routes; is it the description of one Service?", maxRoutes)

// A Service is what a profile is for.
type Service struct {
	Name, Namespace, ClusterDomain string
}

func (s Service) host() string { return s.Name + "." + s.Namespace + ".svc." + s.ClusterDomain }

// Render returns the profile with those routes as YAML, if the webhook would accept it.
func Render(service Service, routes []serviceprofile.Route) (string, error) {
	profile := &serviceprofile.ServiceProfile{
		TypeMeta:   metav1.TypeMeta{APIVersion: serviceprofile.APIVersion, Kind: serviceprofile.Kind},
		ObjectMeta: metav1.ObjectMeta{Name: service.host(), Namespace: service.Namespace},
	}
	// One route at a time, so that a fault can be given by name.
	for i, route := range routes {
		profile.Spec.Routes = routes[i : i+1]
		if errs := profile.Validate(); len(errs) > 0 {
			return "", fmt.Errorf("%s: %s", route.Name, strings.TrimPrefix(errs[0].Error(), "spec.routes[0]."))
		}
	}
	profile.Spec.Routes = routes
	text, err := json.Marshal(profile)
	if err != nil {
		return "", err
	}
	value, err := yamledit.ParseValue(text)
	if err != nil {
		return "", err
	}
	return "apiVersion: " + serviceprofile.APIVersion + "\n" + value.With(nil, "apiVersion").YAML(), nil
}

// literal returns the expression for a piece of a path.
func literal(text string) string {
	// The proxy takes any $ at the end for an anchor, and then adds none.
	return strings.ReplaceAll(regexp.QuoteMeta(asSent(text)), `\$`, `[$]`)
}

// asSent returns a piece of a path in the form in which a request carries it.
func asSent(text string) string {
	var encoded strings.Builder
	for _, c := range []byte(text) {
		if c <= ' ' || c > '~' {
			fmt.Fprintf(&encoded, "%%%02X", c)
		} else {
			encoded.WriteByte(c)
		}
	}
	return encoded.String()
}
