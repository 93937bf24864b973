// Package policy_test holds the webhook and linkerd-destination to their promises about policy objects, on a real API server
// and with their own ServiceAccounts.
package policy_test

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	inboundpb "github.com/linkerd/linkerd2-proxy-api/go/inbound"
	"google.golang.org/grpc"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"example.com/linkerd/internal/authz"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/test/harness"
	"example.com/linkerd/test/localplane"
)

const (
	home    = names.DefaultNamespace
	timeout = 45 * time.Second

	// Parts of specs, about the pod that each namespace has.
	webPort   = "podSelector: {matchLabels: {app: web}}, port: http"
	webServer = "{group: policy.linkerd.io, kind: Server, name: web}"
	forFriend = "targetRef: " + webServer + ", requiredAuthenticationRefs: [{kind: ServiceAccount, name: friend}]"
)

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	harness.EventuallyWithin(t, timeout, what, check)
}

// A replica is a process of destination, with a connection to it.
type replica struct {
	*harness.Controller
	conn *grpc.ClientConn
}

func start(t testing.TB, p *localplane.Plane) replica {
	t.Helper()
	destination := p.StartController(t, p.DestinationSpec())
	return replica{destination, p.Dial(t, destination)}
}

func (r replica) awaitLog(t testing.TB, texts ...string) {
	t.Helper()
	eventually(t, "a line in the log", func() error {
		if r.logged(texts...) == 0 {
			return fmt.Errorf("none has %q:\n%s", texts, r.Output())
		}
		return nil
	})
}

// logged counts the lines that have all of the texts.
func (r replica) logged(texts ...string) (count int) {
	for line := range strings.Lines(r.Output()) {
		if !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(line, text) }) {
			count++
		}
	}
	return count
}

// A space is a namespace with the meshed pod "web", as one test uses it.
type space struct {
	*localplane.Plane
	t    testing.TB
	name string
}

func addPod(t testing.TB, p *localplane.Plane, namespace string) {
	t.Helper()
	pod := fmt.Sprintf(`
apiVersion: v1
kind: Pod
metadata: {namespace: %s, name: web, labels: {app: web}, annotations: {linkerd.io/inject: enabled}}
spec:
  containers:
  - name: app
    image: app
    ports: [{name: http, containerPort: 8080}, {name: grpc, containerPort: 8081}, {name: db, containerPort: 8082}]
    readinessProbe: {httpGet: {path: /ready, port: db}}
`, p.Namespace(t, namespace))
	eventually(t, "a pod in "+namespace, func() error { return p.Admin.WithStdin(pod).Kubectl(t, "create", "-f", "-").Err() })
}

func (s space) client(kind kinds.ID) dynamic.ResourceInterface {
	return s.Admin.Dynamic.Resource(kinds.Get(kind).GroupVersionResource()).Namespace(s.name)
}

// try creates an object from the entries of its spec, or replaces its spec.
func (s space) try(kind kinds.ID, name, spec string) error {
	s.t.Helper()
	object := &unstructured.Unstructured{}
	if err := yaml.UnmarshalStrict(fmt.Appendf(nil, "{metadata: {name: %s}, spec: {%s}}", name, spec), &object.Object); err != nil {
		s.t.Fatal(err)
	}
	object.SetGroupVersionKind(kinds.Get(kind).GroupVersionKind())
	_, err := s.client(kind).Apply(s.t.Context(), name, object, metav1.ApplyOptions{FieldManager: "test"})
	return err
}

func (s space) put(kind kinds.ID, name, spec string) {
	s.t.Helper()
	if err := s.try(kind, name, spec); err != nil {
		s.t.Fatal(err)
	}
}

func (s space) delete(kind kinds.ID, name string) {
	s.t.Helper()
	if err := s.client(kind).Delete(s.t.Context(), name, metav1.DeleteOptions{}); err != nil {
		s.t.Fatal(err)
	}
}

func (s space) patchStatus(kind kinds.ID, name string, how types.PatchType, patch string) {
	s.t.Helper()
	must(s.client(kind).Patch(s.t.Context(), name, how, must(yaml.YAMLToJSON([]byte(patch)))(s.t), metav1.PatchOptions{}, "status"))(s.t)
}

// A stored object is what these tests read of one.
type stored struct {
	Metadata metav1.ObjectMeta
	Status   struct {
		Conditions []metav1.Condition
		TargetRef  struct{ Group, Kind, Name string }
		Parents    []struct {
			ParentRef      struct{ Name string }
			ControllerName string
			Conditions     []metav1.Condition
		}
	}
}

func (s space) get(kind kinds.ID, name string) (object stored) {
	s.t.Helper()
	text := must(must(s.client(kind).Get(s.t.Context(), name, metav1.GetOptions{}))(s.t).MarshalJSON())(s.t)
	if err := json.Unmarshal(text, &object); err != nil {
		s.t.Fatal(err)
	}
	return object
}

