package injectfile

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/cli/internal/yamledit"
)

func reportOf(t *testing.T, manifest string, options Options) string {
	t.Helper()
	result, err := Inject(t.Context(), filesOf(manifest), options)
	if err != nil {
		t.Fatal(err)
	}
	return result.Report
}

// expectWarning takes an empty want to mean that there is no warning.
func expectWarning(t *testing.T, report, want string) {
	t.Helper()
	if !strings.Contains(report, want) || strings.Contains(report, "Warning:") != (want != "") {
		t.Errorf("got the report %q, want the warning %q", report, want)
	}
}

func TestEveryModeWarnsOfWhatAProxyChanges(t *testing.T) {
	scaler := func(name, metrics string) string {
		return "---\nkind: HorizontalPodAutoscaler\nmetadata: {name: auto}\nspec: {scaleTargetRef: {kind: Deployment, name: " + name + "}, " + metrics + "}\n"
	}
	const (
		memory    = "metrics: [{type: Resource, resource: {name: memory, target: {type: Utilization, averageUtilization: 70}}}]"
		absolute  = "metrics: [{type: Resource, resource: {name: cpu, target: {type: AverageValue, averageValue: 1}}}]"
		container = "metrics: [{type: ContainerResource, containerResource: {name: cpu, container: web, target: {averageUtilization: 70}}}]"
		strict    = "---\nkind: Namespace\nmetadata: {name: shop, annotations: {config.linkerd.io/default-inbound-policy: deny}}\n"
	)
	https := strings.Replace(web, "path: /ready", "scheme: HTTPS", 1)
	for name, c := range map[string]struct{ manifest, want string }{
		"ordinary":                 {web, ""},
		"TCP probe":                {strings.Replace(web, "httpGet:", "tcpSocket:", 1), "passes even when nothing listens"},
		"HTTPS probe":              {https, ""},
		"the namespace's policy":   {https + strict, "always fails, as the policy deny"},
		"default metric":           {web + scaler("web", ""), `HorizontalPodAutoscaler "auto" will stop scaling it`},
		"memory, scaler first":     {scaler("web", memory) + "---\n" + web, "set config.linkerd.io/proxy-memory-request"},
		"another workload":         {web + scaler("api", ""), ""},
		"another namespace":        {web + strings.Replace(scaler("web", ""), "{name: auto}", "{namespace: bank}", 1), ""},
		"absolute target":          {web + scaler("web", absolute), ""},
		"one container's":          {web + scaler("web", container), ""},
		"the proxy has a request":  {annotated("config.linkerd.io/proxy-cpu-request: 10m") + scaler("web", ""), ""},
		"the whole pod has one":    {withPodField("resources: {requests: {cpu: 1}}") + scaler("web", ""), ""},
		"limits and a quota":       {web + "          limits: {cpu: 1, memory: 1Gi}\n---\nkind: ResourceQuota\n", "ResourceQuota"},
		"opted out":                {annotated("linkerd.io/inject: disabled") + scaler("web", ""), ""},
		"a template in a list":     {"kind: Trial\nspec: {runs: [{}, {template: {spec: {containers: []}}}]}", "to spec.runs[1].template.metadata.annotations"},
		"a template that opts out": {"kind: Trial\nspec: {podTemplate: {metadata: {labels: {linkerd.io/inject: disabled}}, spec: {containers: []}}}", ""},
		"no template":              {"kind: Policy\nspec: {pattern: {spec: {containers: []}}}\nstatus: {template: {spec: {containers: []}}}", ""},
	} {
		t.Run(name, func(t *testing.T) {
			for _, options := range []Options{{}, {Install: testInstall(t)}, {Install: testInstall(t), Manual: true}} {
				options.Namespace = "shop"
				expectWarning(t, reportOf(t, c.manifest, options), c.want)
			}
		})
	}
	expectWarning(t, reportOf(t, web+"          limits: {cpu: 1, memory: 1Gi}\n", Options{}), "")
	if report := reportOf(t, web+scaler("web", ""), Options{}); !strings.HasSuffix(report, assumedDefaults) {
		t.Errorf("the report does not say what it assumed: %s", report)
	}
}

