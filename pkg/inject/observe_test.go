package inject_test

import (
	"fmt"
	"strings"
	"testing"

	"example.com/linkerd/pkg/inject"
)

func TestTapOptOut(t *testing.T) {
	const key, identity = "viz.linkerd.io/disable-tap", "linkerd-tap.linkerd.serviceaccount.identity.linkerd.cluster.local"
	equal(t, "by default", run(t, injector(), inject.Request{Pod: podWith(nil, appSpec)}).env("TAP_SVC_NAME"), "unset")
	i := injector(func(c *inject.Config) { c.Tap = true })
	for _, test := range []struct {
		namespace, pod values
		want, problem  string
	}{
		{want: identity},
		{pod: values{key: "false"}, want: identity},
		{pod: values{key: "true"}, want: "unset"},
		{namespace: values{key: "true"}, pod: values{key: "false"}, want: "unset"},
		{pod: values{key: "yes"}, want: "unset", problem: "until then tap is disabled"},
		{pod: values{"env-tap-svc-name": "me.example"}, want: identity, problem: "is refused"},
	} {
		o := run(t, i, inject.Request{Pod: podWith(test.pod, appSpec), Namespace: shop(test.namespace)})
		equal(t, fmt.Sprint(test), o.env("TAP_SVC_NAME"), test.want)
		equal(t, "has problems", o.problems() != "", test.problem != "")
		contains(t, o.problems(), test.problem)
	}
}

func withTracing(c *inject.Config) {
	c.Proxy.Tracing.Enabled = true
	c.Proxy.Tracing.Collector = inject.Collector{Endpoint: "otel.obs:4317", MeshIdentity: inject.ServiceAccount{ServiceAccountName: "otel", Namespace: "obs"}}
}

func TestTracing(t *testing.T) {
	const attribute = "resource.opentelemetry.io/"
	pod := toJSON(`{metadata: {labels: {app.kubernetes.io/name: web}, annotations: {linkerd.io/inject: enabled,
  ` + attribute + `team: "$(_pod_sa)", ` + attribute + `k8s.pod.uid: "", ` + attribute + `forged: "a\nservice.name=b"}}, spec: ` + appSpec + `}`)
	request := inject.Request{Pod: pod, Namespace: shop(values{attribute + "team": "all", attribute + "zone": "a"}), Manual: true}
	o := run(t, injector(withTracing), request)
	equal(t, "address", o.env("TRACE_COLLECTOR_SVC_ADDR"), "otel.obs:4317")
	equal(t, "identity", o.env("TRACE_COLLECTOR_SVC_NAME"), "otel.obs.serviceaccount.identity.linkerd.cluster.local")
	equal(t, "attributes", strings.Split(o.env("TRACE_EXTRA_ATTRIBUTES"), "\n"),
		[]string{"k8s.container.name=$(_pod_containerName)", "k8s.pod.ip=$(_pod_ip)", "service.name=web", "team=$$(_pod_sa)", "zone=a"})
	contains(t, o.problems(), attribute+"forged", "one line")

	removed := must(must(inject.Remove(o.raw)).Apply(o.raw))
	equal(t, "the volume is left after removal", strings.Contains(string(removed), "podinfo"), false)
	equal(t, "without tracing", strings.Contains(string(run(t, injector(), request).Patch.JSON()), "TRACE_"), false)

	local := injector(withTracing, func(c *inject.Config) { c.Proxy.Tracing.Collector = inject.Collector{Endpoint: "127.0.0.1:4317"} })
	equal(t, "identity on loopback", run(t, local, request).env("TRACE_COLLECTOR_SVC_NAME"), "unset")

	many := values{}
	for n := range 40 {
		many[fmt.Sprintf("%sa%02d", attribute, n)] = "x"
	}
	contains(t, run(t, injector(withTracing), inject.Request{Pod: podWith(many, appSpec)}).problems(), attribute+"a32: only 32")
}
