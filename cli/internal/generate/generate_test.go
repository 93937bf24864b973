package generate

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"example.com/linkerd/cli/internal/inspect"
	"example.com/linkerd/internal/authz"
	"example.com/linkerd/internal/meshpod"
	"example.com/linkerd/pkg/inject"
	"example.com/linkerd/test/golden"
)

func TestOutput(t *testing.T) {
	w := newWorld(t)
	web, db := w.deploy("web", open), w.deploy("db", "cluster-authenticated")
	w.send(web, 80, identity("gateway"), identity("a.b"), unmeshed)
	w.send(web, 4191, unmeshed)
	web.Counts[inspect.Series{Port: 81, Outcome: authz.Allowed, Exempt: true}]++
	w.send(db, 80, identity("web"), unmeshed)
	golden.Equal(t, "testdata/shop.yaml", w.generate(false,
		"Observed deployment/db for 60m, deployment/web for 60m", "Less than a day", "Review NetworkAuthentication web-80-unmeshed",
		"Port 81 of deployment/web gets no Server", "Server db-80 keeps its port's policy",
		"Port 80 of deployment/db has refused clients with no"))
}

// hazards are objects of the user's that a careless Server or name would replace, overlap or bring to life.
func hazards() []string {
	const server = "{group: policy.linkerd.io, kind: Server, name: %s}"
	everyone := func(name, target string) string {
		return "{kind: AuthorizationPolicy, metadata: {name: " + name + "}, spec: {targetRef: " + target + ", requiredAuthenticationRefs: []}}"
	}
	return []string{
		"{kind: Server, metadata: {name: strict}, spec: {podSelector: {matchLabels: {app: w0}}, port: 80}}",
		"{kind: Server, metadata: {name: w0-81}, spec: {podSelector: {matchLabels: {version: v1}}, port: 81, accessPolicy: all-authenticated}}",
		everyone("whole", "{kind: Namespace, name: shop}"),
		everyone("dangling", fmt.Sprintf(server, "w1-80")),
		"{kind: AuthorizationPolicy, metadata: {name: unresolved}, spec: {targetRef: " + fmt.Sprintf(server, "strict") +
			", requiredAuthenticationRefs: [{group: policy.linkerd.io, kind: MeshTLSAuthentication, name: w2-80}]}}",
		"{kind: ServerAuthorization, metadata: {name: any}, spec: {server: {selector: {}}, client: {unauthenticated: true}}}",
		"{kind: HTTPRoute, metadata: {name: narrow}, spec: {parentRefs: [" + fmt.Sprintf(server, "w2-81") +
			"], rules: [{matches: [{path: {value: /only}}]}]}}",
	}
}

func randomWorld(t *testing.T, random *rand.Rand) (w *world, possible []call) {
	defaults := []string{open, open, open, audit, deny, "all-authenticated", "cluster-authenticated", "cluster-unauthenticated"}
	w = newWorld(t)
	for i := range 3 {
		policy := defaults[random.IntN(len(defaults))]
		for range 1 + random.IntN(2) {
			if random.IntN(10) == 0 {
				policy = defaults[random.IntN(len(defaults))]
			}
			pod := w.deploy(fmt.Sprint("w", i), policy)
			pod.Labels["version"] = fmt.Sprint("v", random.IntN(3))
			if random.IntN(8) == 0 {
				pod.Proxy.RequireIdentity, _ = inject.ParsePorts("81")
			}
			for _, client := range []string{unmeshed, identity("a"), identity("b"), "spiffe://other/c"} {
				possible = append(possible, call{pod, 80, client, inCluster}, call{pod, 80, client, outside},
					call{pod, 81, client, inCluster}, call{pod, 81, client, outside})
			}
		}
	}
	for _, hazard := range hazards() {
		if random.IntN(4) == 0 {
			w.apply(hazard)
		}
	}
	return w, possible
}

func TestNothingIsOpenedAndNothingSeenIsRefused(t *testing.T) {
	tightened := 0
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		w, possible := randomWorld(t, random)
		before, seen := map[call]bool{}, map[call]bool{}
		for _, c := range possible {
			series, admitted := w.judge(c)
			if before[c], seen[c] = admitted, random.IntN(6) == 0; seen[c] {
				c.to.Counts[series]++
			}
		}
		trial, enforced := w.generate(false), w.generate(true)
		w.apply(trial)
		if i := slices.IndexFunc(possible, func(c call) bool { return w.admits(c) != before[c] }); i >= 0 {
			t.Fatalf("seed %d: the verdict on %v is changed by:\n%s", seed, possible[i], trial)
		}
		slices.Reverse(w.pods)
		if w.generate(false) != trial || w.generate(true) != enforced {
			t.Fatalf("seed %d: the output changes once it is applied:\n%s", seed, trial)
		}
		w.apply(enforced)
		for _, c := range possible {
			if after := w.admits(c); after != before[c] && (after || seen[c]) {
				t.Fatalf("seed %d: %v was admitted: %t, and is admitted: %t, by:\n%s", seed, c, before[c], after, enforced)
			} else if after != before[c] {
				tightened++
			}
		}
		if w.generate(false) != enforced {
			t.Fatalf("seed %d: an enforced Server is printed in another form", seed)
		}
		w.expectNoOverlap()
	}
	if tightened < 300 {
		t.Errorf("enforcing refused only %d calls", tightened)
	}
}

