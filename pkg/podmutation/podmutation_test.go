package podmutation_test

import (
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"example.com/linkerd/pkg/podmutation"
)

const (
	header = "apiVersion: legion.planet.com/v1alpha1\nkind: PodMutation\n"

	fill      = "{}"
	overwrite = "{overwrite: true}"
	appending = "{append: true}"
	both      = "{overwrite: true, append: true}"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func toJSON(text string) []byte { return must(yaml.YAMLToJSON([]byte(text))) }

func file(strategy, template string) string {
	return header + "spec: {strategy: " + strategy + ", template: " + template + "}\n"
}

func parse(files ...string) []*podmutation.Mutation {
	return must(podmutation.Parse([]byte(strings.Join(files, "---\n"))))
}

func sameJSON(t *testing.T, what string, got, want []byte) {
	t.Helper()
	var gotTree, wantTree any
	must(0, json.Unmarshal(got, &gotTree))
	must(0, json.Unmarshal(want, &wantTree))
	if diff := cmp.Diff(wantTree, gotTree); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// apply also checks that the patch makes the pod, and that a second pass changes nothing.
func apply(t *testing.T, mutations []*podmutation.Mutation, pod []byte) podmutation.Result {
	t.Helper()
	result := must(podmutation.Apply(mutations, pod, nil))
	sameJSON(t, "patched pod", must(result.Patch.Apply(pod)), result.Pod)
	if again := must(podmutation.Apply(mutations, result.Pod, nil)); len(again.Patch) > 0 {
		t.Errorf("a second pass over %s gives %s", result.Pod, again.Patch.JSON())
	}
	return result
}

const meshed = `{initContainers: [{name: linkerd-proxy, image: p, env: [{name: A, value: a}]}], ` +
	`containers: [{name: app, image: app}], volumes: [{name: linkerd-identity-token}]}`

var merges = []struct{ name, strategy, template, pod, want string }{
	{"fills what is unset", fill, `{hostname: new, subdomain: new}`, `{hostname: old}`, `{hostname: old, subdomain: new}`},
	{"overwrites", overwrite, `{hostname: new}`, `{hostname: old, future: [1]}`, `{hostname: new, future: [1]}`},
	{"false and 0 are set in the pod", fill, `{automountServiceAccountToken: true, priority: 5}`,
		`{automountServiceAccountToken: false, priority: 0}`, `{automountServiceAccountToken: false, priority: 0}`},
	{"false and 0 are set in the template", overwrite, `{automountServiceAccountToken: false, priority: 0}`,
		`{automountServiceAccountToken: true, priority: 5}`, `{automountServiceAccountToken: false, priority: 0}`},
	{"null is unset", overwrite, `{hostname: null, subdomain: new}`, `{hostname: old, subdomain: null}`, `{hostname: old, subdomain: new}`},
	{"maps merge by key", fill, `{nodeSelector: {a/b: new, c~d: new}}`, `{nodeSelector: {a/b: old}}`, `{nodeSelector: {a/b: old, c~d: new}}`},
	{"a set list is kept", fill, `{volumes: [{name: b}], tolerations: [{key: b}]}`, `{volumes: [{name: a}]}`, `{volumes: [{name: a}], tolerations: [{key: b}]}`},
	{"a list is replaced", overwrite, `{volumes: [{name: c}], tolerations: []}`,
		`{volumes: [{name: a}, {name: b}], tolerations: [{key: a}]}`, `{volumes: [{name: c}], tolerations: []}`},
	{"a list is added to", appending, `{tolerations: [{key: a}, {key: b}]}`,
		`{tolerations: [{key: a, effect: NoExecute}, {key: b}]}`, `{tolerations: [{key: a, effect: NoExecute}, {key: b}, {key: a}]}`},
	{"items merge by name", appending, `{containers: [{name: app, image: new, env: [{name: A, value: new}, {name: B, value: new}]}]}`,
		`{containers: [{name: app, image: old, env: [{name: A, value: old}]}]}`,
		`{containers: [{name: app, image: old, env: [{name: A, value: old}, {name: B, value: new}]}]}`},
	{"ports merge by number and protocol", appending, `{containers: [{name: app, ports: [{containerPort: 53, name: tcp}, {containerPort: 53, protocol: UDP}]}]}`,
		`{containers: [{name: app, ports: [{containerPort: 53, protocol: TCP}]}]}`,
		`{containers: [{name: app, ports: [{containerPort: 53, protocol: TCP, name: tcp}, {containerPort: 53, protocol: UDP}]}]}`},
	{"arguments stay together", appending, `{containers: [{name: app, args: [-v, b]}]}`,
		`{containers: [{name: app, args: [-v, a]}]}`, `{containers: [{name: app, args: [-v, a, -v, b]}]}`},
	{"the API server's defaults make no new item", appending, `{volumes: [{name: t, projected: {sources: [{serviceAccountToken: {path: t, audience: ""}}]}}]}`,
		`{volumes: [{name: t, projected: {sources: [{serviceAccountToken: {path: t, expirationSeconds: 3600}}]}}]}`,
		`{volumes: [{name: t, projected: {sources: [{serviceAccountToken: {path: t, expirationSeconds: 3600}}]}}]}`},
	{"a volume keeps one source", appending, `{volumes: [{name: a, secret: {secretName: s}}]}`,
		`{volumes: [{name: a, emptyDir: {}}]}`, `{volumes: [{name: a, emptyDir: {}}]}`},
	{"alternatives are swapped", both, `{containers: [{name: app, env: [{name: A, value: new}], livenessProbe: {tcpSocket: {port: 1}}}]}`,
		`{containers: [{name: app, env: [{name: A, valueFrom: {fieldRef: {fieldPath: x}}}], livenessProbe: {exec: {}, periodSeconds: 3}}]}`,
		`{containers: [{name: app, env: [{name: A, value: new}], livenessProbe: {tcpSocket: {port: 1}, periodSeconds: 3}}]}`},
	{"a profile is replaced whole", both, `{securityContext: {seccompProfile: {type: RuntimeDefault}}}`,
		`{securityContext: {seccompProfile: {type: Localhost, localhostProfile: p}}}`,
		`{securityContext: {seccompProfile: {type: RuntimeDefault}}}`},
	{"the proxy is found in either list", overwrite, `{containers: [{name: linkerd-proxy, env: [{name: B, value: b}]}]}`,
		meshed, strings.Replace(meshed, "value: a}", "value: a}, {name: B, value: b}", 1)},
	{"a container without an image is never added", both, `{containers: [{name: linkerd-proxy, workingDir: /}]}`,
		`{containers: [{name: app}]}`, `{containers: [{name: app}]}`},
	{"replacing a list spares the sidecar", overwrite, `{initContainers: [{name: setup, image: s}], volumes: []}`,
		meshed, strings.Replace(meshed, "a}]}]", "a}]}, {name: setup, image: s}]", 1)},
	{"a list with only the sidecar is unset", fill, `{initContainers: [{name: setup, image: s}]}`,
		meshed, strings.Replace(meshed, "a}]}]", "a}]}, {name: setup, image: s}]", 1)},
	{"an added init container runs before a classic sidecar's redirection", appending, `{initContainers: [{name: fetch, image: f}]}`,
		`{initContainers: [{name: own}, {name: linkerd-init, args: [a]}], containers: [{name: linkerd-proxy}]}`,
		`{initContainers: [{name: own}, {name: fetch, image: f}, {name: linkerd-init, args: [a]}], containers: [{name: linkerd-proxy}]}`},
	{"a meshed pod stays off the host network", fill, `{hostNetwork: true}`, meshed, meshed},
	{"another pod may join it", fill, `{hostNetwork: true}`, `{}`, `{hostNetwork: true}`},
}

func TestMerge(t *testing.T) {
	for _, c := range merges {
		t.Run(c.name, func(t *testing.T) {
			result := apply(t, parse(file(c.strategy, "{spec: "+c.template+"}")), toJSON("spec: "+c.pod))
			sameJSON(t, "pod", result.Pod, toJSON("spec: "+c.want))
		})
	}
}

func TestAnyTemplateIsIdempotentOnAnyPod(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	for range 600 {
		text := file([]string{fill, overwrite, appending, both}[r.IntN(4)], "{spec: "+merges[r.IntN(len(merges))].template+"}")
		c := merges[r.IntN(len(merges))]
		pod := toJSON("{future: 9007199254740993, spec: " + []string{c.pod, c.want, c.template}[r.IntN(3)] + "}")
		if result := apply(t, parse(text), pod); t.Failed() || !strings.Contains(string(result.Pod), `"future":9007199254740993`) {
			t.Fatalf("%s on %s gives %s", text, pod, result.Pod)
		}
	}
}

func TestSeveralMutationsApplyInOrderAndReportConflicts(t *testing.T) {
	volume := func(strategy, item string) string { return file(strategy, "{spec: {volumes: ["+item+"]}}") }
	for name, c := range map[string]struct{ second, want, warning string }{
		"different volumes": {volume(appending, "{name: b}"), "{name: a, secret: {secretName: x}}, {name: b}", ""},
		"the same volume":   {volume(appending, "{name: a, secret: {secretName: x}}"), "{name: a, secret: {secretName: x}}", ""},
		"another secret": {volume(appending, "{name: a, secret: {secretName: z}}"), "{name: a, secret: {secretName: x}}",
			"#1 and #2 disagree on /spec/volumes/0/secret/secretName; #1 wins"},
		"another source": {volume(both, "{name: a, emptyDir: {}}"), "{name: a, emptyDir: {}}", "#1 and #2 disagree on /spec/volumes/0; #2 wins"},
	} {
		t.Run(name, func(t *testing.T) {
			result := apply(t, parse(volume(appending, "{name: a, secret: {secretName: x}}"), c.second), []byte(`{"spec":{}}`))
			sameJSON(t, "pod", result.Pod, toJSON("spec: {volumes: ["+c.want+"]}"))
			if got := strings.TrimPrefix(strings.Join(result.Warnings, "\n"), "PodMutations "); got != c.warning {
				t.Errorf("warnings: got %q, want %q", got, c.warning)
			}
		})
	}
}

func TestSelectorsAndOwnMetadata(t *testing.T) {
	mutations := parse(header + `
metadata: {name: own, labels: {own: label}}
spec:
  podSelector: {matchLabels: {app: web}}
  namespaceSelector: {matchExpressions: [{key: team, operator: Exists}]}
  template: {metadata: {annotations: {a: b}}}`)
	for _, c := range []struct {
		app, namespaceLabel, want string
	}{
		{"web", "team", `[{"op":"add","path":"/metadata/annotations","value":{"a":"b"}}]`}, {"db", "team", ""}, {"web", "other", ""},
	} {
		result := must(podmutation.Apply(mutations, toJSON("metadata: {labels: {app: "+c.app+"}}"), map[string]string{c.namespaceLabel: ""}))
		if got := string(result.Patch.JSON()); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestIgnore(t *testing.T) {
	pod := toJSON(`{metadata: {annotations: {a: "1", empty: ""}}, spec: {hostNetwork: true}}`)
	type pairs = map[string]string
	for _, c := range []struct {
		ignore podmutation.Ignore
		want   bool
	}{
		{podmutation.Ignore{}, false},
		{podmutation.Ignore{WithHostNetwork: true}, true},
		{podmutation.Ignore{WithAnnotation: pairs{"a": "1", "b": "2"}}, true},
		{podmutation.Ignore{WithAnnotation: pairs{"a": "2", "absent": ""}}, false},
		{podmutation.Ignore{WithoutAnnotation: pairs{"a": "1", "empty": ""}}, false},
		{podmutation.Ignore{WithoutAnnotation: pairs{"a": "1", "b": "2"}}, true},
	} {
		if got := c.ignore.Matches(pod); got != c.want {
			t.Errorf("%+v: got %v", c.ignore, got)
		}
	}
}

func TestParseErrors(t *testing.T) {
	laughs := header + "a: &a " + strings.Repeat("x", 100_000) + "\nb: [" + strings.Repeat("*a,", 20) + "]"
	for text, want := range map[string]string{
		"# nothing":                  "holds no PodMutation",
		"apiVersion: v1\nkind: Pod":  "it must have apiVersion: legion.planet.com/v1alpha1",
		"- a":                        "not a PodMutation",
		header:                       "spec.template: Required",
		header + "spec: {}\nspec: 1": "line 4",
		file(fill, "{}") + "---\n" + header + "spec: [":                      "line",
		file(fill, "{}") + "---\n" + header:                                  "document 2",
		file("{overwite: true}", "{}"):                                       `unknown field "spec.strategy.overwite"`,
		file(fill, "{spec: {containers: [{name: a, imagee: b}]}}"):           `unknown field "spec.template.spec.containers[0].imagee"`,
		file(fill, "{spec: {HostNetwork: true}}"):                            `unknown field "spec.template.spec.HostNetwork"`,
		file(fill, "{metadata: {annotations: {a: true}}}"):                   "spec.template.metadata.annotations: got a bool, want string",
		file(fill, "{metadata: {labels: {a: b c}}}"):                         "spec.template.metadata.labels: Invalid value",
		file(fill, "{spec: {containers: [{image: a}]}}"):                     "spec.template.spec.containers[0].name: Required",
		file(fill, "{spec: {volumes: [{name: a}, {name: a}]}}"):              "spec.template.spec.volumes[1].name: Duplicate",
		file(fill, "{spec: {overhead: {cpu: lots}}}"):                        "spec.template.spec.overhead.cpu",
		file(fill, "{spec: {overhead: {cpu: '1e-999999999'}}}"):              "spec.template.spec.overhead.cpu",
		header + "spec: {template: {}, podSelector: {matchLabels: {'': a}}}": "spec.podSelector",
		strings.Repeat("#", 1<<20+1):                                         "limit of 1 MiB",
		laughs:                                                               "aliases expand",
		strings.Repeat("[", 20_000):                                          "depth",
	} {
		if _, err := podmutation.Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.200s: got %v, want %q", text, err, want)
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	plain := header + "spec:\n  strategy: {append: yes}\n" +
		"  template:\n    metadata:\n      labels: &l {a: b}\n      annotations:\n        <<: *l\n        note: |\n          ---\n          é\n"
	want := parse(plain)[0].JSON()
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(plain)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, text := range map[string]string{
		"BOM": "\ufeff" + plain, "CRLF": strings.ReplaceAll(plain, "\n", "\r\n"), "UTF-16": string(wide),
		"empty documents": "---\n# note\n--- # more\n" + plain + "---\n", "JSON with tabs": strings.ReplaceAll(string(want), ",", ",\n\t"),
	} {
		if got, err := podmutation.Parse([]byte(text)); err != nil || len(got) != 1 {
			t.Errorf("%s: %v", name, err)
		} else {
			sameJSON(t, name, got[0].JSON(), want)
		}
	}
	sameJSON(t, "meaning", want, toJSON(plain))
}

func TestParseConfigMap(t *testing.T) {
	named := func(name string) string { return file(fill, "{}") + "metadata: {name: " + name + "}" }
	mutations, err := podmutation.ParseConfigMap(&corev1.ConfigMap{Data: map[string]string{"010.yaml": named("last"),
		"002.yaml": "{", "001.yaml": named("first")}})
	if err == nil || !strings.Contains(err.Error(), "002.yaml") || len(mutations) != 2 || mutations[0].Name != "first" {
		t.Errorf("got %+v and %v", mutations, err)
	}
}
