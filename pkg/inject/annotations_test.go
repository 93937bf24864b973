package inject_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/pkg/inject"
)

func variable(name, value string) string {
	return `"LINKERD2_PROXY_` + name + `","value":"` + value + `"`
}

// effects has, for each annotation, a value, a piece of the patch that only it brings, and a bad value.
var effects = []struct{ key, good, want, bad string }{
	{"proxy-image", "example.com/p", `"example.com/p:edge-`, "example.com/p:v1"},
	{"proxy-version", "v2", `proxy:v2"`, "v 2"},
	{"image-pull-policy", "Always", `"imagePullPolicy":"Always"`, "always"},
	{"enable-debug-sidecar", "true", `"linkerd-debug"`, "yes"},
	{"debug-image", "example.com/d", `"example.com/d:edge-`, "Upper"},
	{"debug-image-version", "v3", `debug:v3"`, ""},
	{"debug-image-pull-policy", "Never", `"imagePullPolicy":"Never"`, "no"},
	{"admin-port", "9001", variable("ADMIN_LISTEN_ADDR", "0.0.0.0:9001"), "4143"},
	{"control-port", "9002", `"4191,4567,4568,9002"`, "0"},
	{"inbound-port", "9003", `"--incoming-proxy-port","9003"`, "65536"},
	{"outbound-port", "9004", variable("OUTBOUND_LISTEN_ADDRS", "127.0.0.1:9004"), "http"},
	{"skip-inbound-ports", "25, 80-90", `"--inbound-ports-to-ignore","25,80-90,4190,4191"`, "90-80"},
	{"skip-outbound-ports", "443", `"--outbound-ports-to-ignore","443"`, "https"},
	{"skip-subnets", "10.1.0.0/16, 10.2.0.0/16", `"--subnets-to-ignore","10.1.0.0/16,10.2.0.0/16"`, "fd00::/8"},
	{"opaque-ports", "http,1-5", variable("INBOUND_PORTS_DISABLE_PROTOCOL_DETECTION", "1-5,8080"), "80;81"},
	{"pod-inbound-ports", "81,82", variable("INBOUND_PORTS", "81,82"), "1-65535"},
	{"proxy-cpu-request", "1500m", variable("CORES_MIN", "2"), "-1"},
	{"proxy-cpu-limit", "100m", variable("CORES_MAX", "1"), "one"},
	{"proxy-cpu-ratio-limit", "0.5", variable("CORES_MAX_RATIO", "0.5"), "1.5"},
	{"proxy-memory-request", "20Mi", `"requests":{"memory":"20Mi"}`, "20MB"},
	{"proxy-memory-limit", "250Mi", `"limits":{"memory":"250Mi"}`, "250m"},
	{"proxy-ephemeral-storage-request", "1Gi", `"requests":{"ephemeral-storage":"1Gi"}`, "1e999999999"},
	{"proxy-ephemeral-storage-limit", "2Gi", `"limits":{"ephemeral-storage":"2Gi"}`, "."},
	{"proxy-uid", "1234", `"--proxy-uid","1234"`, "0"},
	{"proxy-gid", "4321", `"runAsGroup":4321`, "-1"},
	{"proxy-log-level", "info,linkerd=debug", variable("LOG", "info,linkerd=debug,[{headers}]=off,[{request}]=off"), "warning"},
	{"proxy-log-format", "json", variable("LOG_FORMAT", "json"), "xml"},
	{"proxy-log-http-headers", "insecure", variable("LOG", "warn,linkerd=info,hickory=error"), "on"},
	{"access-log", "apache", variable("ACCESS_LOG", "apache"), "nginx"},
	{"proxy-metrics-hostname-labels", "True", variable("OUTBOUND_METRICS_HOSTNAME_LABELS", "true"), "on"},
	{"default-inbound-policy", "deny", variable("INBOUND_DEFAULT_POLICY", "deny"), "none"},
	{"proxy-require-identity-inbound-ports", "8080", variable("INBOUND_PORTS_REQUIRE_IDENTITY", "8080"), "all"},
	{"enable-external-profiles", "true", variable("DESTINATION_PROFILE_SUFFIXES", "."), "enabled"},
	{"enable-gateway", "true", variable("INBOUND_GATEWAY_SUFFIXES", "svc.cluster.local."), "2"},
	{"proxy-inbound-connect-timeout", "1.5s", variable("INBOUND_CONNECT_TIMEOUT", "1500ms"), "15"},
	{"proxy-outbound-connect-timeout", "1m0s", variable("OUTBOUND_CONNECT_TIMEOUT", "60s"), "-1s"},
	{"proxy-inbound-discovery-cache-unused-timeout", "1d", variable("INBOUND_DISCOVERY_IDLE_TIMEOUT", "86400s"), "1w"},
	{"proxy-outbound-discovery-cache-unused-timeout", "9s", variable("OUTBOUND_DISCOVERY_IDLE_TIMEOUT", "9s"), "1ns"},
	{"proxy-disable-inbound-protocol-detect-timeout", "true", variable("INBOUND_DETECT_TIMEOUT", "365d"), "x"},
	{"proxy-disable-outbound-protocol-detect-timeout", "true", variable("OUTBOUND_DETECT_TIMEOUT", "365d"), "x"},
	{"close-wait-timeout", "1h", `"--timeout-close-wait-secs","3600"`, "3600"},
	{"config.alpha.linkerd.io/proxy-enable-native-sidecar", "false", "linkerd-await", "x"},
	{"config.beta.linkerd.io/proxy-enable-native-sidecar", "false", "linkerd-await", "x"},
	{"proxy-enable-native-sidecar", "false", `"--timeout=2m","--port=4191"`, "no"},
	{"proxy-await", "disabled", `"initialDelaySeconds":2},"terminationMessagePolicy"`, "false"},
	{"proxy-await-mode", "hook", "linkerd-await", "enabled"},
	{"proxy-admin-shutdown", "enabled", variable("SHUTDOWN_ENDPOINT_ENABLED", "true"), "true"},
	{"shutdown-grace-period", "30s", variable("SHUTDOWN_GRACE_PERIOD", "30s"), "soon"},
	{"config.alpha.linkerd.io/proxy-wait-before-exit-seconds", "7", `["/bin/sleep","7"]`, "7s"},
	{"proxy-additional-env", `[{"name":"A","value":"b"}]`, `{"name":"A","value":"b"}`, `[{"name":"A","vaule":"b"}]`},
	{"env-outbound-connect-keepalive", "1s", variable("OUTBOUND_CONNECT_KEEPALIVE", "1s"), "1m0s"},
	{"env-inbound-connect-keepalive", "2s", variable("INBOUND_CONNECT_KEEPALIVE", "2s"), ""},
}

