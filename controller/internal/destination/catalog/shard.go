package catalog

import (
	"context"
	"hash/maphash"
	"net/netip"
	"reflect"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/controller/internal/store"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/meshpod"
	"example.com/linkerd/internal/meshpod/workload"
	"example.com/linkerd/internal/names"
)

// The keys of the indexes, besides netip.Addr for whoever holds an address.
type (
	serviceKey  Key
	podKey      Key
	scrapersKey struct{}
)

// A shard holds the tables and indexes of one watched namespace, or of all. The store's lock guards it.
type shard struct {
	*store.Shard
	options *Options
	// settings are those under which the records are made.
	settings *Settings

	pods     *store.Table[meshpod.Pod]
	services *store.Table[Service]
	slices   *store.Table[Slice]
	objects  map[kinds.ID]*store.Table[kinds.Object]
	stored   map[kinds.ID]*store.Table[Stored]
	sizes    map[string]func() int

	// podsAt lists a pod under its own addresses, and under those of its node if it has host ports.
	podsAt        *store.Index[netip.Addr, meshpod.Pod]
	scrapers      *store.Index[scrapersKey, meshpod.Pod]
	servicesAt    *store.Index[netip.Addr, Service]
	slicesOf      *store.Index[serviceKey, Slice]
	linked        map[kinds.ID]*store.Index[linkKey, kinds.Object]
	objectsIn     map[kinds.ID]*store.Index[objectsKey, kinds.Object]
	slicesListing *store.Index[podKey, Slice]
	routing       routeIndexes

	// A shard of the whole cluster has nodeZones, and a shard of one namespace has slicesOn.
	nodeZones *store.Table[nodeZone]
	slicesOn  *store.Index[nodeKey, Slice]

	// templates holds the pod templates of each namespace, by their hash.
	templates map[string]map[uint64][]*template
	seed      maphash.Seed

	released map[netip.Addr]release
	// unplaced holds the meshed pods that are on a node and have not reported an address, and since when.
	unplaced map[Key]time.Time
	// podBlocks holds every block of addresses in which a pod has been seen.
	podBlocks map[netip.Prefix]bool
	// opaquePorts holds the ports of each pod that its Services agree are opaque.
	opaquePorts map[Key][]uint16
}

func (c *Catalog) newShard(ctx context.Context, base *store.Shard) *shard {
	s := &shard{
		Shard: base, options: &c.options, settings: c.Settings(),
		objects: map[kinds.ID]*store.Table[kinds.Object]{}, sizes: map[string]func() int{},
		objectsIn: map[kinds.ID]*store.Index[objectsKey, kinds.Object]{}, stored: map[kinds.ID]*store.Table[Stored]{},
		linked: map[kinds.ID]*store.Index[linkKey, kinds.Object]{}, templates: map[string]map[uint64][]*template{},
		released: map[netip.Addr]release{}, unplaced: map[Key]time.Time{},
		podBlocks: map[netip.Prefix]bool{}, opaquePorts: map[Key][]uint16{},
	}
	s.pods = watch(ctx, s, store.Resource{Name: Pods, Selectors: metav1.ListOptions{FieldSelector: workload.Unfinished}}, s.podReader())
	s.services = watch(ctx, s, store.Resource{Name: Services}, s.readService)
	s.slices = watch(ctx, s, store.Resource{Name: Slices, Selectors: metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName}}, readSlice)
	for _, kind := range kinds.All() {
		s.watchKind(ctx, kind)
	}

	s.podsAt = store.NewIndex(s.pods, (*meshpod.Pod).Addresses)
	s.scrapers = store.NewIndex(s.pods, func(pod *meshpod.Pod) []scrapersKey {
		if pod.Namespace == s.settings.Namespace && pod.Account == names.Workload(names.Prometheus) {
			return []scrapersKey{{}}
		}
		return nil
	})
	s.servicesAt = store.NewIndex(s.services, func(service *Service) []netip.Addr { return service.IPs })
	s.slicesOf = store.NewIndex(s.slices, func(slice *Slice) []serviceKey { return []serviceKey{serviceKey(slice.Service)} })
	s.slicesListing = store.NewIndex(s.slices, (*Slice).listedPods)
	s.indexRoutes()
	s.followTemplates()
	s.followAddresses()
	s.followZones(ctx)
	s.followOpaquePorts()
	return s
}

func watch[O metav1.Object, T any](ctx context.Context, s *shard, resource store.Resource, transform func(O) *T) *store.Table[T] {
	resource.Client = s.options.API(resource.Name, s.Namespace)
	table := store.Watch(ctx, s.Shard, resource, transform)
	s.sizes[resource.Name] = table.Len
	return table
}

// podReader returns a reader for one goroutine. Lists come in order of name, so the replicas of a workload
// follow one another, and can share what they have in common.
func (s *shard) podReader() func(*corev1.Pod) *meshpod.Pod {
	last := &meshpod.Pod{}
	return func(pod *corev1.Pod) *meshpod.Pod {
		kept := meshpod.Read(pod, s.settings.Pods)
		share(&kept.Proxy, last.Proxy)
		share(&kept.Labels, last.Labels)
		share(&kept.Opaque, last.Opaque)
		share(&kept.Namespace, last.Namespace)
		share(&kept.Account, last.Account)
		share(&kept.OwnerName, last.OwnerName)
		last = kept
		return kept
	}
}

func share[T any](field *T, existing T) {
	if reflect.DeepEqual(*field, existing) {
		*field = existing
	}
}
