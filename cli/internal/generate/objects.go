package generate

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/yaml"

	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/policy"
)

const (
	// labelServer marks a generated object, and names the Server that it is for.
	labelServer = "linkerd.io/generated-for"

	unmeshedSuffix = "-unmeshed"
	clusterSuffix  = "-cluster"
	// maxStem leaves room for a port and a number, in a name that must fit a label's value.
	maxStem = 48
	// maxIdentities is the most that one MeshTLSAuthentication may list.
	maxIdentities = 1024
)

const reviewComment = `# REVIEW: clients with no proxy called this port, and the metrics do not give their addresses.
# These networks admit every client in them, meshed or not. Narrow them to those clients' addresses,
# or mesh the clients and remove this object and the AuthorizationPolicy of the same name.
# The kubelet is such a client if it probes this port by HTTPS, or by HTTP while the port is opaque.
`

// written returns the kinds that are generated, in the order in which they are printed. A Server comes after its
// authorizations, so that it refuses none of their clients while the output is being applied.
func written() []kinds.ID {
	return []kinds.ID{kinds.MeshTLSAuthentication, kinds.NetworkAuthentication, kinds.AuthorizationPolicy, kinds.Server}
}

// namesIn returns the names that objects have or refer to. A new object under the first would replace the user's,
// and under the second it would bring a dangling reference to life.
func namesIn(objects []*kinds.Object) map[string]bool {
	taken := map[string]bool{}
	for _, object := range objects {
		taken[object.Name] = true
		switch spec := object.Spec.(type) {
		case *policy.AuthorizationPolicy:
			taken[spec.Spec.TargetRef.Name] = true
			for _, ref := range spec.Spec.RequiredAuthenticationRefs {
				taken[ref.Name] = true
			}
		case *policy.ServerAuthorization:
			taken[spec.Spec.Server.Name] = true
		case *policy.HTTPLocalRateLimitPolicy:
			taken[spec.Spec.TargetRef.Name] = true
		case policy.Route:
			for _, parent := range spec.Parents() {
				taken[string(parent.Name)] = true
			}
		}
	}
	return taken
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// freeName returns a name that is free with each of the suffixes too, and reserves those.
func (p *planner) freeName(stem, port string) string {
	stem = notInName.ReplaceAllString(strings.ToLower(stem), "-")
	stem = cmp.Or(strings.Trim(stem[:min(len(stem), maxStem)], "-"), "port") + port
	for name, n := stem, 2; ; name, n = stem+"-"+strconv.Itoa(n), n+1 {
		if !p.taken[name] && !p.taken[name+unmeshedSuffix] && !p.taken[name+clusterSuffix] {
			p.taken[name], p.taken[name+unmeshedSuffix], p.taken[name+clusterSuffix] = true, true, true
			return name
		}
	}
}

// document is the form in which an object is printed.
type document struct {
	metav1.TypeMeta `json:",inline"`

	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     any               `json:"spec"`
}

func (p *planner) document(kind kinds.ID, name string, marks map[string]string, spec any) document {
	return document{
		TypeMeta: metav1.TypeMeta{APIVersion: p.current.Served[kind].GroupVersion().String(), Kind: kinds.Get(kind).Name},
		Metadata: metav1.ObjectMeta{Namespace: p.Namespace, Name: name, Labels: marks}, Spec: spec,
	}
}

// object returns a new object as destination would read it.
func (p *planner) object(kind kinds.ID, name string, marks map[string]string, spec any) *kinds.Object {
	text, _ := json.Marshal(p.document(kind, name, marks, spec)) // The specs hold only what JSON can.
	return kinds.Get(kind).Decode(text)
}

// server leaves out proxyProtocol, so that the proxy goes on treating the port as it does.
func (p *planner) server(name string, selector labels.Set, port uint16, accessPolicy string) *kinds.Object {
	return p.object(kinds.Server, name, map[string]string{labelServer: name}, policy.ServerSpec{
		PodSelector: &policy.Selector{LabelSelector: metav1.LabelSelector{MatchLabels: selector}},
		Port:        intstr.FromInt32(int32(port)), AccessPolicy: accessPolicy,
	})
}

// authorize admits callers to a Server, from no more networks than accessPolicy does. name is free for the new objects.
func (p *planner) authorize(server, name string, callers []string, accessPolicy string) {
	networks := []policy.Network{{CIDR: "0.0.0.0/0"}, {CIDR: "::/0"}}
	if needsCluster(accessPolicy) {
		networks = nil
		for _, network := range p.current.Networks {
			networks = append(networks, policy.Network{CIDR: network.String()})
		}
	}
	marks := map[string]string{labelServer: server}
	add := func(kind kinds.ID, name string, spec any) policy.Reference {
		p.objects = append(p.objects, p.object(kind, name, marks, spec))
		return policy.Reference{Group: policy.Group, Kind: kinds.Get(kind).Name, Name: name}
	}
	admit := func(name string, required ...policy.Reference) {
		target := policy.Reference{Group: policy.Group, Kind: kinds.Get(kinds.Server).Name, Name: server}
		add(kinds.AuthorizationPolicy, name, policy.AuthorizationPolicySpec{TargetRef: target, RequiredAuthenticationRefs: required})
	}

	meshed := slices.DeleteFunc(slices.Clone(callers), func(identity string) bool { return identity == "" })
	var from []policy.Reference
	if len(meshed) > 0 && needsCluster(accessPolicy) {
		from = append(from, add(kinds.NetworkAuthentication, name+clusterSuffix, policy.NetworkAuthenticationSpec{Networks: networks}))
	}
	for i, identities := range slices.Collect(slices.Chunk(meshed, maxIdentities)) {
		part := name
		if i > 0 {
			part = p.freeName(name, "")
		}
		admit(part, append([]policy.Reference{add(kinds.MeshTLSAuthentication, part, p.authentication(identities))}, from...)...)
	}
	if len(meshed) < len(callers) {
		name, marks[policy.LabelReview] = name+unmeshedSuffix, "unmeshed"
		admit(name, add(kinds.NetworkAuthentication, name, policy.NetworkAuthenticationSpec{Networks: networks}))
	}
}

// authentication names ServiceAccounts if it can, since those mean the same in a cluster with another trust domain.
func (p *planner) authentication(identities []string) (spec policy.MeshTLSAuthenticationSpec) {
	for _, identity := range identities {
		account, ok := p.account(identity)
		if !ok {
			return policy.MeshTLSAuthenticationSpec{Identities: identities}
		}
		spec.IdentityRefs = append(spec.IdentityRefs, account)
	}
	return spec
}

// account returns the ServiceAccount that has an identity in this mesh.
func (p *planner) account(identity string) (account policy.Reference, ok bool) {
	both, ours := strings.CutSuffix(identity, strings.TrimPrefix(p.current.Identity("", ""), "."))
	dot := strings.LastIndexByte(both, '.')
	if !ours || dot <= 0 || strings.Contains(both, "/") {
		return account, false
	}
	return policy.Reference{Kind: "ServiceAccount", Name: both[:dot], Namespace: both[dot+1:]}, true
}

// print returns the objects, with those of each Server together.
func (p *planner) print() (text []byte, _ error) {
	slices.SortFunc(p.objects, func(a, b *kinds.Object) int {
		return cmp.Or(cmp.Compare(a.Labels[labelServer], b.Labels[labelServer]),
			cmp.Compare(slices.Index(written(), a.Kind), slices.Index(written(), b.Kind)), cmp.Compare(a.Name, b.Name))
	})
	for _, object := range p.objects {
		printed, err := yaml.Marshal(p.document(object.Kind, object.Name, object.Labels, p.specOf(object)))
		if err = cmp.Or(object.Err(), err); err != nil {
			return nil, fmt.Errorf("writing %s %s: %w", kinds.Get(object.Kind).Name, object.Name, err)
		}
		text = append(text, "---\n"...)
		if needsReview(object) {
			text = append(text, reviewComment...)
		}
		text = append(text, printed...)
	}
	return text, nil
}

func needsReview(object *kinds.Object) bool {
	return object.Kind == kinds.NetworkAuthentication && object.Labels[policy.LabelReview] != ""
}

func (p *planner) specOf(object *kinds.Object) any {
	switch typed := object.Spec.(type) {
	case *policy.MeshTLSAuthentication:
		return typed.Spec
	case *policy.NetworkAuthentication:
		return typed.Spec
	case *policy.AuthorizationPolicy:
		return typed.Spec
	case *policy.Server:
		spec := typed.Spec
		if spec.ProxyProtocol == policy.ProtocolUnknown {
			spec.ProxyProtocol = "" // The API server filled that in.
		}
		if p.Enforce {
			spec.AccessPolicy = deny
		}
		return spec
	}
	return nil
}