func TestEveryAnnotation(t *testing.T) {
	var tested []string
	for _, effect := range effects {
		key := effect.key
		if !strings.Contains(key, "/") {
			key = prefix + key
		}
		tested = append(tested, key)
		t.Run(effect.key, func(t *testing.T) {
			with := func(value ...string) *outcome {
				annotations := values{}
				if strings.HasPrefix(effect.key, "debug-") {
					annotations["enable-debug-sidecar"] = "true"
				} else if strings.Contains(key, "wait-before-exit") {
					annotations["proxy-enable-native-sidecar"] = "false"
				}
				if value != nil {
					annotations[key] = value[0]
				}
				return run(t, injector(), inject.Request{Pod: podWith(annotations, appSpec)})
			}
			unset, good, bad := with(), with(effect.good), with(effect.bad)
			contains(t, string(good.Patch.JSON()), effect.want)
			equal(t, "present without the annotation", strings.Contains(string(unset.Patch.JSON()), effect.want), false)
			equal(t, "problems of a good value", good.problems(), "")
			equal(t, "pod with a bad value", bad.pod.Spec, unset.pod.Spec)
			if len(bad.Problems) != 1 || bad.Problems[0].Key != key || bad.Problems[0].Advisory {
				t.Errorf("a bad value gave %+v", bad.Problems)
			}
		})
	}
	tested = append(tested, "viz.linkerd.io/disable-tap") // TestTapOptOut covers it, as a bad value is not ignored.
	for _, key := range inject.AnnotationKeys() {
		if !slices.Contains(tested, key) {
			t.Errorf("%s has no test", key)
		}
	}
}

