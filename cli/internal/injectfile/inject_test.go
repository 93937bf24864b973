package injectfile

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/linkerd/cli/internal/input"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/pkg/inject"
	"example.com/linkerd/pkg/podmutation"
)

const web = `# The shop front.
kind: Deployment
apiVersion: apps/v1
metadata: {name: web}
spec:
  selector:
    matchLabels:
      app: web
  template:
    metadata:
      labels:
        app: web # in the selector
    spec:
      futureField: {a: [1, 2]}
      containers:
      - name: web
        image: "registry.example/web:1.4.2"
        ports:
        - name: http
          containerPort: 8080
        env:
        - name: LOG_LEVEL
          value: info
        - name: DATABASE_HOST
          value: db.shop.svc.cluster.local
        readinessProbe:
          httpGet:
            path: /ready
            port: http
        resources:
          requests:
            cpu: 100m
            memory: 64Mi
`

func testInstall(t testing.TB) *Install {
	t.Helper()
	mesh, err := config.DefaultMesh("linkerd")
	if err != nil {
		t.Fatal(err)
	}
	mesh.TrustAnchors = "-----BEGIN CERTIFICATE-----\n" + strings.Repeat(strings.Repeat("A", 64)+"\n", 9) + "-----END CERTIFICATE-----\n"
	return &Install{namespaces: namespaceReader{source: stored.Manifests{}}, mesh: mesh, injector: injectorOf(t, mesh)}
}

func injectorOf(t testing.TB, mesh *config.Mesh) *inject.Injector {
	t.Helper()
	injector, err := inject.New(mesh.Config)
	if err != nil {
		t.Fatal(err)
	}
	return injector
}

func filesOf(texts ...string) (files []input.File) {
	for i, text := range texts {
		files = append(files, input.File{Name: fmt.Sprintf("%c.yaml", 'a'+i), Text: text})
	}
	return files
}

func mustInject(t testing.TB, manifest string, options Options) string {
	t.Helper()
	result, err := Inject(t.Context(), filesOf(manifest), options)
	if err != nil {
		t.Fatalf("inject: %v\n%s", err, manifest)
	}
	return string(result.Manifest)
}

func mustUninject(t testing.TB, manifest string) string {
	t.Helper()
	result, err := Uninject(t.Context(), filesOf(manifest), UninjectOptions{})
	if err != nil {
		t.Fatalf("uninject: %v\n%s", err, manifest)
	}
	return string(result.Manifest)
}

// annotated returns web with annotations on its pod.
func annotated(lines ...string) string {
	return strings.Replace(web, "      labels:\n", "      annotations:\n        "+strings.Join(lines, "\n        ")+"\n      labels:\n", 1)
}

func withPodField(line string) string {
	return strings.Replace(web, "futureField: {a: [1, 2]}", line, 1)
}

func asItem(object string) string {
	return "- " + strings.ReplaceAll(strings.TrimSuffix(object, "\n"), "\n", "\n  ") + "\n"
}

