package destination

import (
	"encoding/json"
	"strings"

	destinationpb "github.com/linkerd/linkerd2-proxy-api/go/destination"
	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/util/validation"

	"example.com/linkerd/controller/internal/destination/catalog"
	"example.com/linkerd/internal/routing"
)

const maxToken = 1024

// A caller is who a proxy says it is. Nothing vouches for it.
type caller struct {
	Namespace string `json:"ns"`
	Pod       string `json:"pod"`
	Node      string `json:"nodeName"`
	// Heartbeat asks for an empty update on a quiet stream of endpoints.
	Heartbeat bool `json:"heartbeat"`
	// maybeStable says that the token has a form that the proxy of upstream's stable-2.14 sends. It counts until the pod is known.
	maybeStable bool
}

// parseCaller returns the zero caller for a token that it cannot read: most answers need none.
func parseCaller(token string) caller {
	var parsed caller
	if len(token) > maxToken {
		return caller{}
	}
	if namespace, pod, ok := strings.Cut(token, ":"); ok && len(validation.IsDNS1123Label(namespace)) == 0 {
		return caller{Namespace: namespace, Pod: pod, maybeStable: true}
	}
	if json.Unmarshal([]byte(token), &parsed) != nil {
		return caller{}
	}
	return parsed
}

func (c caller) pod() catalog.Key { return catalog.Key{Namespace: c.Namespace, Name: c.Pod} }

// clientOf records no dependency, because what it reads of a pod never changes.
func (s *server) clientOf(from caller) routing.Client {
	return catalog.Read(s.catalog, nil, func(view catalog.View) routing.Client {
		pod := view.Pod(from.pod())
		if !pod.Meshed() {
			return routing.Client{Namespace: from.Namespace, Detects: from.maybeStable, Stable: from.maybeStable}
		}
		proxy := pod.Proxy
		return routing.Client{
			Namespace: from.Namespace, Detects: proxy.Predates || proxy.Upstream || proxy.Ingress, Ingress: proxy.Ingress, Stable: proxy.Stable,
		}
	})
}

// watchBinding returns a function to call with each profile that a client is sent. A profile that loses its name no longer
// has routes, and a client that was following it stays bound to it.
func (s *server) watchBinding(from caller) func(encoded) {
	named := false
	return func(message encoded) {
		var profile destinationpb.DestinationProfile
		_ = proto.Unmarshal(message, &profile) // This process encoded it.
		wasNamed := named
		named = profile.GetFullyQualifiedName() != "" && len(profile.GetRoutes()) > 0
		if service := profile.GetParentRef().GetResource(); wasNamed && !named && service != nil {
			s.catalog.MarkBound(catalog.Key{Namespace: service.GetNamespace(), Name: service.GetName()}, from.pod())
		}
	}
}
