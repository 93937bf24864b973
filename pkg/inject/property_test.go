package inject_test

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"example.com/linkerd/pkg/inject"
)

// randomRequest returns a pod of any shape that a manifest may have, with good and bad settings on it and on its namespace.
func randomRequest(r *rand.Rand) inject.Request {
	pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	fields := func(all ...string) string {
		return "{" + strings.Join(slices.DeleteFunc(all, func(field string) bool { return field == "" }), ", ") + "}"
	}
	some := func() values {
		chosen := values{}
		for range r.IntN(6) {
			effect := effects[r.IntN(len(effects))]
			chosen[effect.key] = pick(effect.good, effect.good, effect.bad)
		}
		return settings(chosen)
	}
	own := some()
	own[pick("example.com/a~b", "linkerd.io/created-by", "kubectl.kubernetes.io/default-container")] = pick("app", "\"\\\n{{")
	annotations := "annotations: " + string(must(json.Marshal(own)))
	metadata := "metadata: " + fields(
		pick("", "creationTimestamp: null"),
		pick("", "annotations: null", "annotations: {}", annotations, annotations, annotations),
		pick("", "labels: null", "labels: {}", "labels: {app: web}", "labels: {linkerd.io/workload-ns: mine, linkerd.io/proxy-job: mine}"))
	spec := "spec: " + fields(
		pick("", "futureField: {a: [1, 9007199254740993]}"),
		pick("", "initContainers: null", "initContainers: []", "initContainers: [{name: log, restartPolicy: Always, future: true}]"),
		pick("", "volumes: null", "volumes: []", "volumes: [{name: data, futureSource: {}}]"),
		"containers: [{name: app, ports: [{name: http, containerPort: "+pick("8080", "3306")+"}]}"+pick("", ", {name: linkerd-debug}", ", {name: b}")+"]")
	request := inject.Request{
		Pod:       toJSON(fields(pick("", "metadata: null", metadata, metadata, metadata, metadata, metadata), spec)),
		Namespace: shop(some()), Owner: inject.Owner{Kind: "Deployment", Name: "web"}, Manual: true,
	}
	if r.IntN(3) == 0 {
		request.Annotations = some()
	}
	return request
}

func forRandomPods(t *testing.T, property func(*inject.Injector, inject.Request)) {
	r := rand.New(rand.NewPCG(1, 2))
	injectors := []*inject.Injector{injector(), injector(withCNI)}
	for n := range 300 {
		request := randomRequest(r)
		if property(injectors[n%2], request); t.Failed() {
			t.Fatalf("pod %d: %s\nflags: %v", n, request.Pod, request.Annotations)
		}
	}
}

func removed(object []byte) []byte { return must(must(inject.Remove(object)).Apply(object)) }

func TestRemoveUndoesInject(t *testing.T) {
	forRandomPods(t, func(i *inject.Injector, request inject.Request) {
		o := run(t, i, request)
		equal(t, "has a proxy", o.proxy != nil, true)
		equal(t, "round trip", tree(removed(o.raw)), tree(request.Pod))
	})
}

func TestRemoveUndoesAnnotateThenInject(t *testing.T) {
	forRandomPods(t, func(i *inject.Injector, request inject.Request) {
		original := request.Pod
		request.Pod = must(must(inject.Annotate(original, settings(values{"linkerd.io/inject": "enabled", "proxy-uid": "77"}))).Apply(original))
		equal(t, "after Annotate", tree(removed(request.Pod)), tree(original))
		equal(t, "after both", tree(removed(run(t, i, request).raw)), tree(original))
	})
}

func TestInjectionIsStableAndIdempotent(t *testing.T) {
	forRandomPods(t, func(i *inject.Injector, request inject.Request) {
		first := run(t, i, request)
		equal(t, "second patch for the same pod", string(run(t, i, request).Patch.JSON()), string(first.Patch.JSON()))
		seen := map[string]bool{}
		for _, variable := range first.proxy.Env {
			equal(t, variable.Name+" is repeated", seen[variable.Name], false)
			seen[variable.Name] = true
		}
		request.Pod = first.raw
		again := run(t, i, request)
		equal(t, "operations on an injected pod", len(again.Patch), 0)
		equal(t, "refused", again.Refused(), false)
	})
}

func TestPatchOnlyAdds(t *testing.T) {
	forRandomPods(t, func(i *inject.Injector, request inject.Request) {
		for _, operation := range run(t, i, request).Patch {
			list, _, _ := strings.Cut(strings.TrimPrefix(operation.Path, "/spec/"), "/")
			onMetadata := operation.Path == "/metadata" ||
				strings.HasPrefix(operation.Path, "/metadata/annotations") || strings.HasPrefix(operation.Path, "/metadata/labels")
			if !onMetadata && (operation.Op != "add" || !slices.Contains([]string{"containers", "initContainers", "volumes"}, list)) {
				t.Errorf("%s %s", operation.Op, operation.Path)
			}
		}
	})
}

func TestWebhookAndManualAgree(t *testing.T) {
	forRandomPods(t, func(i *inject.Injector, request inject.Request) {
		manual := run(t, i, request)
		request.Manual, request.Namespace.Labels = false, values{"linkerd.io/inject": "enabled"}
		webhook := run(t, i, request)
		for _, key := range []string{"linkerd.io/created-by", "linkerd.io/undo"} {
			delete(manual.pod.Annotations, key)
			delete(webhook.pod.Annotations, key)
		}
		equal(t, "pod", webhook.pod, manual.pod)
	})
}

func TestRemoveLeavesAnUnmeshedPodAlone(t *testing.T) {
	pod := podWith(values{"linkerd.io/inject": "disabled", "proxy-uid": "5"}, `{containers: [{name: linkerd-debug}], volumes: [{name: linkerd-identity-token}]}`)
	equal(t, "operations", len(must(inject.Remove(pod))), 0)
}
