package inject_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/pkg/inject"
)

// container returns a spec whose one container has these fields, and whose pod has the rest.
func container(fields string, podFields ...string) string {
	return "{" + strings.Join(append(podFields, "containers: [{name: app, "+fields+"}]"), ", ") + "}"
}

func with(all ...values) values {
	merged := values{}
	for _, some := range all {
		maps.Copy(merged, some)
	}
	return merged
}

func TestCaveats(t *testing.T) {
	const (
		tcpProbe   = `readinessProbe: {tcpSocket: {port: 8080}}, livenessProbe: {tcpSocket: {port: 8080}}`
		httpProbe  = `readinessProbe: {httpGet: {port: web, path: /ready}}, ports: [{name: web, containerPort: 8080}]`
		httpsProbe = `livenessProbe: {httpGet: {port: 8080, scheme: HTTPS}}`
		grpcProbe  = `startupProbe: {grpc: {port: 8080}}`
		preStop    = `lifecycle: {preStop: {httpGet: {port: 8080, path: /drain}}}`
		setup      = `initContainers: [{name: setup}]`
		probed     = `initContainers: [{name: log, restartPolicy: Always, startupProbe: {httpGet: {port: 2020}}}]`
		guaranteed = `resources: {limits: {cpu: 1, memory: 1Gi}}`
		udp        = `ports: [{containerPort: 53, protocol: UDP}]`
	)
	strict, opaque := values{"default-inbound-policy": "all-authenticated"}, values{"opaque-ports": "8080"}
	classic, skipped := values{"proxy-enable-native-sidecar": "false"}, values{"skip-inbound-ports": "8080"}
	waits := with(classic, values{"config.alpha.linkerd.io/proxy-wait-before-exit-seconds": "30"})
	// A want that starts with ! is fatal, and an empty one says that the pod has no caveat.
	for name, c := range map[string]struct {
		annotations values
		cni         bool
		spec, want  string
	}{
		"ordinary":               {spec: container(httpProbe+", "+grpcProbe+", "+preStop, setup, "shareProcessNamespace: true")},
		"ordinary and strict":    {annotations: strict, spec: container(httpProbe+", "+grpcProbe, setup)},
		"ordinary and classic":   {annotations: classic, spec: container(httpProbe, setup)},
		"debug container":        {annotations: values{"enable-debug-sidecar": "true"}, spec: appSpec},
		"TCP probe":              {spec: container(tcpProbe), want: `tcpSocket readinessProbe of container "app" passes even when nothing listens`},
		"TCP probe, skipped":     {annotations: skipped, spec: container(tcpProbe)},
		"TCP probe, CNI skipped": {annotations: skipped, cni: true, spec: container(tcpProbe)},
		"TCP probe of a host":    {spec: container(`readinessProbe: {tcpSocket: {host: db, port: 8080}}`)},
		"opaque probe, open":     {annotations: opaque, spec: container(httpProbe)},
		"opaque probe":           {annotations: with(strict, opaque), spec: container(httpProbe), want: "!on the opaque port 8080"},
		"opaque probe, skipped":  {annotations: with(strict, opaque, skipped), spec: container(httpProbe)},
		"opaque gRPC probe":      {annotations: with(strict, opaque), spec: container(grpcProbe), want: "!startupProbe"},
		"opaque by default":      {annotations: strict, spec: container(`readinessProbe: {httpGet: {port: 4444}}`), want: "!opaque port 4444"},
		"HTTPS probe, open":      {spec: container(httpsProbe)},
		"HTTPS probe, denied":    {annotations: values{"default-inbound-policy": "deny"}, spec: container(httpsProbe), want: "!the policy deny"},
		"HTTPS probe, identity":  {annotations: values{"proxy-require-identity-inbound-ports": "8080"}, spec: container(httpsProbe), want: "!require-identity"},
		"HTTPS probe, elsewhere": {annotations: values{"proxy-require-identity-inbound-ports": "9090"}, spec: container(httpsProbe)},
		"hook":                   {annotations: strict, spec: container(preStop), want: "preStop hook of container \"app\" never reaches it"},
		"hook on a probe's path": {annotations: strict, spec: container(httpProbe + `, lifecycle: {postStart: {httpGet: {port: 8080, path: "ready?a"}}}`)},
		"opaque start hook":      {annotations: with(strict, opaque), spec: container(`lifecycle: {postStart: {httpGet: {port: 8080}}}`), want: "!postStart"},
		"the proxy's user":       {spec: container("", "securityContext: {runAsUser: 2102}"), want: "bypasses the mesh"},
		"the proxy's user, CNI":  {cni: true, spec: container("securityContext: {runAsUser: 2102}"), want: "proxy-uid"},
		"the proxy moved away":   {annotations: values{"proxy-uid": "7"}, spec: container("securityContext: {runAsUser: 2102}")},
		"the proxy's group":      {annotations: values{"proxy-gid": "7"}, spec: container("securityContext: {runAsGroup: 7}"), want: "proxy-gid"},
		"admin port":             {spec: container("ports: [{containerPort: 4191}]"), want: "!admin-port"},
		"outbound port":          {spec: container("ports: [{containerPort: 4140}]"), want: "!outbound-port"},
		"control port":           {spec: container("ports: [{containerPort: 4190}]"), want: "bypasses the mesh"},
		"admin port moved":       {annotations: values{"admin-port": "4192"}, spec: container("ports: [{containerPort: 4191}]")},
		"UDP":                    {spec: container(udp)},
		"UDP, strict":            {annotations: strict, spec: container(udp), want: "UDP port 53"},
		"server first":           {spec: container("ports: [{name: mysql, containerPort: 3307}]"), want: "looks like MySQL"},
		"server first, opaque":   {spec: container("ports: [{containerPort: 3306}]")},
		"defaults replaced":      {annotations: opaque, spec: container("ports: [{containerPort: 3306}]"), want: "stalls for 10 s"},
		"native Job":             {spec: container("", "restartPolicy: Never")},
		"classic Job":            {annotations: classic, spec: container("", "restartPolicy: Never"), want: "!will not complete"},
		"Job stops its proxy":    {annotations: with(classic, values{"proxy-admin-shutdown": "enabled"}), spec: container("", "restartPolicy: Never")},
		"classic preStop":        {annotations: classic, spec: container(preStop), want: "stops taking connections"},
		"wait beyond the grace":  {annotations: waits, spec: container(preStop), want: "grace period of 30 s"},
		"wait within the grace":  {annotations: waits, spec: container(preStop, "terminationGracePeriodSeconds: 40")},
		"early init, CNI":        {annotations: classic, cni: true, spec: container("", setup), want: "its TCP connections fail"},
		"early init, strict":     {annotations: with(classic, strict), spec: container("", setup), want: "has no identity"},
		"early init as proxy":    {annotations: classic, cni: true, spec: container("", `initContainers: [{name: a, securityContext: {runAsUser: 2102}}]`)},
		"early sidecar":          {annotations: classic, spec: container("", probed), want: "starts before the proxy"},
		"early sidecar, CNI":     {annotations: classic, cni: true, spec: container("", probed), want: "!starts only after it passes"},
		"late sidecar, CNI":      {cni: true, spec: container("", probed)},
		"node's DNS":             {spec: container("", "dnsPolicy: Default"), want: "!dnsPolicy Default"},
		"own DNS":                {spec: container("", "dnsPolicy: None", "dnsConfig: {nameservers: [192.0.2.1]}"), want: "dnsPolicy None"},
		"own DNS of the cluster": {spec: container("", "dnsPolicy: None", "dnsConfig: {searches: [svc.cluster.local]}")},
		"sandbox":                {spec: container("", "runtimeClassName: gvisor"), want: "sandbox"},
		"user namespace":         {spec: container("", "hostUsers: false")},
		"user namespace, CNI":    {cni: true, spec: container("", "hostUsers: false"), want: "!hostUsers false"},
		"host's users, CNI":      {cni: true, spec: container("", "hostUsers: true")},
		"close wait":             {annotations: values{"close-wait-timeout": "1h"}, spec: appSpec, want: "runs sysctl"},
		"close wait, own image":  {annotations: values{"close-wait-timeout": "1h", "proxy-image": "example.com/proxy"}, spec: appSpec},
		"GPU runtime":            {spec: container("", "runtimeClassName: nvidia")},
		"NET_ADMIN":              {spec: container("securityContext: {capabilities: {add: [NET_ADMIN]}}"), want: "has NET_ADMIN"},
		"extra network":          {annotations: values{"k8s.v1.cni.cncf.io/networks": "storage"}, spec: appSpec, want: "skip-subnets"},
		"extra network, skipped": {annotations: values{"k8s.v1.cni.cncf.io/networks": "storage", "skip-subnets": "192.0.2.0/24"}, spec: appSpec},
		"QoS lowered":            {spec: container(guaranteed), want: "Guaranteed to Burstable"},
		"QoS kept":               {annotations: values{"proxy-cpu-limit": "1", "proxy-memory-limit": "64Mi"}, spec: container(guaranteed)},
		"QoS of the whole pod":   {spec: container(guaranteed, guaranteed)},
	} {
		t.Run(name, func(t *testing.T) {
			i := injector(func(config *inject.Config) { config.CNIEnabled = c.cni })
			o := run(t, i, inject.Request{Pod: podWith(c.annotations, c.spec)})
			equal(t, "problems", o.problems(), "")
			caveats := inject.Caveats(&o.pod, "")
			want, fatal := strings.CutPrefix(c.want, "!")
			if len(caveats) != min(len(want), 1) {
				t.Fatalf("got %+v, want %q", caveats, c.want)
			}
			var messages []string
			for _, caveat := range caveats {
				equal(t, "fatal", caveat.Fatal, fatal)
				contains(t, caveat.Message, want, "; ")
				messages = append(messages, caveat.Message)
			}
			equal(t, "warnings at injection", o.Warnings, messages)
		})
	}
}

