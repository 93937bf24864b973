package destination

import (
	"fmt"
	"strings"
	"testing"

	destinationpb "github.com/linkerd/linkerd2-proxy-api/go/destination"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"example.com/linkerd/controller/internal/destination/endpoints"
	"example.com/linkerd/controller/internal/destination/target"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/proxyapi"
)

// zonedSlice has an endpoint for each entry, from 10.0.0.1 on. An entry is a node, whose zone is its first letter,
// and then any of "zone=HINT", "node=HINT", "unready" and "draining".
func zonedSlice(entries ...string) *discoveryv1.EndpointSlice {
	slice := webSlice("web")
	for i, entry := range entries {
		words := strings.Fields(entry)
		e := discoveryv1.Endpoint{
			Addresses: []string{fmt.Sprint("10.0.0.", i+1)}, NodeName: &words[0], Zone: new(words[0][:1]), Hints: &discoveryv1.EndpointHints{},
		}
		for _, word := range words[1:] {
			switch kind, hint, _ := strings.Cut(word, "="); kind {
			case "zone":
				e.Hints.ForZones = append(e.Hints.ForZones, discoveryv1.ForZone{Name: hint})
			case "node":
				e.Hints.ForNodes = append(e.Hints.ForNodes, discoveryv1.ForNode{Name: hint})
			default:
				e.Conditions = discoveryv1.EndpointConditions{Ready: new(false), Terminating: new(kind == "draining")}
			}
		}
		slice.Endpoints = append(slice.Endpoints, e)
	}
	return slice
}

func (r *rig) getFrom(namespace, node string) *proxy[destinationpb.Update] {
	return connect(r, func(out destinationpb.Destination_GetServer) error {
		return destinationAPI{server: r.server}.Get(&destinationpb.GetDestination{
			Path: "web.shop.svc.cluster.local:80", ContextToken: fmt.Sprintf(`{"ns":%q,"pod":"client","nodeName":%q}`, namespace, node),
		}, out)
	})
}

func TestHints(t *testing.T) {
	const first, second, third, all = "10.0.0.1", "10.0.0.2", "10.0.0.3", "10.0.0.1 10.0.0.2 10.0.0.3"
	withRig(t, func(r *rig) {
		r.put(webService())
		// One stream goes through every case, so each is also a change to a client that is connected.
		client := r.getFrom("shop", "a1")
		for _, c := range []struct {
			name      string
			endpoints []string
			want      string
		}{
			{"no hints", []string{"a1", "a2", "b1"}, all},
			{"the client's zone", []string{"a1 zone=a", "a2 zone=a", "b1 zone=b"}, first + " " + second},
			{"an endpoint lent to another zone", []string{"a1 zone=b", "a2 zone=b", "b1 zone=a zone=c"}, third},
			{"an endpoint with no hint", []string{"a1 zone=a", "a2", "b1 zone=b"}, all},
			{"an unready endpoint with no hint", []string{"a1 zone=a", "a2 unready", "b1 zone=b"}, first},
			{"a draining endpoint with no hint", []string{"a1 zone=a", "a2 draining", "b1 zone=b"}, first},
			{"none ready in the zone", []string{"a1 zone=a draining", "b1 zone=b", "c1 zone=c"}, second + " " + third},
			{"none ready at all", []string{"a1 zone=a draining", "a2 zone=a draining", "b1 zone=b draining"}, all},
			{"the client's node", []string{"a1 zone=a node=a1", "a2 zone=a node=a2", "b1 zone=b node=b1"}, first},
			{"none ready on the node", []string{"a1 unready", "a2 zone=a node=a2", "b1 zone=b node=b1"}, second},
			{"hints for only some nodes", []string{"a1 zone=a node=a1", "a2 zone=a", "b1 zone=b node=b1"}, first + " " + second},
		} {
			if r.put(zonedSlice(c.endpoints...)); state(client) != c.want {
				r.t.Errorf("%s: the proxy has %q, want %q", c.name, state(client), c.want)
			}
		}
		local := webService()
		local.Spec.InternalTrafficPolicy = new(corev1.ServiceInternalTrafficPolicyLocal)
		r.put(local, zonedSlice("a1 zone=b", "a2 zone=a", "b1 zone=a"))
		r.expect(client, first)
	})
}

