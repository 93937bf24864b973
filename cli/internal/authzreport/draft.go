package authzreport

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/policies"
	"example.com/linkerd/internal/authz"
	"example.com/linkerd/internal/kinds"
)

// fields are part of a manifest.
type fields = map[string]any

// A draft is new objects for one namespace, and the policy that the namespace would have with them.
type draft struct {
	namespace string
	objects   objects.List
	policy    *policies.Policy
}

func (d *draft) serves(id kinds.ID) bool {
	_, served := d.policy.Served[id]
	return served
}

func (d *draft) add(id kinds.ID, name string, spec fields) *Ref {
	kind := kinds.Get(id)
	gvk := kind.GroupVersionKind()
	if d.serves(id) {
		gvk.Version = d.policy.Served[id].Version
	}
	object := objects.Reference(gvk, d.namespace, d.freeName(name))
	object.Object["spec"] = spec
	decoded := policies.Decode(kind, object)
	decoded.Created = policies.Unapplied
	d.objects, d.policy = append(d.objects, object), d.policy.With(decoded)
	return refTo(id, object.GetName())
}

// freeName makes a name of some words. It avoids the names that objects have, which applying would overwrite, and the names
// that they refer to, since an object with such a name would bring a dormant route or authorization into force.
func (d *draft) freeName(words string) string {
	separates := func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') }
	base := strings.Join(strings.FieldsFunc(strings.ToLower(words), separates), "-")
	const room = 100
	base = strings.TrimRight(base[:min(len(base), room)], "-")
	var used strings.Builder
	for _, object := range d.policy.All {
		text, _ := json.Marshal(object.Spec) // It was decoded from JSON, and has the object's name too.
		used.Write(text)
	}
	name := base
	for n := 2; strings.Contains(used.String(), strconv.Quote(name)); n++ {
		name = fmt.Sprintf("%s-%d", base, n)
	}
	return name
}

func (r *Ref) fields() fields { return fields{"group": r.Group, "kind": r.Kind, "name": r.Name} }

func (d *draft) addServer(to *endpoint, selector labels.Set, accessPolicy string) *Ref {
	spec := fields{"podSelector": fields{"matchLabels": selector}, "port": to.Number}
	if accessPolicy != "deny" {
		spec["accessPolicy"] = accessPolicy
	}
	return d.add(kinds.Server, fmt.Sprint(to.Pod.OwnerName, " ", to.Number), spec)
}

// addRoute adds a route for a request's method and path, or for every request if request is nil.
func (d *draft) addRoute(kind kinds.ID, server *Ref, request *authz.Request) *Ref {
	var name string
	var match fields
	switch {
	case request == nil && kind == kinds.GRPCRoute:
		name = "other"
	case request == nil:
		name, match = "other", fields{"path": fields{"type": "PathPrefix", "value": "/"}}
	case kind == kinds.GRPCRoute:
		service, method, _ := strings.Cut(request.Path[1:], "/")
		name, match = request.Path, fields{"method": fields{"service": service, "method": method}}
	default:
		name, match = request.Method+request.Path, fields{"method": request.Method, "path": fields{"type": "Exact", "value": request.Path}}
	}
	rule := fields{}
	if match != nil {
		rule["matches"] = []any{match}
	}
	return d.add(kind, server.Name+" "+name, fields{"parentRefs": []any{server.fields()}, "rules": []any{rule}})
}

func (d *draft) addPolicy(target *Ref, client string, authentications []any) {
	d.add(kinds.AuthorizationPolicy, target.Name+" from "+client,
		fields{"targetRef": target.fields(), "requiredAuthenticationRefs": authentications})
}

func (d *draft) admitIdentity(target *Ref, identity string) {
	account, namespace, ok := d.policy.AccountOf(identity)
	if !ok || len(validation.IsDNS1123Label(namespace)) > 0 {
		authentication := d.add(kinds.MeshTLSAuthentication, identity, fields{"identities": []any{identity}})
		d.addPolicy(target, authentication.Name, []any{authentication.fields()})
		return
	}
	// Two callers get two names, so that their policies can be printed one after the other and applied together.
	client := account
	if namespace != d.namespace {
		client = namespace + " " + account
	}
	d.addPolicy(target, client, []any{fields{"kind": "ServiceAccount", "name": account, "namespace": namespace}})
}

func (d *draft) admitNetworks(target *Ref, prefixes []netip.Prefix) {
	var networks []any
	for _, prefix := range prefixes {
		networks = append(networks, fields{"cidr": prefix.String()})
	}
	authentication := d.add(kinds.NetworkAuthentication, "net "+prefixes[0].String(), fields{"networks": networks})
	d.addPolicy(target, authentication.Name, []any{authentication.fields()})
}
