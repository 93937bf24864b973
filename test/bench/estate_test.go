package bench_test

import (
	"encoding/json"
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/test/harness"
)

const (
	servicesPerNamespace = 10
	// callers is the MeshTLSAuthentication, in the namespace apps, that every AuthorizationPolicy requires.
	callers = "callers"
)

// An estate is a large cluster for destination to serve. Service i has the pods from i*podsPerService on.
type estate struct {
	*harness.Cluster

	model       model
	namespaceOf func(service int) string
	services    int
	// flags are those with which destination gets its certificate.
	flags []string
	// edits counts the changes so far, so that each can be told from the last.
	edits int
}

func byTeam(service int) string { return fmt.Sprint("team-", service/servicesPerNamespace) }

func newEstate(b *testing.B, namespaceOf func(int) string) *estate {
	b.Helper()
	c := harness.Start(b)
	install(b, c)
	c.Admin.Apply(b, "---\n"+serviceRange)
	start(b, c, names.Injector)
	e := &estate{Cluster: c, model: admitModel(b, c), namespaceOf: namespaceOf, flags: identityFlags(b, c)}
	c.Store(b, custom(kinds.MeshTLSAuthentication, apps, callers, callersSpec(0), acceptedStatus))
	return e
}

// identityFlags starts identity, and returns the flags with which destination gets its certificate there.
func identityFlags(b *testing.B, c *harness.Cluster) []string {
	name := names.Workload(names.Destination)
	template := must(c.Admin.Client.AppsV1().Deployments(home).Get(b.Context(), name, metav1.GetOptions{})).Spec.Template
	template.Name = name
	pod := must(c.Admin.Client.CoreV1().Pods(home).Create(b.Context(), &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}, metav1.CreateOptions{}))
	return []string{"--identity-addr", start(b, c, names.Identity).Addr, "--token-file", writeFile(b, identityToken(b, c, pod))}
}

func span[T harness.Object](from, to int, objectAt func(int) T) []harness.Object {
	return copies(to-from, func(i int) T { return objectAt(from + i) })
}

// growTo adds Services until there are so many, with their pods, nodes and namespaces.
func (e *estate) growTo(b *testing.B, services int) {
	b.Helper()
	from := e.services
	e.services = services
	var namespaces []harness.Object
	for i := from; i < services; i++ {
		if i == 0 || e.namespaceOf(i) != e.namespaceOf(i-1) {
			namespaces = append(namespaces, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: e.namespaceOf(i)}})
		}
	}
	e.Store(b, namespaces...)
	e.Store(b, span(from*podsPerService/podsPerNode, services*podsPerService/podsPerNode+1, func(i int) *corev1.Node {
		return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("node-", i)}}
	})...)
	e.Store(b, span(from*podsPerService, services*podsPerService, e.pod)...)
	e.Store(b, span(from, services, e.address)...)
	e.Store(b, span(from, services, e.service)...)
	e.Store(b, span(from, services, e.slice)...)
}

func podIP(i int) string { return fmt.Sprintf("10.%d.%d.%d", 1+i/62500, i/250%250, i%250+1) }

// serviceRange is added to the cluster after the install, whose own Services have random addresses in the first range.
const serviceRange = "{apiVersion: networking.k8s.io/v1, kind: ServiceCIDR, metadata: {name: estate}, spec: {cidrs: [10.97.0.0/16]}}"

func serviceIP(i int) string { return fmt.Sprintf("10.97.%d.%d", i/250, i%250+1) }

func (e *estate) pod(i int) *corev1.Pod {
	pod := e.model.podCopy(i)
	pod.Namespace, pod.Spec.NodeName = e.namespaceOf(i/podsPerService), fmt.Sprint("node-", i/podsPerNode)
	pod.Status.PodIP, pod.Status.PodIPs = podIP(i), []corev1.PodIP{{IP: podIP(i)}}
	return pod
}

func (e *estate) service(i int) *corev1.Service {
	s := service(i)
	s.Namespace, s.Spec.ClusterIP, s.Spec.ClusterIPs = e.namespaceOf(i), serviceIP(i), []string{serviceIP(i)}
	return s
}

// address is the API server's record of a Service's IP address. Without it, the server would be busy writing one.
func (e *estate) address(i int) *networkingv1.IPAddress {
	return &networkingv1.IPAddress{
		ObjectMeta: metav1.ObjectMeta{Name: serviceIP(i), CreationTimestamp: metav1.Now(), Labels: map[string]string{
			networkingv1.LabelIPAddressFamily: string(corev1.IPv4Protocol), networkingv1.LabelManagedBy: "ipallocator.k8s.io",
		}},
		Spec: networkingv1.IPAddressSpec{ParentRef: &networkingv1.ParentReference{Resource: "services", Namespace: e.namespaceOf(i), Name: serviceName(i)}},
	}
}

func (e *estate) replicaSet(i int) *appsv1.ReplicaSet {
	owner := metav1.OwnerReference{APIVersion: "apps/v1", Kind: "Deployment", Name: serviceName(i), UID: e.model.deployment.UID, Controller: new(true)}
	return &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: e.namespaceOf(i), Name: serviceName(i) + "-" + hash, OwnerReferences: []metav1.OwnerReference{owner}},
		Spec:       appsv1.ReplicaSetSpec{Selector: e.model.deployment.Spec.Selector, Template: e.model.deployment.Spec.Template},
	}
}

