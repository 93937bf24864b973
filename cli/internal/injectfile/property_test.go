package injectfile

import (
	"encoding/json"
	"errors"
	"flag"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/pkg/inject"
)

var seeds = flag.Uint64("seeds", 60, "how many manifests each property test generates")

func eachManifest(t *testing.T, check func(g *generator, manifest string)) {
	t.Helper()
	for seed := range *seeds {
		g := &generator{Rand: rand.New(rand.NewPCG(seed, 0))}
		manifest := g.manifest()
		if check(g, manifest); t.Failed() {
			t.Fatalf("seed %d:\n%s", seed, manifest)
		}
	}
}

// kubectlReads returns the objects of a manifest, by way of kubectl's decoder rather than the editor's.
func kubectlReads(t *testing.T, manifest string) (objects []map[string]any) {
	t.Helper()
	decoder := utilyaml.NewYAMLOrJSONDecoder(strings.NewReader(manifest), 4096)
	for {
		var object map[string]any
		if err := decoder.Decode(&object); errors.Is(err, io.EOF) {
			return objects
		} else if err != nil {
			t.Fatalf("kubectl cannot read this: %v\n%s", err, manifest)
		}
		items, isList := object["items"].([]any)
		for _, item := range items {
			objects = append(objects, item.(map[string]any))
		}
		if object != nil && !isList {
			objects = append(objects, object)
		}
	}
}

// eachPod replaces each workload's pod, and drops the empty fields that the API server would.
func eachPod(objects []map[string]any, change func(owner inject.Owner, pod map[string]any)) []map[string]any {
	for _, object := range objects {
		kind, isWorkload := workloadKinds[object["kind"].(string)]
		if !isWorkload {
			continue
		}
		var owner inject.Owner
		if len(kind.template) > 0 {
			owner.Kind = object["kind"].(string)
			owner.Name, _, _ = unstructured.NestedString(object, "metadata", "name")
		}
		found, _, _ := unstructured.NestedFieldNoCopy(object, kind.template...)
		pod := found.(map[string]any)
		dropEmpty(pod)
		change(owner, pod)
	}
	return objects
}

func dropEmpty(pod map[string]any) {
	for _, path := range [][]string{{"metadata", "labels"}, {"metadata", "annotations"}, {"metadata"}, {"spec", "initContainers"}, {"spec", "volumes"}} {
		value, _, _ := unstructured.NestedFieldNoCopy(pod, path...)
		if text, _ := json.Marshal(value); string(text) == "null" || len(text) == len("{}") {
			unstructured.RemoveNestedField(pod, path...)
		}
	}
}

func annotatePod(t *testing.T, pod map[string]any, key, value string) {
	t.Helper()
	if err := unstructured.SetNestedField(pod, value, "metadata", "annotations", key); err != nil {
		t.Fatal(err)
	}
}

func TestInjectAddsTheAnnotationAndNothingElse(t *testing.T) {
	t.Parallel()
	eachManifest(t, func(_ *generator, manifest string) {
		injected := mustInject(t, manifest, Options{})
		want := eachPod(kubectlReads(t, manifest), func(_ inject.Owner, pod map[string]any) { annotatePod(t, pod, names.Inject, enabled) })
		if diff := cmp.Diff(want, eachPod(kubectlReads(t, injected), func(inject.Owner, map[string]any) {})); diff != "" {
			t.Errorf("(-want +got):\n%s\n%s", diff, injected)
		}
		if again := mustInject(t, injected, Options{}); again != injected {
			t.Errorf("a second inject changed it:\n%s", cmp.Diff(injected, again))
		}
	})
}

func TestUninjectGivesBackTheInput(t *testing.T) {
	t.Parallel()
	install := testInstall(t)
	eachManifest(t, func(g *generator, manifest string) {
		for _, manual := range []bool{false, true} {
			injected := mustInject(t, manifest, Options{Install: install, Manual: manual, Annotations: pick(g, nil, nil,
				map[string]string{"config.linkerd.io/proxy-enable-native-sidecar": "false", "config.linkerd.io/enable-debug-sidecar": "true"},
				map[string]string{"config.linkerd.io/proxy-cpu-limit": pick(g, "1", "750m"), names.Inject: "ingress"},
			)})
			if diff := cmp.Diff(manifest, mustUninject(t, injected)); diff != "" {
				t.Errorf("manual=%t (-want +got):\n%s\n%s", manual, diff, injected)
				return
			}
		}
	})
}

func TestManualAgreesWithTheWebhook(t *testing.T) {
	t.Parallel()
	install := testInstall(t)
	// These say who injected, and how to undo it.
	forget := func(_ inject.Owner, pod map[string]any) {
		for _, key := range []string{names.Inject, "linkerd.io/created-by", "linkerd.io/undo"} {
			unstructured.RemoveNestedField(pod, "metadata", "annotations", key)
		}
	}
	eachManifest(t, func(_ *generator, manifest string) {
		want := eachPod(kubectlReads(t, mustInject(t, manifest, Options{})), func(owner inject.Owner, pod map[string]any) {
			raw, _ := json.Marshal(pod)
			result, err := install.injector.Inject(inject.Request{Pod: raw, Owner: owner})
			if err == nil {
				raw, err = result.Patch.Apply(raw)
			}
			if err == nil {
				clear(pod)
				err = json.Unmarshal(raw, &pod)
			}
			if err != nil || result.Skip != inject.NotSkipped {
				t.Fatalf("the webhook's engine: %v %s", err, result.Reason)
			}
			forget(owner, pod)
		})
		injected := mustInject(t, manifest, Options{Install: install, Manual: true})
		if diff := cmp.Diff(want, eachPod(kubectlReads(t, injected), forget)); diff != "" {
			t.Errorf("(-webhook +manual):\n%s\n%s", diff, injected)
		}
	})
}