func (w *world) expectNoOverlap() {
	var pods []*meshpod.Pod
	for _, pod := range w.pods {
		pods = append(pods, pod.Pod)
	}
	for _, finding := range w.current.Review("shop", pods) {
		if finding.Reason == authz.ReasonOverlap {
			w.Fatalf("%s: %s", finding.Object.Name, finding.Message)
		}
	}
}

func TestACallerFromALaxerTimeIsLeftOut(t *testing.T) {
	w := newWorld(t)
	web := w.deploy("web", open)
	w.send(web, 80, unmeshed, identity("a"))
	web.Proxy.PolicyChosen, w.current.Mesh.Proxy.DefaultInboundPolicy = false, "all-authenticated"
	text := w.generate(false)
	if strings.Contains(text, "unmeshed") || strings.Contains(text, audit) || !strings.Contains(text, "name: a\n") {
		t.Errorf("got:\n%s", text)
	}

	// A user who may not read the install's default learns of the change from the proxy.
	w.send(web, 4191, unmeshed)
	w.current.Mesh.Proxy.DefaultInboundPolicy, w.current.Settings.Assumed = open, "Assumed."
	if text := w.generate(false, "you may not read the mesh's settings"); text != "" {
		t.Errorf("got:\n%s", text)
	}
}

func TestLaterRunsKeepWhatWasReviewed(t *testing.T) {
	w := newWorld(t)
	web := w.deploy("web", open)
	w.send(web, 80, identity("early"), unmeshed)
	w.apply(strings.NewReplacer("0.0.0.0/0", "192.0.2.0/24", "::/0", "2001:db8::/32").Replace(w.generate(false)))

	// A rollout loses the counts, and then a new caller comes.
	clear(web.Counts)
	w.send(web, 80, identity("late"), unmeshed)
	w.refusesToPlan(true, "Server web-80: ServiceAccount shop/late\n")
	w.apply(w.generate(false, "has had calls from ServiceAccount shop/late", "Check that its networks hold them"))
	w.apply(w.generate(true))
	for c, want := range map[call]bool{
		{web, 80, identity("early"), inCluster}: true, {web, 80, identity("late"), inCluster}: true, {web, 80, unmeshed, "192.0.2.1"}: true,
		{web, 80, identity("new"), inCluster}: false, {web, 80, unmeshed, inCluster}: false,
	} {
		if w.admits(c) != want {
			t.Errorf("%q from %s is admitted: %t", c.identity, c.ip, !want)
		}
	}
}

func TestSelectors(t *testing.T) {
	for _, test := range []struct {
		name          string
		first, second map[string]string
		want, note    string
	}{
		{
			"a rollout by another controller", map[string]string{"app": "web", "rollouts-pod-template-hash": "f00", "version": "1"},
			map[string]string{"app": "web", "rollouts-pod-template-hash": "ba4"}, "name: web-80\n.*matchLabels:\n      app: web\n  port", "",
		},
		{"a value that looks like a number", map[string]string{"app": "1e3"}, nil, `app: "1e3"`, ""},
		{"no lasting label", map[string]string{"hash": "f00"}, nil, "", "no label that is sure to last"},
		{"labels of two workloads", map[string]string{"app": "web"}, map[string]string{"app": "web", "run": "x"}, "", "also select pod"},
	} {
		t.Run(test.name, func(t *testing.T) {
			w := newWorld(t)
			first, second := w.deploy("web-f00", open), w.deploy("web-ba4", open)
			first.Labels, second.Labels = test.first, test.second
			w.send(first, 80, identity("a"))
			text := w.generate(false, test.note)
			for part := range strings.SplitSeq(test.want, ".*") {
				if !strings.Contains(text, part) || test.want == "" && text != "" {
					t.Errorf("want %q, got:\n%s", part, text)
				}
			}
		})
	}
}

func TestOddNamesAndManyCallers(t *testing.T) {
	w := newWorld(t)
	long := strings.Repeat("a", 47) + "._B"
	first, second := w.deploy(long+"1", open), w.deploy(long+"2", open)
	w.send(first, 80, "*.shop.serviceaccount.identity.linkerd.cluster.local", "a\n---\nkind: Secret", "true")
	for i := range maxIdentities + 1 {
		w.send(second, 80, identity(fmt.Sprint("client-", i)))
	}
	w.apply(w.generate(true, `The identity "*.shop`, `The identity "a\n---`))
	if !w.admits(call{first, 80, "true", inCluster}) || w.admits(call{first, 80, identity("client-1"), inCluster}) {
		t.Error("the first port does not admit exactly its caller")
	}
	for series := range second.Counts {
		if !w.admits(call{second, 80, series.Identity, inCluster}) {
			t.Fatalf("%s is refused", series.Identity)
		}
	}
}

func TestPodsThatCannotBeRead(t *testing.T) {
	w := newWorld(t)
	w.refusesToPlan(false, "no pod in the namespace shop")
	w.deploy("web", open).unread = errors.New("forbidden")
	w.refusesToPlan(false, "no proxy could be read; pod web-a: forbidden")
	w.send(w.deploy("web", open), 80, identity("a"))
	w.generate(false, "Could not read pod web-a, so its callers may be missing: forbidden")
	w.refusesToPlan(true, "could refuse the callers of pod web-a")
}