func TestPodOverNamespaceOverInstall(t *testing.T) {
	i := injector(func(c *inject.Config) {
		c.Proxy.AdditionalEnv = []corev1.EnvVar{{Name: "LINKERD2_PROXY_LOG_FORMAT", Value: "plain"}}
		for _, name := range []string{"A", "B", "D", "E"} {
			c.Proxy.AdditionalEnv = append(c.Proxy.AdditionalEnv, corev1.EnvVar{Name: "LINKERD2_PROXY_" + name, Value: "install"})
		}
	})
	o := run(t, i, inject.Request{
		Namespace: shop(values{
			"env-a": "namespace", "env-b": "namespace", "env-e": "namespace",
			"proxy-log-format": "json", "default-inbound-policy": "deny", "proxy-uid": "5", "enable-gateway": "true",
		}),
		Pod: podWith(values{
			"env-b": "pod", "env-c": "", "proxy-uid": "6", "default-inbound-policy": "dney",
			"proxy-additional-env": `[{"name":"LINKERD2_PROXY_B","value":"list"},{"name":"LINKERD2_PROXY_E","value":"list"}]`,
		}, appSpec),
	})
	for name, want := range (values{
		"A": "namespace", "B": "pod", "C": "", "D": "install", "E": "list",
		"LOG_FORMAT": "json", "INBOUND_DEFAULT_POLICY": "deny", "INBOUND_GATEWAY_SUFFIXES": "unset",
	}) {
		equal(t, name, o.env(name), want)
	}
	equal(t, "user", *o.proxy.SecurityContext.RunAsUser, 6)
	equal(t, "inherited annotation", o.pod.Annotations[prefix+"proxy-log-format"], "json")
	equal(t, "own annotation", o.pod.Annotations[prefix+"proxy-uid"], "6")
	equal(t, "pod-only annotation", o.pod.Annotations[prefix+"enable-gateway"], "")
	contains(t, o.problems(), "enable-gateway on the namespace: applies only to pods", `"dney" is not valid; use all-unauthenticated`)
}

func TestCurrentSpellingOutranksDeprecatedOnes(t *testing.T) {
	o := run(t, injector(), inject.Request{Pod: podWith(values{
		"proxy-enable-native-sidecar": "true", "config.beta.linkerd.io/proxy-enable-native-sidecar": "false",
	}, appSpec)})
	equal(t, "init containers", containerNames(o.pod.Spec.InitContainers), "linkerd-init linkerd-proxy")
}

func TestConflictsAreSettled(t *testing.T) {
	o := run(t, injector(), inject.Request{
		Namespace: shop(values{"proxy-memory-request": "128Mi", "opaque-ports": "absent"}),
		Pod:       podWith(values{"proxy-memory-limit": "64Mi", "opaque-ports": "4000-5000,redis"}, appSpec),
	})
	equal(t, "request", o.proxy.Resources.Requests.Memory().String(), "64Mi")
	equal(t, "opaque ports", o.env("INBOUND_PORTS_DISABLE_PROTOCOL_DETECTION"), "4000-4190,4192-5000")
	contains(t, o.problems(), "exceeds the limit of 64Mi", "admin port 4191 is left out", `no container has a TCP port named "redis"`)
}

func TestServedPorts(t *testing.T) {
	o := run(t, injector(), inject.Request{Pod: podWith(nil, `{containers: [{name: app, startupProbe: {grpc: {port: 9000}},
		readinessProbe: {httpGet: {port: db}}, ports: [{name: db, containerPort: 5432}, {containerPort: 53, protocol: UDP}]}]}`)})
	equal(t, "inbound ports", o.env("INBOUND_PORTS"), "5432,9000")
	equal(t, "exposed opaque ports", o.pod.Annotations[inject.AnnotationOpaquePorts], "5432")
}

