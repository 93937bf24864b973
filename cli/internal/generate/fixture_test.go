package generate

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"example.com/linkerd/cli/internal/inspect"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/policies"
	"example.com/linkerd/internal/authz"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/meshpod"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/pkg/inject"
)

const (
	inCluster = "10.1.2.3"
	outside   = "203.0.113.7"
	unmeshed  = ""
)

func now() time.Time { return time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC) }

func identity(account string) string {
	return names.MeshIdentity(account, "shop", "linkerd", "cluster.local")
}

// A world is the namespace shop, whose proxies judge and count calls by the policy that has been applied.
type world struct {
	*testing.T

	current *policies.Policy
	pods    []*pod
}

func newWorld(t *testing.T) *world {
	t.Helper()
	mesh, err := config.DefaultMesh("linkerd")
	if err != nil {
		t.Fatal(err)
	}
	settings, err := policies.NewSettings(mesh, nil)
	if err != nil {
		t.Fatal(err)
	}
	return &world{T: t, current: settings.Of(nil)}
}

// deploy adds a pod of a Deployment, which has run for an hour and declares the ports 80 and 81.
func (w *world) deploy(name, defaultPolicy string) *pod {
	watched, _ := inject.ParsePorts("80,81")
	added := &pod{
		Pod: &meshpod.Pod{
			Workload: meshpod.Workload{
				NamespacedName: types.NamespacedName{Namespace: "shop", Name: name + "-" + string(rune('a'+len(w.pods)))},
				OwnerKind:      "deployment", OwnerName: name,
			},
			Labels: map[string]string{"linkerd.io/proxy-deployment": name, "app": name},
			Proxy: &meshpod.Proxy{
				AdminPort: 4191, Policy: defaultPolicy, PolicyChosen: true, Watched: watched, Ports: []meshpod.Port{{Number: 80}, {Number: 81}},
			},
		},
		Traffic: inspect.Traffic{Since: now().Add(-time.Hour), Counts: map[inspect.Series]float64{}},
	}
	w.pods = append(w.pods, added)
	return added
}

// apply replaces the objects of the same kind and name, as kubectl does.
func (w *world) apply(text string) {
	w.Helper()
	list, err := objects.Decode([]byte(text))
	if err != nil {
		w.Fatalf("%v in:\n%s", err, text)
	}
	all := slices.Clone(w.current.All)
	for _, item := range list {
		item.SetNamespace("shop")
		kind, _ := kinds.Find("policy.linkerd.io", item.GetKind())
		object := policies.Decode(kind, item)
		if object.Err() != nil {
			w.Fatalf("%v in:\n%s", object.Err(), text)
		}
		all = slices.DeleteFunc(all, func(old *kinds.Object) bool { return old.Kind == object.Kind && old.Name == object.Name })
		all = append(all, object)
	}
	w.current = w.current.Settings.Of(all)
}

type call struct {
	to           *pod
	port         uint16
	identity, ip string
}

func (w *world) judge(c call) (inspect.Series, bool) {
	message := w.current.Inbound(authz.Port{Pod: c.to.Pod, Number: c.port})
	request := &authz.Request{Method: "GET", Path: "/"}
	verdict := authz.Decide(message, authz.Call{Identity: c.identity, IP: netip.MustParseAddr(c.ip), Request: request})
	series := inspect.Series{
		Port: c.port, Identity: c.identity, HTTP: true, Outcome: verdict.Outcome, Authorization: verdict.Authorization.GetResource().GetName(),
	}
	if labels := message.GetLabels(); labels["kind"] == "default" {
		series.DefaultPolicy = labels["name"]
	} else {
		series.Server = labels["name"]
	}
	return series, verdict.Outcome == authz.Allowed
}

func (w *world) admits(c call) bool {
	_, admitted := w.judge(c)
	return admitted
}

func (w *world) send(to *pod, port uint16, identities ...string) {
	for _, identity := range identities {
		series, _ := w.judge(call{to, port, identity, inCluster})
		to.Counts[series]++
	}
}

func (w *world) plan(enforce bool) (*Result, error) {
	return plan(w.current, w.pods, Options{ControlPlane: "linkerd", Namespace: "shop", Enforce: enforce, Now: now()})
}

// generate returns the YAML, and expects each of notes in what is said with it.
func (w *world) generate(enforce bool, notes ...string) string {
	w.Helper()
	result, err := w.plan(enforce)
	if err != nil {
		w.Fatal(err)
	}
	for _, note := range notes {
		if said := strings.Join(result.Notes, "\n"); !strings.Contains(said, note) {
			w.Errorf("want %q in:\n%s", note, said)
		}
	}
	return string(result.YAML)
}

func (w *world) refusesToPlan(enforce bool, want string) {
	w.Helper()
	if _, err := w.plan(enforce); err == nil || !strings.Contains(err.Error(), want) {
		w.Errorf("want an error with %q, got %v", want, err)
	}
}