func TestInject(t *testing.T) {
	injected := annotated("linkerd.io/inject: enabled")
	const service = "apiVersion: v1\nkind: Service\nmetadata:\n  name: web\n"
	crlf := strings.NewReplacer("\n", "\r\n").Replace
	script := "--- # note\nkind: ConfigMap\nmetadata: {name: x}\ndata:\n  a: |\n    ---\n    kind: Pod\n---\n# only a comment\n---\n---\n"
	asItems := func(kind string, items ...string) string {
		for i := range items {
			items[i] = asItem(items[i])
		}
		return "apiVersion: v1\nkind: " + kind + "\nitems:\n" + strings.Join(items, "")
	}
	for name, tc := range map[string]struct {
		in, out, report string
		options         Options
	}{
		"only the lines needed": {in: web, out: injected, report: "deployment \"web\" injected\n"},
		"separators": {in: crlf(script + web + "---\n"), out: crlf(script + injected + "---\n"),
			report: "configmap \"x\" skipped\ndeployment \"web\" injected\n"},
		"a List": {in: asItems("List", web, service, web), out: asItems("List", injected, service, injected),
			report: "deployment \"web\" injected\nservice \"web\" skipped\ndeployment \"web\" injected\n"},
		"an empty List": {in: "kind: List\nitems: []\n", report: "holds no object"},
		"items without a kind": {in: asItems("PodList", "metadata:\n  name: a\n"),
			out: asItems("PodList", "metadata:\n  annotations:\n    linkerd.io/inject: enabled\n  name: a\n"), report: `pod "a" injected`},
		"a Namespace takes no setting that is for pods alone": {in: "kind: Namespace\nmetadata:\n  name: shop\n",
			options: Options{Annotations: map[string]string{"config.linkerd.io/enable-debug-sidecar": "true"}},
			out:     "kind: Namespace\nmetadata:\n  annotations:\n    linkerd.io/inject: enabled\n  name: shop\n", report: "enable-debug-sidecar applies only to pods"},
		"opaque ports on a Service": {in: service, options: Options{Annotations: map[string]string{inject.AnnotationOpaquePorts: "25"}},
			out: strings.Replace(service, "metadata:\n", `metadata:
  annotations:
    config.linkerd.io/opaque-ports: "25"
    linkerd.io/undo: "{\"added\":[\"config.linkerd.io/opaque-ports\"]}"
`, 1), report: `service "web" annotated`},
		"placeholders": {in: strings.Replace(web, "8080", "${PORT}", 1), out: strings.Replace(injected, "8080", "${PORT}", 1), report: "injected"},
		"opted out":    {in: annotated("linkerd.io/inject: disabled"), report: `"web" skipped: linkerd.io/inject is disabled`},
		"kube-system": {in: strings.Replace(web, "{name: web}", "{name: web, namespace: kube-system}", 1),
			report: "skipped: the namespace kube-system is never injected"},
		"another group": {in: strings.Replace(web, "apps/v1", "example.com/v1", 1),
			report: "deployment \"web\" skipped\nWarning: deployment \"web\": inject does not know this kind"},
		"a patch":            {in: "apiVersion: apps/v1\nkind: Deployment\nspec: {replicas: 2}\n", report: "skipped: it has no spec.template"},
		"not for Kubernetes": {in: "---\nreplicas: 2\n", report: "the one at line 2 of a.yaml has no kind"},
		"a misplaced annotation": {in: strings.Replace(web, "{name: web}", "{annotations: {linkerd.io/inject: enabled}}", 1),
			out:    strings.Replace(injected, "{name: web}", "{annotations: {linkerd.io/inject: enabled}}", 1),
			report: "linkerd.io/inject: has no effect in the workload's own metadata; move it to spec.template.metadata.annotations"},
	} {
		t.Run(name, func(t *testing.T) {
			result, err := Inject(t.Context(), filesOf(tc.in), tc.options)
			if err != nil {
				t.Fatal(err)
			}
			if tc.out == "" {
				tc.out = tc.in
			}
			if diff := cmp.Diff(tc.out, string(result.Manifest)); diff != "" {
				t.Errorf("inject (-want +got):\n%s", diff)
			}
			if !strings.Contains(result.Report, tc.report) {
				t.Errorf("the report is %q, want %q", result.Report, tc.report)
			}
			if diff := cmp.Diff(tc.in, mustUninject(t, tc.out)); diff != "" {
				t.Errorf("uninject (-want +got):\n%s", diff)
			}
		})
	}
}

