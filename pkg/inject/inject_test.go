package inject_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"example.com/linkerd/internal/version"
	"example.com/linkerd/pkg/inject"
	"example.com/linkerd/test/golden"
)

func TestDefaultSidecar(t *testing.T) {
	o := run(t, injector(), inject.Request{Pod: podWith(nil, appSpec), Namespace: shop(nil)})
	got := strings.ReplaceAll(string(must(yaml.JSONToYAML(o.raw))), "injector "+version.String(), "injector VERSION")
	golden.Equal(t, "testdata/default.yaml", got)
	equal(t, "problems and warnings", len(o.Problems)+len(o.Warnings), 0)
}

func TestContainerOrder(t *testing.T) {
	const spec = `{initContainers: [{name: setup}], containers: [{name: app}, {name: helper}]}`
	const key = "kubectl.kubernetes.io/default-container"
	for name, c := range map[string]struct {
		annotations                    values
		cni, probe                     bool
		init, containers, kubectlPicks string
	}{
		"native": {init: "linkerd-init linkerd-proxy setup", containers: "app helper"},
		"classic": {annotations: values{"proxy-enable-native-sidecar": "false"},
			init: "setup linkerd-init", containers: "linkerd-proxy app helper", kubectlPicks: "app"},
		"classic, own pick": {annotations: values{"proxy-enable-native-sidecar": "false", key: "helper"},
			init: "setup linkerd-init", containers: "linkerd-proxy app helper", kubectlPicks: "helper"},
		"classic, no await": {annotations: values{"proxy-enable-native-sidecar": "false", "proxy-await": "disabled"},
			init: "setup linkerd-init", containers: "app helper linkerd-proxy"},
		"debug": {annotations: values{"enable-debug-sidecar": "true"}, init: "linkerd-init linkerd-proxy setup", containers: "app helper linkerd-debug"},
		"CNI":   {cni: true, init: "linkerd-network-validator linkerd-proxy setup", containers: "app helper"},
		"probe": {probe: true, init: "linkerd-proxy setup", containers: "app helper"},
	} {
		t.Run(name, func(t *testing.T) {
			i := injector(func(config *inject.Config) { config.CNIEnabled = c.cni })
			o := run(t, i, inject.Request{Pod: podWith(c.annotations, spec), Probe: c.probe})
			equal(t, "init containers", containerNames(o.pod.Spec.InitContainers), c.init)
			equal(t, "containers", containerNames(o.pod.Spec.Containers), c.containers)
			equal(t, key, o.pod.Annotations[key], c.kubectlPicks)
		})
	}
}

// Whenever the application is to wait, exactly one mechanism holds it: a probe beside the hook would cost the time that the hook saves.
func TestAwait(t *testing.T) {
	for name, c := range map[string]struct {
		installMode string
		annotations values
		probe, hook bool
	}{
		"default":              {probe: true},
		"hook by annotation":   {annotations: values{"proxy-await-mode": "hook"}, hook: true},
		"hook by value":        {installMode: inject.AwaitHook, hook: true},
		"annotation overrides": {installMode: inject.AwaitHook, annotations: values{"proxy-await-mode": "probe"}, probe: true},
		"classic":              {annotations: values{"proxy-enable-native-sidecar": "false", "proxy-await-mode": "probe"}, hook: true},
		"no wait":              {installMode: inject.AwaitHook, annotations: values{"proxy-await": "disabled"}},
	} {
		t.Run(name, func(t *testing.T) {
			i := injector(func(config *inject.Config) { config.Proxy.AwaitMode = c.installMode })
			spec := run(t, i, inject.Request{Pod: podWith(c.annotations, appSpec)}).pod.Spec
			all := slices.Concat(spec.InitContainers, spec.Containers)
			proxy := all[slices.IndexFunc(all, func(c corev1.Container) bool { return c.Name == inject.ProxyContainerName })]
			equal(t, "startup probe", proxy.StartupProbe != nil, c.probe)
			equal(t, "hook", proxy.Lifecycle != nil && proxy.Lifecycle.PostStart != nil, c.hook)
			equal(t, "readiness is probed at once", proxy.ReadinessProbe.InitialDelaySeconds == 0, c.probe || c.hook)
		})
	}
}

