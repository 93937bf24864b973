package routing_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"example.com/linkerd/internal/authz"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/routing"
	"example.com/linkerd/internal/serviceport"
)

// A cluster is a routing.Source whose scope is every namespace but "hidden".
type cluster struct {
	authz.List

	services map[routing.Key]*corev1.Service
}

// meshOf reads objects as YAML. Each is newer than the one before it, and the Services v1 and v2 of shop are always there.
func meshOf(t *testing.T, documents ...string) routing.Mesh {
	t.Helper()
	c := &cluster{services: map[routing.Key]*corev1.Service{}}
	for i, document := range append(documents, service("v1", "", "{port: 80}"), service("v2", "", "{port: 80}")) {
		text, err := yaml.YAMLToJSON([]byte(document))
		if err != nil {
			t.Fatalf("%v\n%s", err, document)
		}
		var meta metav1.PartialObjectMetadata
		_ = yaml.Unmarshal(text, &meta)
		if kind, ok := kinds.Find(meta.GroupVersionKind().Group, meta.Kind); ok {
			c.List = append(c.List, kind.Decode(text))
			c.List[len(c.List)-1].Created = int64(i)
			continue
		}
		decoded := &corev1.Service{}
		if err := yaml.Unmarshal(text, decoded); err != nil {
			t.Fatal(err)
		}
		c.services[routing.Key{Namespace: meta.Namespace, Name: meta.Name}] = decoded
	}
	return routing.Mesh{Source: c, ClusterDomain: "cluster.local", Networks: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}}
}

func (c *cluster) Sees(namespace string) bool { return namespace != "hidden" }

func (c *cluster) Namespaces(of ...kinds.ID) (found []string) {
	for _, object := range c.List {
		if slices.Contains(of, object.Kind) && !slices.Contains(found, object.Namespace) {
			found = append(found, object.Namespace)
		}
	}
	return found
}

func (c *cluster) Routes(namespace string, parent routing.Parent) []*kinds.Object {
	return slices.DeleteFunc(slices.Clone(c.List), func(object *kinds.Object) bool {
		return object.Namespace != namespace || !slices.Contains(routing.Parents(object), parent)
	})
}

func (c *cluster) RoutedService(key routing.Key) *routing.Service {
	if service := c.services[key]; service != nil {
		return routing.ReadService(service)
	}
	return nil
}

func (c *cluster) Opaque(key routing.Key, number uint16) bool {
	service := c.services[key]
	return service != nil && slices.ContainsFunc(service.Spec.Ports, func(port corev1.ServicePort) bool {
		annotated, _, _ := serviceport.Annotated(service)
		return port.Port == int32(number) && serviceport.MarkedOpaque(port, annotated)
	})
}

func service(name, annotations, ports string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {namespace: shop, name: %s, annotations: {%s}}, spec: {ports: [%s]}}",
		name, annotations, ports)
}

// object takes a name as NAMESPACE/NAME, or as a name in shop.
func object(kind, name, spec string) string {
	namespace, name, qualified := strings.Cut(name, "/")
	if !qualified {
		namespace, name = "shop", namespace
	}
	apiVersion := map[string]string{"EgressNetwork": "policy.linkerd.io/v1alpha1", "ServiceProfile": "linkerd.io/v1alpha2"}[kind]
	if apiVersion == "" {
		apiVersion = "gateway.networking.k8s.io/v1"
	}
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {namespace: %s, name: %s}, spec: {%s}}", apiVersion, kind, namespace, name, spec)
}

func onWeb(more string) string {
	return "parentRefs: [{group: '', kind: Service, namespace: shop, name: web" + more + "}], "
}

var _ routing.Source = (*cluster)(nil)
