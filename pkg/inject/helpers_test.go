package inject_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"example.com/linkerd/internal/config"
	"example.com/linkerd/pkg/inject"
)

const (
	prefix  = "config.linkerd.io/"
	anchors = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
	appSpec = `{containers: [{name: app, image: app, ports: [{name: http, containerPort: 8080}]}]}`
)

type values = map[string]string

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func defaults(changes ...func(*inject.Config)) inject.Config {
	c := must(config.DefaultMesh("linkerd")).Config
	c.TrustAnchors = anchors
	for _, change := range changes {
		change(&c)
	}
	return c
}

func withCNI(c *inject.Config) { c.CNIEnabled = true }

func injector(changes ...func(*inject.Config)) *inject.Injector {
	return must(inject.New(defaults(changes...)))
}

func toJSON(text string) []byte { return must(yaml.YAMLToJSON([]byte(text))) }

// settings puts the usual prefix on each key that has none.
func settings(short values) values {
	full := values{}
	for key, value := range short {
		if !strings.Contains(key, "/") {
			key = prefix + key
		}
		full[key] = value
	}
	return full
}

// podWith returns a pod that asks for a proxy.
func podWith(annotations values, spec string) []byte {
	all := settings(annotations)
	if _, set := all["linkerd.io/inject"]; !set {
		all["linkerd.io/inject"] = "enabled"
	}
	return []byte(`{"metadata":{"annotations":` + string(must(json.Marshal(all))) + `},"spec":` + string(toJSON(spec)) + `}`)
}

func shop(annotations values) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: "shop", Annotations: settings(annotations)}
}

// An outcome is a result with the pod that its patch makes.
type outcome struct {
	inject.Result
	raw   []byte
	pod   corev1.Pod
	proxy *corev1.Container
}

func run(t *testing.T, i *inject.Injector, request inject.Request) *outcome {
	t.Helper()
	result, err := i.Inject(request)
	if err != nil {
		t.Fatal(err)
	}
	o := &outcome{Result: result}
	if o.raw, err = result.Patch.Apply(request.Pod); err != nil {
		t.Fatalf("applying %s to %s: %v", result.Patch.JSON(), request.Pod, err)
	}
	if err := json.Unmarshal(o.raw, &o.pod); err != nil {
		t.Fatal(err)
	}
	o.proxy = inject.ProxyContainer(&o.pod.Spec)
	return o
}

// env returns the value of a proxy variable, named without its prefix, or "unset".
func (o *outcome) env(name string) string {
	for _, variable := range o.proxy.Env {
		if strings.TrimPrefix(variable.Name, "LINKERD2_PROXY_") == name {
			return variable.Value
		}
	}
	return "unset"
}

func (o *outcome) problems() string {
	var lines []string
	for _, problem := range o.Problems {
		lines = append(lines, problem.String())
	}
	return strings.Join(lines, "\n")
}

func containerNames(list []corev1.Container) string {
	var names []string
	for _, container := range list {
		names = append(names, container.Name)
	}
	return strings.Join(names, " ")
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func contains(t *testing.T, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("want %q in:\n%s", want, got)
		}
	}
}

func tree(text []byte) (decoded any) {
	must(0, json.Unmarshal(text, &decoded))
	return decoded
}