func TestGuardedVariables(t *testing.T) {
	for name, value := range (values{
		"IDENTITY_TRUST_ANCHORS": "x", "POLICY_SVC_ADDR": "127.0.0.1:1", "DESTINATION_SVC_NAME": "a.b", "TRACE_COLLECTOR_SVC_NAME": "a.b",
		"POLICY_WORKLOAD": "x", "DESTINATION_CONTEXT": "x", "INBOUND_DEFAULT_POLICY": "audit", "POLICY_CLUSTER_NETWORKS": "0.0.0.0/0",
		"INBOUND_PORTS": "1", "INBOUND_PORTS_DISABLE_PROTOCOL_DETECTION": "1", "DESTINATION_PROFILE_NETWORKS": "", "DESTINATION_PROFILE_SUFFIXES": ".",
		"INBOUND_IPS": "10.0.0.1", "INBOUND_GATEWAY_SUFFIXES": ".", "INGRESS_MODE": "true", "OUTBOUND_LISTEN_ADDRS": "127.0.0.1:1",
		"ADMIN_LISTEN_ADDR": "127.0.0.1:1", "TAP_SVC_NAME": "a.b", "LOG": "trace", "SHUTDOWN_ENDPOINT_ENABLED": "true", "CONTROL_STREAM_LIFETIME": "1s",
	}) {
		full := "LINKERD2_PROXY_" + name
		list := string(must(json.Marshal([]corev1.EnvVar{{Name: full, Value: value}})))
		plain := run(t, injector(), inject.Request{Pod: podWith(nil, appSpec)})
		allowing := injector(func(c *inject.Config) { c.Proxy.AllowedEnv = []string{full} })
		for _, annotations := range []values{{"env-" + strings.ReplaceAll(strings.ToLower(name), "_", "-"): value},
			{"env-" + name: value}, {"proxy-additional-env": list}} {
			refused := run(t, injector(), inject.Request{Pod: podWith(annotations, appSpec)})
			equal(t, name+" when refused", refused.proxy.Env, plain.proxy.Env)
			contains(t, refused.problems(), "is refused, as it", "proxy.allowedEnv")
			equal(t, name+" when allowed", run(t, allowing, inject.Request{Pod: podWith(annotations, appSpec)}).env(name), value)
		}
	}
}

func TestAdditionalEnvKeepsOnlyGoodVariables(t *testing.T) {
	o := run(t, injector(), inject.Request{Pod: podWith(values{"proxy-additional-env": `[
		{"name":"_pod_ns","value":"other"}, {"name":"a=b"}, {"name":"BOTH","value":"x","valueFrom":{"fieldRef":{"fieldPath":"spec.nodeName"}}},
		{"name":"PATHLESS","valueFrom":{"fieldRef":{"fieldPath":"spec.nothing"}}}, {"name":"NONE","valueFrom":{}},
		{"name":"LINKERD2_PROXY_DNS_MIN_TTL","value":"$(UNDEFINED)"}, {"name":"LINKERD2_PROXY_INBOUND_CONNECT_EXP_BACKOFF_MAX","value":"1s"},
		{"name":"NODE","valueFrom":{"fieldRef":{"fieldPath":"spec.nodeName"}}}]`}, appSpec)})
	equal(t, "problems", len(o.Problems), 7)
	plain := run(t, injector(), inject.Request{Pod: podWith(nil, appSpec)})
	equal(t, "other variables", o.proxy.Env[:len(o.proxy.Env)-1], plain.proxy.Env)
	equal(t, "last variable", o.proxy.Env[len(o.proxy.Env)-1].Name, "NODE")
}

func TestVariablesComeBeforeTheirReferences(t *testing.T) {
	o := run(t, injector(), inject.Request{Pod: podWith(values{
		"proxy-additional-env": `[{"name":"WAIT","value":"5s"}]`, "env-outbound-connect-keepalive": "$(WAIT)",
	}, appSpec)})
	equal(t, "problems", o.problems(), "")
	index := func(name string) int {
		return slices.IndexFunc(o.proxy.Env, func(variable corev1.EnvVar) bool { return variable.Name == name })
	}
	equal(t, "place of WAIT", index("WAIT"), index("LINKERD2_PROXY_OUTBOUND_CONNECT_KEEPALIVE")-1)
	equal(t, "place of _pod_name", index("_pod_name"), 0)
}