func TestDecisions(t *testing.T) {
	const key = "linkerd.io/inject"
	asks := "metadata: {annotations: {linkerd.io/inject: enabled}}\n"
	for name, c := range map[string]struct {
		pod       string
		namespace metav1.ObjectMeta
		skip      inject.Skip
		refused   string
	}{
		"nobody asks":          {skip: inject.SkipNotRequested},
		"pod label":            {pod: "metadata: {labels: {linkerd.io/inject: enabled}}"},
		"namespace annotation": {namespace: shop(values{key: "enabled"})},
		"namespace label":      {namespace: metav1.ObjectMeta{Labels: values{key: "enabled"}}},
		"pod over namespace":   {pod: asks, namespace: shop(values{key: "disabled"})},
		"pod opts out": {pod: "metadata: {annotations: {linkerd.io/inject: disabled}}", namespace: shop(values{key: "enabled"}),
			skip: inject.SkipDisabled},
		"annotation over label": {pod: "metadata: {annotations: {linkerd.io/inject: disabled}, labels: {linkerd.io/inject: enabled}}",
			skip: inject.SkipDisabled},
		"false": {pod: `metadata: {annotations: {linkerd.io/inject: "false"}}`,
			skip: inject.SkipInvalidValue, refused: "enabled, ingress or disabled"},
		"enable": {pod: "metadata: {annotations: {linkerd.io/inject: enable}}", namespace: shop(values{key: "disabled"}),
			skip: inject.SkipInvalidValue, refused: `"enable" is not valid; use enabled, ingress or disabled`},
		"invalid namespace": {namespace: shop(values{key: "true"}), skip: inject.SkipInvalidValue, refused: "on the namespace"},
		"kube-system":       {pod: asks, namespace: metav1.ObjectMeta{Name: "kube-system"}, skip: inject.SkipNamespace, refused: "kube-system"},
		"webhooks disabled": {pod: asks, namespace: metav1.ObjectMeta{Labels: values{prefix + "admission-webhooks": "disabled"}},
			skip: inject.SkipNamespace, refused: "admission-webhooks"},
		"control plane": {pod: "metadata: {labels: {linkerd.io/inject: enabled, linkerd.io/control-plane-component: x}}",
			skip: inject.SkipControlPlane, refused: "control plane"},
		"host network": {pod: asks + "spec: {hostNetwork: true}", skip: inject.SkipHostNetwork, refused: "hostNetwork"},
		"Windows":      {pod: asks + "spec: {os: {name: windows}}", skip: inject.SkipUnsupported, refused: "Windows"},
		"static pod": {pod: "metadata: {annotations: {linkerd.io/inject: enabled, kubernetes.io/config.mirror: x}}",
			skip: inject.SkipUnsupported, refused: "static pod"},
		"Istio by name": {pod: asks + "spec: {initContainers: [{name: istio-init}]}", skip: inject.SkipOtherSidecar, refused: "istio-init"},
		"Istio by image": {pod: asks + "spec: {initContainers: [{name: x, image: 'docker.io/istio/proxyv2:1.2'}]}",
			skip: inject.SkipOtherSidecar, refused: `"x"`},
		"an application called proxy": {pod: asks + "spec: {initContainers: [{name: proxy, image: example.com/proxy}]}"},
		"volume name taken": {pod: asks + "spec: {volumes: [{name: linkerd-identity-token}]}",
			skip: inject.SkipUnsupported, refused: "linkerd-identity-token"},
		"dotted account": {pod: asks + "spec: {serviceAccountName: a.b}"},
		"long account":   {pod: asks + "spec: {serviceAccountName: " + strings.Repeat("a", 64) + "}", skip: inject.SkipUnsupported, refused: "too long"},
		"injected":       {pod: asks + "spec: {initContainers: [{name: linkerd-proxy}]}", skip: inject.SkipInjected},
	} {
		t.Run(name, func(t *testing.T) {
			var pod corev1.Pod
			must(0, yaml.UnmarshalStrict([]byte(c.pod), &pod))
			pod.Spec.Containers = []corev1.Container{{Name: "app"}}
			o := run(t, injector(), inject.Request{Pod: must(json.Marshal(pod)), Namespace: c.namespace})
			equal(t, "skip", o.Skip, c.skip)
			equal(t, "patched", len(o.Patch) > 0, c.skip == inject.NotSkipped)
			equal(t, "refused", o.Refused(), c.refused != "")
			contains(t, o.Reason, c.refused)
			equal(t, "Decide", inject.Decide(&pod, c.namespace), o.Decision)
		})
	}
}

