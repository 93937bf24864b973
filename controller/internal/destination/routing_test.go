package destination

import (
	"net/netip"
	"testing"

	destinationpb "github.com/linkerd/linkerd2-proxy-api/go/destination"
	outboundpb "github.com/linkerd/linkerd2-proxy-api/go/outbound"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"

	"example.com/linkerd/controller/internal/destination/catalog"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/proxyapi"
)

func (r *rig) watchWeb(workload string) *proxy[outboundpb.OutboundPolicy] {
	target := &outboundpb.TrafficSpec_Addr{Addr: proxyapi.TCPAddress(netip.MustParseAddrPort("10.96.0.2:80"))}
	return connect(r, func(out outboundpb.OutboundPolicies_WatchServer) error {
		return outboundAPI{server: r.server}.Watch(&outboundpb.TrafficSpec{SourceWorkload: workload, Target: target}, out)
	})
}

func TestConsumerRouteReachesOnlyItsNamespace(t *testing.T) {
	withRigIn(t, &config.Setup{Scope: config.ScopeCluster}, func(r *rig) {
		r.put(webService())
		front, other := r.watchWeb(`{"ns":"front"}`), r.watchWeb(`{"ns":"other"}`)
		route := decodeObject(r.t, `{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {namespace: front, name: own},
spec: {parentRefs: [{group: "", kind: Service, namespace: shop, name: web}]}}`)
		routeName := func() string {
			return front.last().GetProtocol().GetDetect().GetHttp1().GetRoutes()[0].GetMetadata().GetResource().GetName()
		}
		if r.put(route); routeName() != "own" {
			r.t.Errorf("with the route, got %v", front.last())
		}
		if r.emit(watch.Deleted, route); routeName() != "" || len(front.received()) != 3 || len(other.received()) != 1 {
			r.t.Errorf("the route's namespace got %v, and another got %v", front.received(), other.received())
		}
	})
}

func TestReleasedProxiesKeepDetecting(t *testing.T) {
	withRig(t, func(r *rig) {
		service := webService()
		service.Spec.Ports = []corev1.ServicePort{{Port: 80, AppProtocol: new("http")}}
		fresh := decodeObject(r.t, `{apiVersion: v1, kind: Pod, metadata: {name: fresh, annotations: {linkerd.io/inject: enabled}},
spec: {containers: [{name: app}]}}`)
		r.put(service, meshedPod("released", "10.0.0.1"), fresh)
		if got := r.watchWeb(`{"ns":"shop","pod":"released"}`).last(); got.GetProtocol().GetDetect() == nil {
			r.t.Errorf("a released proxy got %v", got)
		}
		if got := r.watchWeb(`{"ns":"shop","pod":"fresh"}`).last(); got.GetProtocol().GetHttp1() == nil {
			r.t.Errorf("a new proxy got %v", got)
		}
	})
}

func TestClientOfADeletedProfileIsRememberedUntilItGoes(t *testing.T) {
	withRig(t, func(r *rig) {
		client := meshedPod("client", "10.0.0.1")
		profile := decodeObject(r.t, `{apiVersion: linkerd.io/v1alpha2, kind: ServiceProfile, metadata: {name: web.shop.svc.cluster.local},
spec: {routes: [{name: a, condition: {method: GET}}], dstOverrides: [{authority: v2, weight: 1}]}}`)
		r.put(webService(), client, profile)
		p := connect(r, func(out destinationpb.Destination_GetProfileServer) error {
			request := &destinationpb.GetDestination{Path: "10.96.0.2:80", ContextToken: `{"ns":"shop","pod":"client"}`}
			return destinationAPI{server: r.server}.GetProfile(request, out)
		})
		bound := func() bool {
			return catalog.Read(r.catalog, nil, func(view catalog.View) bool {
				return view.HasBoundClients(catalog.Key{Namespace: "shop", Name: "web"}, "")
			})
		}
		if bound() {
			r.t.Error("the client counts as bound while the profile is there")
		}
		r.emit(watch.Deleted, profile)
		if got := p.last(); got.GetFullyQualifiedName() != "" || len(got.GetDstOverrides()) != 1 || !bound() {
			r.t.Errorf("got %v, want a backend and no name, and the client bound (%v)", got, bound())
		}
		if r.emit(watch.Deleted, client); bound() {
			r.t.Error("the client counts as bound after it has gone")
		}
	})
}