// summary gives each condition as TYPE=STATUS/REASON, but only the type if all is well and nothing for a Warning that is false.
// Those of a route follow the name of their parent, and the name of their controller if that is not ours.
func (o stored) summary() string {
	words := func(conditions []metav1.Condition) string {
		var all []string
		for _, c := range conditions {
			word := fmt.Sprintf("%s=%s/%s", c.Type, c.Status, c.Reason)
			if c.Status == metav1.ConditionTrue && c.Reason == c.Type {
				word = c.Type
			}
			if c.ObservedGeneration != o.Metadata.Generation {
				word += fmt.Sprint("@", c.ObservedGeneration)
			}
			if !strings.HasPrefix(word, "Warning=False/NoWarnings") {
				all = append(all, word)
			}
		}
		return strings.Join(all, " ")
	}
	var parents []string
	for _, parent := range o.Status.Parents {
		name := strings.TrimSuffix(parent.ParentRef.Name+" by "+parent.ControllerName, " by linkerd.io/destination/"+home)
		parents = append(parents, name+": "+words(parent.Conditions))
	}
	return words(o.Status.Conditions) + strings.Join(parents, "; ")
}

func (s space) awaitStatus(kind kinds.ID, name, want string) (object stored) {
	s.t.Helper()
	eventually(s.t, fmt.Sprintf("the status of %s %s", kind, name), func() error {
		if object = s.get(kind, name); object.summary() != want {
			return fmt.Errorf("got %q, want %q: %+v", object.summary(), want, object.Status)
		}
		return nil
	})
	return object
}

// awaitReview returns once the leader has reviewed the namespace twice more, and so has made any write that it was going to.
func (s space) awaitReview() {
	s.t.Helper()
	for _, identity := range []string{"a", "b"} {
		s.put(kinds.MeshTLSAuthentication, "marker", "identities: ["+identity+".example.com]")
		s.awaitStatus(kinds.MeshTLSAuthentication, "marker", "Accepted")
	}
}

// statusWrites counts destination's attempts to write an object's status.
func (s space) statusWrites(kind kinds.ID, name string) int {
	s.t.Helper()
	resource := kinds.Get(kind).Resource() + "/status"
	return len(s.Audit(s.t, harness.Request{User: localplane.DestinationUser, Resource: resource, Namespace: s.name, Name: name}))
}

// A port follows the policy of the pod's port 8080, as its proxy does.
type port struct {
	t testing.TB

	mu sync.Mutex
	// history has a state for each message: the policy's name, and the clients that may GET /books.
	history []string
	err     error
}

func (s space) watch(r replica) *port {
	s.t.Helper()
	client := inboundpb.NewInboundServerPoliciesClient(r.conn)
	spec := &inboundpb.PortSpec{Workload: fmt.Sprintf(`{"ns":%q,"pod":"web"}`, s.name), Port: 8080}
	eventually(s.t, "destination to know the pod", func() error {
		_, err := client.GetPort(s.t.Context(), spec)
		return err
	})
	p, stream := &port{t: s.t}, must(client.WatchPort(s.t.Context(), spec))(s.t)
	go func() {
		for err := error(nil); err == nil; {
			var message *inboundpb.Server
			message, err = stream.Recv()
			p.mu.Lock()
			if p.err = err; err == nil {
				p.history = append(p.history, describe(message, s.name))
			}
			p.mu.Unlock()
		}
	}()
	return p
}

// The states of a port.
const (
	open       = "all-unauthenticated: friend stranger"
	friendOnly = "web: friend"
	closed     = "web:"
	unreadable = authz.Unreadable + ":"
)

func describe(message *inboundpb.Server, namespace string) string {
	state := []string{message.GetLabels()["name"] + ":"}
	for _, client := range []string{"friend", "stranger"} {
		if authz.Decide(message, authz.Call{
			Identity: localplane.Identity(client, namespace), IP: netip.MustParseAddr("10.1.0.9"),
			Request: &authz.Request{Method: "GET", Path: "/books"},
		}).Outcome == authz.Allowed {
			state = append(state, client)
		}
	}
	return strings.Join(state, " ")
}

func (p *port) reaches(want string) *port {
	p.t.Helper()
	eventually(p.t, fmt.Sprintf("the state %q", want), func() error {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.err != nil || len(p.history) == 0 || p.history[len(p.history)-1] != want {
			return fmt.Errorf("the states so far are %q; the stream's error is %w", p.history, p.err)
		}
		return nil
	})
	return p
}

// wasOnly checks that the stream is open, and has never given any other state.
func (p *port) wasOnly(states ...string) {
	p.t.Helper()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.err != nil || slices.ContainsFunc(p.history, func(state string) bool { return !slices.Contains(states, state) }) {
		p.t.Errorf("the port went through %q, and should have had only %q; the stream's error is %v", p.history, states, p.err)
	}
}