func TestEveryWorkloadKind(t *testing.T) {
	const pod = "{spec: {containers: [{name: a, image: a}]}}"
	for kind, rest := range map[string]string{
		"v1 Pod": "spec: {containers: [{name: a, image: a}]}", "v1 PodTemplate": "template: " + pod,
		"batch/v1 CronJob":         "spec: {jobTemplate: {spec: {template: " + pod + "}}}",
		"v1 ReplicationController": "", "apps/v1 Deployment": "", "apps/v1 ReplicaSet": "", "apps/v1 DaemonSet": "", "apps/v1 StatefulSet": "", "batch/v1 Job": "",
	} {
		if rest == "" {
			rest = "spec: {template: " + pod + "}"
		}
		manifest := "apiVersion: " + strings.Replace(kind, " ", "\nkind: ", 1) + "\n" + rest + "\n"
		if got := mustInject(t, manifest, Options{Manual: true, Install: testInstall(t)}); !strings.Contains(got, "name: linkerd-proxy,") {
			t.Errorf("%s has no proxy:\n%s", kind, got)
		}
	}
}

func TestAFaultNamesItsPlaceAndPrintsNothing(t *testing.T) {
	for manifest, want := range map[string]string{
		web + "---\n" + withPodField("hostNetwork: true"):        `a.yaml: line 43: deployment "web": cannot be injected: it uses hostNetwork`,
		withPodField("initContainers: [{name: istio-init}]"):     `its container "istio-init" is a mesh's proxy or init container`,
		annotated(`linkerd.io/inject: "false"`):                  `a.yaml: line 12: deployment "web": linkerd.io/inject: `,
		annotated("a: b", "config.linkerd.io/proxy-cpu-limt: x"): `line 13: deployment "web": config.linkerd.io/proxy-cpu-limt: `,
		annotated("config.linkerd.io/admin-port: '70000'"):       "config.linkerd.io/admin-port: ",
		annotated("prometheus.io/scrape: true"): `line 12: deployment "web": prometheus.io/scrape: ` +
			`Kubernetes wants text in annotations, and reads this as true; put it in quotes`,
		"kind: Pod\nmetadata:\n  annotations: [a]\n": `a.yaml: line 1: pod "": metadata.annotations holds a value of the wrong type`,
		"kind: Job\nspec:\n  template: x\n":          "line 3: job \"\": spec.template must be a map",
		web + "---\njust words\n":                    "line 35: document: not a Kubernetes object",
		web + "---\na: [\n":                          "a.yaml: line 35: not valid YAML",
		strings.Repeat("---\n1\n", 30):               "and 10 more",
	} {
		for _, manual := range []bool{false, true} {
			result, err := Inject(t.Context(), filesOf(manifest), Options{Manual: manual, Install: testInstall(t)})
			if result != nil || err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("manual=%t: got %v, want %s", manual, err, want)
			}
		}
	}
}

func TestUninjectKeepsWhatTheUserWrote(t *testing.T) {
	own := annotated("# tuned", "config.linkerd.io/proxy-log-level: debug")
	if got := mustUninject(t, annotated("# tuned", "config.linkerd.io/proxy-log-level: debug", "linkerd.io/inject: ingress # edge")); got != own {
		t.Error(cmp.Diff(own, got))
	}
	labelled := strings.Replace(web, "app: web # in the selector", "linkerd.io/inject: enabled", 1)
	result, err := Uninject(t.Context(), filesOf(labelled), UninjectOptions{})
	if err != nil || string(result.Manifest) != labelled || !strings.Contains(result.Report, "still asks for a proxy") {
		t.Errorf("got %+v, %v", result, err)
	}
}

func TestManual(t *testing.T) {
	options := Options{Manual: true, Install: testInstall(t), Namespace: "shop"}
	injected := mustInject(t, web+"---\nkind: Namespace\nmetadata: {name: shop, annotations: {config.linkerd.io/proxy-log-level: trace}}\n", options)
	for _, want := range []string{"config.linkerd.io/proxy-log-level: trace\n", "linkerd.io/workload-ns: shop\n",
		"linkerd.io/proxy-deployment: web\n", "      initContainers:\n      - name: linkerd-init\n"} {
		if !strings.Contains(injected, want) {
			t.Errorf("no %q in\n%s", want, injected)
		}
	}
	rest := injected
	for line := range strings.Lines(web) {
		var kept bool
		if _, rest, kept = strings.Cut(rest, line); !kept {
			t.Fatalf("the line %q was changed or moved", line)
		}
	}
	for _, again := range []Options{options, {}} {
		if diff := cmp.Diff(strings.Split(injected, "\n---")[0], strings.Split(mustInject(t, injected, again), "\n---")[0]); diff != "" {
			t.Errorf("a second inject changed it:\n%s", diff)
		}
	}
}