func TestABadSecuritySettingGivesNothingWeakerThanNone(t *testing.T) {
	const key = "linkerd.io/inject"
	strict := values{
		key: "enabled", "default-inbound-policy": "deny", "proxy-require-identity-inbound-ports": "8080", "proxy-uid": "77",
		"skip-inbound-ports": "1", "skip-outbound-ports": "1", "skip-subnets": "192.0.2.0/24", "proxy-admin-shutdown": "disabled",
	}
	unannotated := toJSON("{spec: " + appSpec + "}")
	for _, cni := range []bool{false, true} {
		i := injector(func(c *inject.Config) { c.CNIEnabled, c.Proxy.DefaultInboundPolicy = cni, "all-authenticated" })
		for _, namespace := range []metav1.ObjectMeta{shop(strict), shop(values{key: "enabled"})} {
			want := run(t, i, inject.Request{Pod: unannotated, Namespace: namespace})
			for name, bad := range (values{
				key: "enable", "default-inbound-policy": "Deny", "proxy-require-identity-inbound-ports": "8080;9090", "proxy-uid": "0",
				"skip-inbound-ports": "1-", "skip-outbound-ports": "*", "skip-subnets": "all", "proxy-admin-shutdown": "true",
				"proxy-log-http-headers": "on", "env-inbound-default-policy": "audit", "env-inbound-ports-require-identity": "",
			}) {
				got := run(t, i, inject.Request{Pod: podWith(values{name: bad}, appSpec), Namespace: namespace})
				equal(t, "the pod with a bad "+name, got.pod.Spec, want.pod.Spec)
				contains(t, got.problems(), name)
			}
		}
	}
	got := run(t, injector(), inject.Request{Pod: podWith(nil, appSpec), Namespace: shop(values{key: "true"})})
	equal(t, "a pod that asks, in a namespace with a bad value, has a proxy", got.proxy != nil, true)
	contains(t, got.problems(), key+" on the namespace")
}

func TestPortsThatRequireAnIdentityHaveTheirPolicyFromTheStart(t *testing.T) {
	for required, want := range (values{"7000-7002": "7000-7002,8080", "1-65535": "8080"}) {
		o := run(t, injector(), inject.Request{Pod: podWith(values{"proxy-require-identity-inbound-ports": required}, appSpec)})
		equal(t, required, o.env("INBOUND_PORTS"), want)
	}
}

func TestOwnerLabel(t *testing.T) {
	for _, c := range []struct{ kind, name, key, value string }{
		{"ReplicaSet", "web-api-5d4f8", "deployment", "web-api"},
		{"ReplicaSet", "web-api", "replicaset", "web-api"},
		{"Job", "report-29970000", "cronjob", "report"},
		{"Job", "migrate-20261225", "job", "migrate-20261225"},
		{"StatefulSet", "db", "statefulset", "db"},
		{"ReplicaSet", strings.Repeat("a", 64) + "-5d4f8", "deployment", ""},
		{"Workflow", "x", "workflow", ""},
	} {
		pod := toJSON(`{metadata: {labels: {pod-template-hash: 5d4f8}, ownerReferences: [{kind: ConfigMap, name: other}, {kind: ` +
			c.kind + `, name: ` + c.name + `, controller: true}]}, spec: ` + appSpec + `}`)
		o := run(t, injector(), inject.Request{Pod: pod, Manual: true})
		equal(t, c.name, o.pod.Labels["linkerd.io/proxy-"+c.key], c.value)
	}
}