func TestCaveatsOfARunningPod(t *testing.T) {
	meshed := func(annotations values, spec string) *corev1.Pod {
		return &run(t, injector(), inject.Request{Pod: podWith(annotations, spec)}).pod
	}
	only := func(t *testing.T, caveats []inject.Caveat, fatal bool, want string) {
		t.Helper()
		if len(caveats) != 1 || caveats[0].Fatal != fatal || !strings.Contains(caveats[0].Message, want) {
			t.Errorf("got %+v, want only %q with Fatal = %v", caveats, want, fatal)
		}
	}
	t.Run("the install's policy was tightened", func(t *testing.T) {
		spec := container(`readinessProbe: {httpGet: {port: 8443, scheme: HTTPS}}`)
		only(t, inject.Caveats(meshed(nil, spec), "cluster-authenticated"), true, "the policy cluster-authenticated")
		edited := meshed(nil, spec)
		edited.Annotations[inject.AnnotationDefaultInboundPolicy] = "all-unauthenticated"
		only(t, inject.Caveats(edited, "deny"), true, "the policy deny")
		equal(t, "with its own policy", inject.Caveats(meshed(values{"default-inbound-policy": "audit"}, spec), "deny"), nil)
	})
	t.Run("being ready disproves that it cannot start", func(t *testing.T) {
		pod := meshed(nil, container("ports: [{containerPort: 4191}]", "dnsPolicy: Default"))
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		only(t, inject.Caveats(pod, ""), false, "4191")
	})
	t.Run("a ready proxy has found the control plane", func(t *testing.T) {
		pod := meshed(nil, container("", "dnsPolicy: Default"))
		pod.Status.InitContainerStatuses = []corev1.ContainerStatus{{Name: inject.ProxyContainerName, Ready: true}}
		equal(t, "caveats", inject.Caveats(pod, ""), nil)
	})
	t.Run("another webhook put a container before the proxy", func(t *testing.T) {
		pod := meshed(nil, appSpec)
		pod.Spec.InitContainers = slices.Insert(pod.Spec.InitContainers, 1, corev1.Container{Name: "secrets"})
		only(t, inject.Caveats(pod, ""), false, "move it after linkerd-proxy")
	})
	t.Run("what stops the pod comes first", func(t *testing.T) {
		caveats := inject.Caveats(meshed(nil, container("readinessProbe: {tcpSocket: {port: 80}}, ports: [{containerPort: 4143}]")), "")
		equal(t, "fatal", []bool{caveats[0].Fatal, caveats[1].Fatal}, []bool{true, false})
	})
	t.Run("no proxy", func(t *testing.T) {
		equal(t, "caveats", inject.Caveats(&corev1.Pod{Spec: corev1.PodSpec{DNSPolicy: corev1.DNSDefault}}, "deny"), nil)
	})
}

func TestRemoveTakesALoneInitContainer(t *testing.T) {
	for _, name := range []string{"linkerd-init", "linkerd-network-validator"} {
		pod := toJSON(`{spec: {initContainers: [{name: ` + name + `}], containers: [{name: app}], volumes: [{name: linkerd-identity-token}]}}`)
		equal(t, name, tree(removed(pod)), tree(toJSON(`{spec: {containers: [{name: app}]}}`)))
	}
}