func TestUninjectSaysWhatStaysInTheMesh(t *testing.T) {
	shop := func(metadata string) string {
		return "---\napiVersion: v1\nkind: Namespace\nmetadata: {name: shop, " + metadata + "}\n"
	}
	const asks, labelled = "annotations: {linkerd.io/inject: enabled}", "labels: {linkerd.io/inject: enabled}"
	const stays = "deployment \"web\" stays in the mesh\nWarning: deployment \"web\": its namespace shop has linkerd.io/inject"
	injected := annotated("linkerd.io/inject: enabled")
	for name, c := range map[string]struct {
		manifest, live, want string
		unknown              bool
	}{
		"the cluster's namespace asks": {manifest: injected, live: shop(asks), want: stays},
		"nothing to remove":            {manifest: web, live: shop(labelled), want: stays},
		"it does not ask":              {manifest: injected, live: shop("")},
		"the pod opts out":             {manifest: annotated("linkerd.io/inject: disabled"), live: shop(asks)},
		"the pod can have no proxy":    {manifest: withPodField("hostNetwork: true"), live: shop(asks)},
		"the namespace leaves too":     {manifest: injected + shop(asks), live: shop(asks)},
		"its label stays":              {manifest: injected + shop(labelled), want: stays},
		"no cluster":                   {manifest: injected, unknown: true},
		"an unknown kind":              {manifest: strings.Replace(injected, "Deployment", "Rollout", 1), want: "from spec.template.metadata by hand"},
	} {
		t.Run(name, func(t *testing.T) {
			options := UninjectOptions{Namespace: "shop"}
			if c.live != "" {
				namespace := &unstructured.Unstructured{}
				if err := yaml.Unmarshal([]byte(c.live), namespace); err != nil {
					t.Fatal(err)
				}
				options.Cluster = stored.Manifests{namespace}
			}
			result, err := Uninject(t.Context(), filesOf(c.manifest), options)
			if err != nil {
				t.Fatal(err)
			}
			expectWarning(t, result.Report, c.want)
			if strings.Contains(result.Report, unreadNamespace) != c.unknown {
				t.Errorf("the report is %q, and should say that the namespace is unknown: %v", result.Report, c.unknown)
			}
		})
	}
}

func TestRefreshingASidecarLosesNothingUnsaid(t *testing.T) {
	flags := map[string]string{"config.linkerd.io/default-inbound-policy": "deny", "linkerd.io/inject": "ingress"}
	stale := mustInject(t, web, Options{Manual: true, Install: testInstall(t), Annotations: flags})
	if report := reportOf(t, stale, Options{}); !strings.Contains(report, "linkerd uninject - | linkerd inject --manual -") {
		t.Errorf("the report does not say how to refresh it: %s", report)
	}
	result, err := Uninject(t.Context(), filesOf(stale), UninjectOptions{})
	if err != nil {
		t.Fatal(err)
	}
	expectWarning(t, result.Report, `config.linkerd.io/default-inbound-policy="deny", linkerd.io/inject="ingress"; if you inject it again`)
}

func TestALoneInitContainerCanBeUninjected(t *testing.T) {
	broken := withPodField("initContainers: [{name: linkerd-init}]")
	if _, err := Inject(t.Context(), filesOf(broken), Options{}); err == nil || !strings.Contains(err.Error(), "linkerd uninject") {
		t.Errorf("got %v, want the advice to uninject", err)
	}
	if got := mustInject(t, mustUninject(t, broken), Options{}); strings.Contains(got, "linkerd-init") {
		t.Errorf("got\n%s", got)
	}
}

func TestAListMayGrowPastTheLimitOfADocument(t *testing.T) {
	// Punctuation in the trust anchors makes a few sidecars pass the limit, as hundreds of ordinary ones do.
	install := testInstall(t)
	install.mesh.TrustAnchors += strings.Repeat(",", yamledit.MaxMarks/4)
	install.injector = injectorOf(t, install.mesh)
	options := Options{Manual: true, Install: install}
	list := "kind: List\nitems:\n" + strings.Repeat(asItem(strings.Replace(web, "futureField: {a: [1, 2]}", "volumes: []", 1)), 5)

	var indented bytes.Buffer
	compact, err := yaml.YAMLToJSON([]byte(list))
	if err != nil || json.Indent(&indented, compact, "", "    ") != nil {
		t.Fatal(err)
	}
	got := mustInject(t, indented.String(), options)
	if proxies := strings.Count(got, "IDENTITY_TRUST_ANCHORS"); proxies != 5 || !json.Valid([]byte(got)) {
		t.Errorf("the JSON has %d proxies, or is not valid", proxies)
	}
	if _, err := Inject(t.Context(), filesOf(list), options); err == nil || !strings.Contains(err.Error(), "would pass the limit of 1000000") {
		t.Errorf("for YAML got %v, want the limit named", err)
	}
}