func TestWarnings(t *testing.T) {
	const guaranteed = `{containers: [{name: app, resources: {limits: {cpu: 1, memory: 1Gi}, requests: {cpu: 1000m}}}]}`
	const limited = `{containers: [{name: app, resources: {limits: {cpu: 1, memory: 1Gi}, requests: {cpu: 10m}}}]}`
	limits := values{"proxy-cpu-limit": "1", "proxy-memory-limit": "64Mi"}
	for name, c := range map[string]struct {
		annotations values
		spec, want  string
	}{
		"QoS lowered":   {nil, guaranteed, "from Guaranteed to Burstable"},
		"QoS kept":      {limits, guaranteed, ""},
		"quota":         {nil, limited, "ResourceQuota"},
		"quota met":     {limits, limited, ""},
		"pod resources": {limits, `{resources: {limits: {memory: 32Mi}}, containers: [{name: app}]}`, "spec.resources"},
	} {
		t.Run(name, func(t *testing.T) {
			o := run(t, injector(), inject.Request{Pod: podWith(c.annotations, c.spec)})
			equal(t, "warned", len(o.Warnings) > 0, c.want != "")
			contains(t, strings.Join(o.Warnings, "\n"), c.want)
		})
	}
}

func TestEveryAddedContainerHasTheResources(t *testing.T) {
	for _, i := range []*inject.Injector{injector(), injector(withCNI)} {
		o := run(t, i, inject.Request{Pod: podWith(values{"proxy-memory-limit": "64Mi", "enable-debug-sidecar": "true"}, appSpec)})
		for _, container := range append(o.pod.Spec.InitContainers, o.pod.Spec.Containers[1]) {
			equal(t, container.Name, container.Resources.Limits.Memory().String(), "64Mi")
		}
	}
}

func TestCNIPluginIsToldPlainValues(t *testing.T) {
	o := run(t, injector(withCNI), inject.Request{Pod: podWith(values{
		"skip-outbound-ports": " 443, 80,", "proxy-uid": "me", "proxy-gid": "65534", "admin-port": "9000", "inbound-port": "5000",
	}, appSpec)})
	for key, want := range (values{"skip-outbound-ports": "80,443", "proxy-uid": "2102", "skip-inbound-ports": "4190,4567,4568,9000"}) {
		equal(t, key, o.pod.Annotations[prefix+key], want)
	}
	contains(t, o.problems(), "inbound-port: the CNI plugin does not read it", "proxy-uid")
	equal(t, "inbound listener", o.env("INBOUND_LISTEN_ADDR"), "0.0.0.0:4143")
	equal(t, "validator's group", *o.pod.Spec.InitContainers[0].SecurityContext.RunAsGroup, 65533)
}

func TestSkippedSubnetsAreRefusedWithIPv6(t *testing.T) {
	ipv6 := func(c *inject.Config) { c.ProxyInit.IPv6 = true }
	for name, i := range map[string]*inject.Injector{"init container": injector(ipv6), "CNI": injector(ipv6, withCNI)} {
		o := run(t, i, inject.Request{Pod: podWith(values{"skip-subnets": "10.1.0.0/16"}, appSpec)})
		contains(t, o.problems(), "skip-subnets", "proxyInit.ipv6")
		equal(t, name+" is given the subnet", slices.Contains(o.pod.Spec.InitContainers[0].Args, "10.1.0.0/16"), false)
		if name == "CNI" {
			equal(t, "what the plugin reads", o.pod.Annotations[prefix+"skip-subnets"], "")
		}
	}
	if err := defaults(ipv6, func(c *inject.Config) { c.ProxyInit.SkipSubnets = "10.1.0.0/16" }).Validate(); err == nil {
		t.Error("an install may have both")
	}
}