func TestZoneOfAClientWithoutNodes(t *testing.T) {
	const inA, inB, both = "10.0.0.1", "10.0.0.2", "10.0.0.1 10.0.0.2"
	withRig(t, func(r *rig) {
		r.put(webService(), zonedSlice("a1 zone=a", "b1 zone=b"))
		client, fromOutside := r.getFrom("shop", "a2"), r.getFrom("other", "b1")
		r.expect(client, both)
		r.expect(fromOutside, inB)

		neighbour := zonedSlice("a2")
		neighbour.Name, neighbour.Labels[discoveryv1.LabelServiceName] = "cart", "cart"
		r.put(neighbour)
		r.expect(client, inA)

		contrary := neighbour.DeepCopy()
		contrary.Name, contrary.Endpoints[0].Zone = "contrary", new("b")
		r.put(contrary)
		r.expect(client, both)
		r.emit(watch.Deleted, contrary)
		r.expect(client, inA)

		pod := meshedPod("client", "10.0.1.1")
		pod.Labels[corev1.LabelTopologyZone] = "b"
		r.put(pod)
		r.expect(client, inB)
	})
}

func TestZoneOfAClientByItsNode(t *testing.T) {
	withRigIn(t, &config.Setup{Scope: config.ScopeCluster}, func(r *rig) {
		nodeIn := func(zone string) *metav1.PartialObjectMetadata {
			return &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
				Name: "x1", ResourceVersion: "2", Labels: map[string]string{corev1.LabelTopologyZone: zone},
			}}
		}
		pod := meshedPod("client", "10.0.1.1")
		pod.Labels[corev1.LabelTopologyZone] = "b"
		r.put(webService(), zonedSlice("a1 zone=a", "b1 zone=b"), nodeIn("a"), pod)
		client := r.getFrom("shop", "x1")
		r.expect(client, "10.0.0.1")
		r.put(nodeIn("c"))
		r.expect(client, "10.0.0.1 10.0.0.2")
		r.emit(watch.Deleted, nodeIn("c"))
		r.expect(client, "10.0.0.2")
	})
}

func TestZoneLabels(t *testing.T) {
	withRig(t, func(r *rig) {
		slice := zonedSlice("a1", "b1", "c1")
		slice.Endpoints[2].Zone = nil
		r.put(webService(), slice)
		for node, want := range map[string]string{"a1": "a/local b/remote /", "b1": "a/remote b/local /", "x1": "a/unknown b/unknown /"} {
			var got []string
			for i, added := range r.getFrom("shop", node).last().GetAdd().GetAddrs() {
				if addr, _ := proxyapi.ParseTCPAddress(added.GetAddr()); addr.Addr().String() == slice.Endpoints[i].Addresses[0] {
					got = append(got, added.GetMetricLabels()["zone"]+"/"+added.GetMetricLabels()["zone_locality"])
				}
			}
			if strings.Join(got, " ") != want {
				r.t.Errorf("a client on %s has the labels %q, want %q", node, got, want)
			}
		}
	})
}

func TestClientsOfOneZoneShareASnapshot(t *testing.T) {
	withRig(t, func(r *rig) {
		r.put(webService(), zonedSlice("a1 zone=a", "b1 zone=b"))
		answers := r.endpoints.Open(must(target.Parse("web.shop.svc.cluster.local:80", "cluster.local"))(r.t).Name)
		defer answers.Close()
		whole, _ := answers.Current()
		distinct := map[*snapshot]bool{}
		for i := range 100 {
			// A pod's author chooses its label, so made-up zones must not each be remembered.
			for _, zone := range []string{"a", "b", fmt.Sprint("made-up-", i)} {
				distinct[r.snapshotFor(whole, endpoints.Client{Node: fmt.Sprint("node-", i), Zone: zone})] = true
			}
		}
		if len(distinct) != 3 {
			r.t.Errorf("the clients have %d snapshots, want 3", len(distinct))
		}
	})
}