func TestUnknownVariableIsPassedOnUnchanged(t *testing.T) {
	const value = "a \"quote\", a \\, a\nnewline, {{ .Values }} and <&>"
	o := run(t, injector(), inject.Request{Pod: podWith(nil, appSpec), Namespace: shop(values{"env-outbound-conect-keepalive": value})})
	equal(t, "value", o.env("OUTBOUND_CONECT_KEEPALIVE"), value)
	equal(t, "copied annotation", o.pod.Annotations[prefix+"env-outbound-conect-keepalive"], value)
	contains(t, o.problems(), "the nearest is "+prefix+"env-outbound-connect-keepalive")
	equal(t, "advisory", o.Problems[0].Advisory, true)
}

func TestCheckMetadata(t *testing.T) {
	for name, c := range map[string]struct {
		place               inject.Place
		annotations, labels values
		want                string
	}{
		"fine":               {inject.OnPod, values{"admin-port": "1", "example.com/x": "y", "opaque-ports": "db"}, values{"linkerd.io/inject": "enabled"}, ""},
		"misspelt":           {inject.OnPod, values{"proxy-cpu-limits": "1"}, nil, "the nearest is " + prefix + "proxy-cpu-limit"},
		"wrong prefix":       {inject.OnPod, values{"proxy-wait-before-exit-seconds": "1"}, nil, "the nearest is config.alpha.linkerd.io/proxy-wait"},
		"bad inject value":   {inject.OnNamespace, nil, values{"linkerd.io/inject": "true"}, "enabled, ingress or disabled"},
		"setting as a label": {inject.OnNamespace, nil, values{"proxy-uid": "1"}, "move it to metadata.annotations"},
		"namespace's label":  {inject.OnNamespace, nil, values{"admission-webhooks": "disabled"}, ""},
		"top level":          {inject.OnWorkload, values{"linkerd.io/inject": "enabled"}, nil, "spec.template.metadata.annotations"},
		"Service":            {inject.OnService, values{"opaque-ports": "25,smtp"}, nil, ""},
		"Service, bad":       {inject.OnService, values{"opaque-ports": "0"}, nil, `"0" is not a port`},
		"Service, misplaced": {inject.OnService, values{"skip-inbound-ports": "25"}, nil, "no effect on a Service"},
	} {
		t.Run(name, func(t *testing.T) {
			problems := inject.CheckMetadata(metav1.ObjectMeta{Annotations: settings(c.annotations), Labels: settings(c.labels)}, c.place, nil)
			equal(t, "any problem", len(problems) > 0, c.want != "")
			contains(t, fmt.Sprint(problems), c.want)
		})
	}
}

func TestLimits(t *testing.T) {
	many := values{"skip-inbound-ports": strings.Repeat("1,", 1025), "env-trace-service-name": strings.Repeat("x", 64<<10+1)}
	many["proxy-additional-env"] = `[{"name":"A","valueFrom":{"resourceFieldRef":{"resource":"limits.cpu","divisor":"1e-999999999","divisor":"1"}}}]`
	for i := range 300 {
		many[fmt.Sprint("x", i)] = ""
	}
	o := run(t, injector(), inject.Request{Pod: podWith(many, appSpec)})
	contains(t, o.problems(), "more than 1024 entries", "use a JSON list", "at most 64 KiB", "only 256 config.linkerd.io/ annotations are read; this and 46 more")
}

func TestParsePorts(t *testing.T) {
	set := must(inject.ParsePorts(" 90-100, 25,95-110 ,,25,1-65"))
	equal(t, "text", set.String(), "1-65,90-110")
	equal(t, "members", []bool{set.Contains(65), set.Contains(66), set.Contains(90)}, []bool{true, false, true})
	for _, text := range []string{"0", "65536", "-1", "+1", "5-", "5-4", "1-2-3", "http", "80 81"} {
		if _, err := inject.ParsePorts(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
	spec := &corev1.PodSpec{InitContainers: []corev1.Container{{Ports: []corev1.ContainerPort{{Name: "my-db", ContainerPort: 5432}}}}}
	equal(t, "named", must(inject.ParseNamedPorts("my-db,absent,25", spec)).String(), "25,5432")
}
