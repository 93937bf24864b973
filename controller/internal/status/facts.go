package status

import (
	"k8s.io/apimachinery/pkg/types"

	"example.com/linkerd/controller/internal/destination/catalog"
	"example.com/linkerd/controller/internal/destination/outbound"
	"example.com/linkerd/controller/internal/store/feed"
	"example.com/linkerd/internal/authz"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/routing"
)

// A fact is something small that a review reads from objects that change far more often than the fact does.
type fact interface {
	// read returns a comparable value.
	read(view catalog.View) any
}

// facts has a namespace reviewed again only when one of its facts has changed.
type facts = feed.Memo[fact, any]

// opaquePort is whether a Service's port is opaque, which is read from its endpoints.
type opaquePort struct {
	service catalog.Key
	number  uint16
}

func (p opaquePort) read(view catalog.View) any {
	return outbound.Mesh(view).Opaque(p.service, p.number)
}

// outline is the authz.Outline of an authentication.
type outline struct {
	kind kinds.ID
	key  catalog.Key
}

func (o outline) read(view catalog.View) any {
	return view.Cluster().Outline(view.Object(o.kind, o.key))
}

// A reviewSource is a view that leaves the facts to their memo.
type reviewSource struct {
	catalog.View

	facts *facts
}

func (s reviewSource) get(f fact) any {
	return s.facts.Get(f, func(tracker *feed.Tracker) any { return f.read(s.For(tracker)) })
}

func (s reviewSource) Object(kind kinds.ID, key types.NamespacedName) *kinds.Object {
	if kind != kinds.MeshTLSAuthentication && kind != kinds.NetworkAuthentication {
		return s.View.Object(kind, key)
	}
	s.get(outline{kind, key})
	return s.For(nil).Object(kind, key)
}

// InFull implements authz.Outliner.
func (s reviewSource) InFull() authz.Source { return s.View }

func (s reviewSource) Opaque(service catalog.Key, number uint16) bool {
	opaque, _ := s.get(opaquePort{service, number}).(bool)
	return opaque
}

// reviewers returns the view as the packages authz and routing read it.
func reviewers(view catalog.View, memo *facts) (authz.Cluster, routing.Mesh) {
	cluster, mesh, source := view.Cluster(), outbound.Mesh(view), reviewSource{view, memo}
	cluster.Source, mesh.Source = source, source
	return cluster, mesh
}