func TestManualSelectsANamespaceByItsName(t *testing.T) {
	install := testInstall(t)
	var err error
	install.mutations, err = podmutation.Parse([]byte(`{apiVersion: legion.planet.com/v1alpha1, kind: PodMutation, spec: {
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: shop}}, template: {spec: {priorityClassName: high}}}}`))
	if err != nil {
		t.Fatal(err)
	}
	for _, manifest := range []string{web, web + "---\nkind: Namespace\nmetadata: {name: shop}\n"} {
		for namespace, want := range map[string]bool{"shop": true, "bank": false} {
			got := mustInject(t, manifest, Options{Manual: true, Install: install, Namespace: namespace})
			if mutated := strings.Contains(got, "priorityClassName: high"); mutated != want {
				t.Errorf("in %s: mutated is %t, want %t", namespace, mutated, want)
			}
		}
	}
}

func TestManualWarnsOfASelectorThatWouldTakeTheMeshLabels(t *testing.T) {
	for selector, want := range map[string]bool{"": true, "selector: {a: b},": false} {
		manifest := "kind: ReplicationController\nspec: {" + selector + "template: {spec: {containers: [{name: a}]}}}\n"
		result, err := Inject(t.Context(), filesOf(manifest), Options{Manual: true, Install: testInstall(t)})
		if err != nil || strings.Contains(result.Report, "give it a selector") != want {
			t.Errorf("%s: got %+v, %v", manifest, result, err)
		}
	}
}

func TestSeveralFilesMakeOneStream(t *testing.T) {
	const pod = `{"kind": "Pod", "metadata": {"name": "a\/\ud83d\ude00"}}`
	for name, texts := range map[string][]string{
		"YAML":       {strings.TrimSuffix(web, "\n"), "", "---\n" + web, "# nothing", web},
		"JSON":       {pod, pod + pod},
		"JSON first": {pod + pod, web},
		"YAML first": {web, pod + "\n" + pod},
	} {
		for _, format := range []Format{AsWritten, YAML, JSON} {
			var want []map[string]any
			for _, text := range texts {
				want = append(want, kubectlReads(t, mustInject(t, text, Options{}))...)
			}
			result, err := Inject(t.Context(), filesOf(texts...), Options{Format: format})
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(want, kubectlReads(t, string(result.Manifest))); diff != "" || len(want) != 3 {
				t.Errorf("%s as %q has %d objects:\n%s", name, format, len(want), diff)
			}
			if isJSON := result.Manifest[0] == '{'; format != AsWritten && isJSON != (format == JSON) {
				t.Errorf("%s as %q is\n%s", name, format, result.Manifest)
			}
		}
	}
}

func BenchmarkInject(b *testing.B) {
	item := asItem(web)
	for _, count := range []int{1000, 10_000} {
		for _, shape := range [][2]string{{"documents", strings.Repeat("---\n"+web, count)}, {"List", "kind: List\nitems:\n" + strings.Repeat(item, count)}} {
			for _, manual := range []bool{false, true} {
				b.Run(fmt.Sprintf("%d/%s/manual=%t", count, shape[0], manual), func(b *testing.B) {
					options := Options{Manual: manual, Install: testInstall(b)}
					b.ReportAllocs()
					for b.Loop() {
						mustInject(b, shape[1], options)
					}
				})
			}
		}
	}
}
