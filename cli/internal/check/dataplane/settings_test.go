package dataplane

import (
	"encoding/json"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/pki"
	"example.com/linkerd/pkg/inject"
	"example.com/linkerd/pkg/podmutation"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestOutdatedFollowsTheInjector(t *testing.T) {
	const policy = "config.linkerd.io/default-inbound-policy"
	defaults := must(config.DefaultMesh("linkerd")).Config
	defaults.TrustAnchors = string(must(pki.NewRoot("root", time.Now(), time.Hour)).CertPEM())
	app := []byte(`{"metadata":{"annotations":{"linkerd.io/inject":"ingress"}},
		"spec":{"containers":[{"name":"app","image":"app","ports":[{"containerPort":3306}]}]}}`)
	mutation := must(podmutation.Parse([]byte(`{apiVersion: legion.planet.com/v1alpha1, kind: PodMutation, metadata: {name: m},
  spec: {template: {spec: {initContainers: [{name: linkerd-proxy, env: [{name: ZONE, value: a}]}]}}}}`)))

	for name, c := range map[string]struct {
		// These describe the pod's start, and what other webhooks and the API server did to it.
		flags, namespaceThen map[string]string
		admitted             func(proxy *corev1.Container)
		// These describe the present.
		upgrade      func(*inject.Config)
		namespaceNow map[string]string
		mutations    []*podmutation.Mutation
		want         string
	}{
		"nothing changed": {},
		"a variable":      {upgrade: func(c *inject.Config) { c.Proxy.LogFormat = "json" }, want: "LINKERD2_PROXY_LOG_FORMAT"},
		"the redirection": {
			upgrade: func(c *inject.Config) { c.ProxyInit.SkipSubnets = "10.1.0.0/16" }, want: "the arguments of linkerd-init",
		},
		"a request": {
			upgrade: func(c *inject.Config) { c.Proxy.Resources.Memory.Request = "9Mi" }, want: "the resources of linkerd-proxy",
		},
		"the kind of sidecar": {
			upgrade: func(c *inject.Config) { c.Proxy.NativeSidecar = false }, want: "the start and stop of linkerd-proxy",
		},
		"the CNI stage": {upgrade: func(c *inject.Config) { c.CNIEnabled = true },
			want: "container linkerd-network-validator"},
		"a new PodMutation":             {mutations: mutation, want: "ZONE"},
		"only the version":              {upgrade: func(c *inject.Config) { c.Proxy.Image.Version = "next" }},
		"a namespace's new setting":     {namespaceNow: map[string]string{policy: "deny"}, want: "LINKERD2_PROXY_INBOUND_DEFAULT_POLICY"},
		"a namespace's dropped setting": {namespaceThen: map[string]string{policy: "deny"}, want: "LINKERD2_PROXY_INBOUND_DEFAULT_POLICY"},
		"a flag of a manual injection":  {flags: map[string]string{policy: "deny"}},
		"a variable that an older release lacked": {
			admitted: func(proxy *corev1.Container) { proxy.Env = proxy.Env[1:] }, want: "_pod_name",
		},
		"defaults, a mirror and another webhook": {admitted: func(proxy *corev1.Container) {
			proxy.Env[0].ValueFrom.FieldRef.APIVersion = "v1"
			proxy.Env = append(proxy.Env, corev1.EnvVar{Name: "AWS_REGION", Value: "a"})
			proxy.Image = "mirror.example/" + proxy.Image
			proxy.Resources.Limits = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")}
		}},
	} {
		request := inject.Request{Pod: app, Namespace: metav1.ObjectMeta{Name: "shop", Annotations: c.namespaceThen}}
		request.Manual, request.Annotations = c.flags != nil, c.flags
		pod := &corev1.Pod{}
		if err := json.Unmarshal(must(must(must(inject.New(defaults)).Inject(request)).Patch.Apply(app)), pod); err != nil {
			t.Fatal(err)
		}
		if c.admitted != nil {
			c.admitted(cluster.ProxyContainer(pod))
		}
		now := defaults
		if c.upgrade != nil {
			c.upgrade(&now)
		}
		in := &injection{injector: must(inject.New(now)), mutations: c.mutations}
		got := must(in.outdated(pod, metav1.ObjectMeta{Name: "shop", Annotations: c.namespaceNow}))
		if c.want == "" && len(got) > 0 || c.want != "" && !slices.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
