package authz

import (
	"maps"
	"slices"

	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/meshpod"
	"example.com/linkerd/internal/policy"
)

// A Link is what an object may apply to in its namespace. For a Server it is a label of the pods, and for other objects it is
// the kind and name of a target. The zero Link is that of an object that may apply to anything.
type Link struct{ key, value string }

// An Index is a Source that can find objects by their links, so that the policy of a port costs the same however many others its
// namespace has. A link only narrows the search: the rules still judge each object that is found.
type Index interface {
	// Linked returns a namespace's objects of one kind that have the link, in any order. The caller does not modify the slice.
	Linked(kind kinds.ID, namespace string, link Link) []*kinds.Object
}

// Links returns the links of an object, valid or not, each once.
func Links(object *kinds.Object) []Link {
	switch spec := object.Spec.(type) {
	case *policy.Server:
		return []Link{asServer(object).link()}
	case *policy.AuthorizationPolicy:
		return []Link{linkOf(spec.Spec.TargetRef)}
	case *policy.HTTPLocalRateLimitPolicy:
		return []Link{linkOf(spec.Spec.TargetRef)}
	case *policy.ServerAuthorization:
		if spec.Spec.Server.Selector != nil {
			return []Link{{}}
		}
		return []Link{{string(kinds.Server), spec.Spec.Server.Name}}
	case policy.Route:
		var links []Link
		for _, ref := range spec.Parents() {
			if parent := policy.Parent(ref); parent.Is(policy.KindServer) && !slices.Contains(links, linkOf(parent)) {
				links = append(links, linkOf(parent))
			}
		}
		return links
	}
	return nil
}

func linkOf(target policy.Reference) Link {
	if target.Is(policy.KindNamespace) {
		return Link{}
	}
	return Link{string(kindOf(target)), target.Name}
}

// link returns one of the labels that every pod of the Server has. A selector that is not valid stands for every pod.
func (s Server) link() Link {
	if _, valid := s.PodSelector.Matches(nil); !valid || len(s.PodSelector.MatchLabels) == 0 {
		return Link{}
	}
	key := slices.Min(slices.Collect(maps.Keys(s.PodSelector.MatchLabels)))
	return Link{key, s.PodSelector.MatchLabels[key]}
}

// mayApplyTo returns, oldest first, at least those objects of some kinds that apply to a Server or a route.
func (c Cluster) mayApplyTo(target *kinds.Object, of ...kinds.ID) (objects []*kinds.Object) {
	index, ok := c.Source.(Index)
	if !ok {
		return c.oldestFirst(target.Namespace, of...)
	}
	for _, kind := range of {
		objects = append(objects, index.Linked(kind, target.Namespace, Link{})...)
		objects = append(objects, index.Linked(kind, target.Namespace, Link{string(target.Kind), target.Name})...)
	}
	slices.SortFunc(objects, kinds.ByAge)
	return objects
}

// maySelect returns at least those Servers that select a pod.
func maySelect(source Source, pod *meshpod.Pod) []*kinds.Object {
	all := source.Objects(kinds.Server, pod.Namespace)
	index, ok := source.(Index)
	if !ok || len(all) <= len(pod.Labels) {
		return all
	}
	servers := slices.Clone(index.Linked(kinds.Server, pod.Namespace, Link{}))
	for key, value := range pod.Labels {
		servers = append(servers, index.Linked(kinds.Server, pod.Namespace, Link{key, value})...)
	}
	return servers
}

// podsByLink lists, under each link that a Server can have, the pods that it may select. They keep their order.
func podsByLink(pods []*meshpod.Pod) map[Link][]*meshpod.Pod {
	found := map[Link][]*meshpod.Pod{}
	for _, pod := range pods {
		for key, value := range pod.Labels {
			found[Link{key, value}] = append(found[Link{key, value}], pod)
		}
	}
	found[Link{}] = pods
	return found
}