func TestIPv6AndLegacyIptables(t *testing.T) {
	o := run(t, injector(func(c *inject.Config) { c.ProxyInit.IPv6, c.ProxyInit.IptablesMode = true, "legacy" }), inject.Request{Pod: podWith(nil, appSpec)})
	equal(t, "first argument", o.pod.Spec.InitContainers[0].Args[0], "--ipv6=true")
	equal(t, "outbound", o.env("OUTBOUND_LISTEN_ADDRS"), "127.0.0.1:4140,[::1]:4140")
	equal(t, "admin", o.env("ADMIN_LISTEN_ADDR"), "[::]:4191")
}

func TestAnnotationsStayWithinKubernetesLimit(t *testing.T) {
	o := run(t, injector(), inject.Request{Pod: podWith(values{"example.com/big": strings.Repeat("x", 256<<10-50)}, appSpec)})
	equal(t, "skip", o.Skip, inject.SkipUnsupported)
	contains(t, o.Reason, "256 KiB")
}

func TestWhatIsNoPodIsAnError(t *testing.T) {
	for pod, want := range (values{
		`null`: "not an object", `{}`: "spec.containers is empty", `{"spec":`: "reading the pod",
		`{"metadata":{"annotations":{"a":true}}}`: "metadata.annotations holds a bool", `{"spec":{"containers":{}}}`: "spec.containers",
	}) {
		if _, err := injector().Inject(inject.Request{Pod: []byte(pod)}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", pod, err, want)
		}
	}
}

func TestConfigValidation(t *testing.T) {
	for want, change := range map[string]func(*inject.Config){
		"proxy.logLevel":             func(c *inject.Config) { c.Proxy.LogLevel = "verbose" },
		"proxy.ports: inbound":       func(c *inject.Config) { c.Proxy.Ports.Admin = 4143 },
		"proxy.uid":                  func(c *inject.Config) { c.Proxy.UID = 0 },
		"proxy.image.name":           func(c *inject.Config) { c.Proxy.Image.Name = "proxy:v1" },
		"proxy.resources.cpu: the":   func(c *inject.Config) { c.Proxy.Resources.CPU = inject.Bounds{Request: "2", Limit: "1"} },
		"proxy.resources.memory.lim": func(c *inject.Config) { c.Proxy.Resources.Memory.Limit = "1e999999999" },
		"clusterNetworks":            func(c *inject.Config) { c.ClusterNetworks = "" },
		"proxyInit.skipSubnets":      func(c *inject.Config) { c.ProxyInit.SkipSubnets = "10.0.0.1" },
		"use the full name":          func(c *inject.Config) { c.Proxy.AllowedEnv = []string{"LOG"} },
		"proxy.additionalEnv[0]": func(c *inject.Config) {
			c.Proxy.AdditionalEnv = []corev1.EnvVar{{Name: "LINKERD2_PROXY_DNS_MIN_TTL", Value: "1m0s"}}
		},
		"must both be set": func(c *inject.Config) {
			c.Proxy.AdditionalEnv = []corev1.EnvVar{{Name: "LINKERD2_PROXY_INBOUND_CONNECT_EXP_BACKOFF_MIN", Value: "1s"}}
		},
	} {
		if err := defaults(change).Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	unfinished := defaults(func(c *inject.Config) { c.TrustAnchors = "" })
	if _, err := inject.New(unfinished); err == nil || unfinished.Validate() != nil {
		t.Errorf("without trust anchors, New gave %v and Validate %v", err, unfinished.Validate())
	}
}

func BenchmarkInject(b *testing.B) {
	i, request := injector(), inject.Request{Pod: podWith(values{"proxy-memory-limit": "64Mi"}, appSpec), Namespace: shop(nil)}
	b.ReportAllocs()
	for b.Loop() {
		must(i.Inject(request)).Patch.JSON()
	}
}
