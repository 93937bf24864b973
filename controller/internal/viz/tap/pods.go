package tap

import (
	"context"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/controller/internal/kube"
	"example.com/linkerd/controller/internal/live"
	"example.com/linkerd/controller/internal/meshhttp"
	"example.com/linkerd/controller/internal/store"
	"example.com/linkerd/controller/internal/store/feed"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/meshpod"
	"example.com/linkerd/internal/meshpod/workload"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/viz/tapapi"
)

// Why a pod cannot be tapped. Each follows the pods' names in a notice.
const (
	notMeshed = "no proxy of this mesh; see 'linkerd inject'"
	optedOut  = "opted out with the annotation " + names.AnnotationDisableTap
	notOpen   = "the proxy was injected without tap; restart the pod, after injecting it again if that was done with --manual"
)

// A pod is what tap keeps of one.
type pod struct {
	meshpod.Workload
	// controller is the pod's direct owner, such as the ReplicaSet of a Deployment.
	controller tapapi.Target
	labels     map[string]string
	ips        []netip.Addr
	// obstacle says why the pod cannot be tapped, or is empty.
	obstacle string
	// proxy has no address until the pod has one.
	proxy proxy
	// serving says that the pod is ready and is not being deleted, so that its proxy ought to answer.
	serving, terminating bool
}

// A proxy is where to tap one pod. The identity keeps a tap from reaching another namespace's pod that has taken over the address.
type proxy struct {
	pod      store.Key
	addr     netip.AddrPort
	identity string
}

func readPod(object *corev1.Pod, mesh *config.Mesh) *pod {
	read := meshpod.Read(object, meshpod.Defaults{Namespace: mesh.Namespace, Ports: mesh.Proxy.Ports})
	identity := func(account, namespace string) string {
		return names.MeshIdentity(account, namespace, mesh.Namespace, mesh.IdentityTrustDomain)
	}
	p := &pod{Workload: read.Workload, labels: object.Labels, ips: read.IPs, terminating: read.Terminating}
	p.serving = !read.Terminating && slices.ContainsFunc(object.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
	})
	if owner := metav1.GetControllerOfNoCopy(object); owner != nil {
		p.controller = tapapi.Target{Kind: strings.ToLower(owner.Kind), Name: owner.Name}
	}
	switch {
	case !read.Meshed():
		p.obstacle = notMeshed
	case optsOut(object.Annotations):
		p.obstacle = optedOut
	case meshpod.Setting(object, "TAP_SVC_NAME") != identity(names.Workload(names.Tap), mesh.Namespace):
		p.obstacle = notOpen
	case len(read.IPs) > 0:
		p.proxy = proxy{read.NamespacedName, netip.AddrPortFrom(read.IPs[0], read.Proxy.ControlPort), identity(read.Account, read.Namespace)}
	}
	return p
}

// optsOut takes a value that it cannot read as a wish for privacy, as the injector does.
func optsOut(annotations map[string]string) bool {
	text, set := annotations[names.AnnotationDisableTap]
	disabled, err := strconv.ParseBool(text)
	return set && (disabled || err != nil)
}

func (p *pod) belongsTo(target tapapi.Target) bool {
	is := func(kind, name string) bool { return target.Kind == kind && (target.Name == "" || target.Name == name) }
	return target.Kind == "" || target.Kind == tapapi.KindNamespace ||
		is(tapapi.KindPod, p.Name) || is(p.OwnerKind, p.OwnerName) || is(p.controller.Kind, p.controller.Name)
}

// A podFinder knows the pods in the scope.
type podFinder interface {
	// in returns the pods of a namespace, or of all if it is empty, in no order.
	in(namespace string) []*pod
	// at returns the pod that has an address, or nil.
	at(netip.Addr) *pod
}

type podShard struct {
	*store.Shard
	pods        *store.Table[pod]
	byNamespace *store.Index[string, pod]
	byAddress   *store.Index[netip.Addr, pod]
}

type podCache struct{ store *store.Store[*podShard] }

// watchPods follows the scope and its pods until ctx ends.
func watchPods(ctx context.Context, p *meshhttp.Peer, setup *live.Value[*config.Setup]) podCache {
	failing := prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: "linkerd_tap_watches_failing", Help: "Watches that are refused or cannot reach the API server.",
	}, []string{"resource"})
	p.Metrics.MustRegister(failing)
	cache := podCache{store.New[*podShard](store.Options{Hub: &feed.Hub{}, Log: p.Log, Clock: p.Clock, Failing: failing})}
	build := func(ctx context.Context, base *store.Shard) *podShard {
		client := kube.Resource[corev1.Pod, corev1.PodList](p.Client, p.Client.Core, "pods", base.Namespace)
		resource := store.Resource{Name: "pods", Client: store.ListWatch(client), Selectors: metav1.ListOptions{FieldSelector: workload.Unfinished}}
		table := store.Watch(ctx, base, resource, func(object *corev1.Pod) *pod { return readPod(object, p.Settings()) })
		return &podShard{
			Shard: base, pods: table,
			byNamespace: store.NewIndex(table, func(record *pod) []string { return []string{record.Namespace} }),
			byAddress:   store.NewIndex(table, func(record *pod) []netip.Addr { return record.ips }),
		}
	}
	var followed *config.Setup
	follow := func() {
		if current, _ := setup.Get(); current != followed {
			followed = current
			cache.store.Rescope(ctx, current.Watched(), func(*podShard) bool { return true }, build)
		}
		cache.store.Sweep(func(*podShard) {})
	}
	follow()
	p.Go(func() error {
		for ctx.Err() == nil {
			live.Sleep(ctx, p.Clock, time.Second)
			follow()
		}
		return nil
	})
	return cache
}

func (c podCache) in(namespace string) (found []*pod) {
	c.store.Read(nil, func(shards []*podShard) {
		for _, shard := range shards {
			if namespace == corev1.NamespaceAll {
				found = slices.AppendSeq(found, shard.pods.All())
			} else if shard.Covers(namespace) && shard.Usable() {
				found = slices.Clone(shard.byNamespace.Get(nil, namespace))
				return
			}
		}
	})
	return found
}

func (c podCache) at(addr netip.Addr) (found *pod) {
	c.store.Read(nil, func(shards []*podShard) {
		for _, shard := range shards {
			// A pod that is being deleted may still show an address that another now has.
			for _, holder := range shard.byAddress.Get(nil, addr) {
				if found == nil || !holder.terminating {
					found = holder
				}
			}
		}
	})
	return found
}