func (e *estate) podsOf(service int) (pods []*corev1.Pod) {
	for i := range podsPerService {
		pods = append(pods, e.pod(service*podsPerService+i))
	}
	return pods
}

func (e *estate) slice(i int) *discoveryv1.EndpointSlice { return sliceOf(serviceName(i), e.podsOf(i)) }

func sliceOf(service string, pods []*corev1.Pod) *discoveryv1.EndpointSlice {
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Namespace: pods[0].Namespace, Name: service, Labels: map[string]string{discoveryv1.LabelServiceName: service}},
		AddressType: discoveryv1.AddressTypeIPv4, Ports: []discoveryv1.EndpointPort{{Name: new("http"), Port: new(int32(8080))}},
	}
	for _, pod := range pods {
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{
			Addresses: []string{pod.Status.PodIP}, NodeName: &pod.Spec.NodeName, Conditions: discoveryv1.EndpointConditions{Ready: new(true)},
			TargetRef: &corev1.ObjectReference{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		})
	}
	return slice
}

// Each object is stored with the status that its controllers would give it, as in a cluster that has been running for a while.
const (
	since          = `message: "", lastTransitionTime: "2026-01-01T00:00:00Z"`
	isAccepted     = `{type: Accepted, status: "True", reason: Accepted, observedGeneration: 1, ` + since + `}`
	hasNoWarning   = `{type: Warning, status: "False", reason: NoWarnings, observedGeneration: 1, ` + since + `}`
	isResolved     = `{type: ResolvedRefs, status: "True", reason: ResolvedRefs, observedGeneration: 1, ` + since + `}`
	acceptedStatus = `{conditions: [` + isAccepted + `, ` + hasNoWarning + `]}`
	peerConditions = `[{type: Accepted, status: "True", reason: Accepted, ` + since + `},
		{type: ResolvedRefs, status: "True", reason: ResolvedRefs, ` + since + `}]`
)

// addPolicies gives each of the first Services a Server, an AuthorizationPolicy for that, and an HTTPRoute.
func (e *estate) addPolicies(b *testing.B, services int) {
	b.Helper()
	e.Store(b, copies(services, func(i int) *unstructured.Unstructured {
		spec := fmt.Sprintf("{podSelector: {matchLabels: {app: %s}}, port: http, proxyProtocol: HTTP/1}", serviceName(i))
		return custom(kinds.Server, e.namespaceOf(i), serviceName(i), spec, acceptedStatus)
	})...)
	e.Store(b, copies(services, func(i int) *unstructured.Unstructured {
		spec := fmt.Sprintf(`{targetRef: {group: policy.linkerd.io, kind: Server, name: %s},
			requiredAuthenticationRefs: [{group: policy.linkerd.io, kind: MeshTLSAuthentication, namespace: %s, name: %s}]}`, serviceName(i), apps, callers)
		return custom(kinds.AuthorizationPolicy, e.namespaceOf(i), serviceName(i), spec, acceptedStatus)
	})...)
	e.Store(b, copies(services, func(i int) *unstructured.Unstructured {
		status := fmt.Sprintf(`{parents: [{parentRef: %[1]s, controllerName: %[2]s, conditions: [%[3]s, %[4]s, %[5]s]},
			{parentRef: %[1]s, controllerName: linkerd.io/policy-controller, conditions: %[6]s}]}`,
			e.parent(i), names.StatusController(home), isAccepted, hasNoWarning, isResolved, peerConditions)
		return custom(kinds.HTTPRoute, e.namespaceOf(i), serviceName(i), e.routeSpec(i, 0), status)
	})...)
}

func (e *estate) parent(service int) string {
	return fmt.Sprintf("{group: core, kind: Service, namespace: %s, name: %s, port: 80}", e.namespaceOf(service), serviceName(service))
}

// editMark is in the route's path or the client's identity after an edit, and so in the messages that tell of it.
func editMark(edit int) string { return fmt.Sprintf("%s%04d", markPrefix, edit) }

const markPrefix = "edit-"

func (e *estate) routeSpec(service, edit int) string {
	return fmt.Sprintf("{parentRefs: [%s], rules: [{matches: [{path: {type: PathPrefix, value: /%s}}], backendRefs: [{name: %s, port: 80}]}]}",
		e.parent(service), editMark(edit), serviceName(service))
}

func callersSpec(edit int) string {
	return fmt.Sprintf("{identities: [%s]}", meshIdentity(editMark(edit), apps))
}

func custom(id kinds.ID, namespace, name, spec, status string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	must(0, json.Unmarshal(must(yaml.YAMLToJSON(fmt.Appendf(nil, "{spec: %s, status: %s}", spec, status))), &object.Object))
	object.SetGroupVersionKind(kinds.Get(id).GroupVersionKind())
	object.SetNamespace(namespace)
	object.SetName(name)
	object.SetGeneration(1)
	object.SetCreationTimestamp(metav1.Now())
	return object
}

// edit replaces an object's spec through the API server.
func (e *estate) edit(b *testing.B, id kinds.ID, namespace, name, spec string) {
	patch := must(yaml.YAMLToJSON([]byte("{spec: " + spec + "}")))
	objects := e.Admin.Dynamic.Resource(kinds.Get(id).GroupVersionResource()).Namespace(namespace)
	must(objects.Patch(b.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{}))
}
