package inject_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/test/harness"
)

func TestWebhook(t *testing.T) {
	t.Parallel()
	m := install(t, harness.Start(t, harness.WithAPIServerFlags("--allow-privileged=true")), nil, nil)
	// The later ones change the install, and put it back.
	// First, as a change to any namespace would hide a watch that waits for one.
	m.awaitNoCalls(t, "default")
	t.Run("valid pods stay valid", m.testShapes)
	t.Run("warnings and Events", m.testWarningsAndEvents)
	t.Run("namespace settings", m.testNamespaceSettings)
	t.Run("no API call per pod", m.testNoCalls)
	t.Run("refreshing a manual sidecar", m.testRefresh)
	t.Run("uninject in a meshed namespace", m.testUninjectInAMeshedNamespace)
	t.Run("a stored invalid ServiceProfile", m.testStoredProfile)
	t.Run("reinvocation", m.testReinvocation)
	t.Run("PodMutations reload", m.testPodMutations)
	t.Run("CNI mode is restricted", m.testRestricted)
}

func with(annotations string) string {
	return "annotations: {linkerd.io/inject: enabled, " + strings.ReplaceAll(annotations, "@", "config.linkerd.io/") + "}"
}

func (m *mesh) testShapes(t *testing.T) {
	namespace := m.Namespace(t, "shapes")
	owner := "ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, uid: u, controller: true, name: " + strings.Repeat("a", 100) + "}]"
	for name, c := range map[string]struct{ metadata, spec, warning string }{
		"plain":       {asks, app, ""},
		"by label":    {"labels: {linkerd.io/inject: ingress}", app, ""},
		"long owner":  {asks + ", " + owner, app, ""},
		"no token":    {asks, "automountServiceAccountToken: false, " + app, ""},
		"own sidecar": {asks, "initContainers: [{name: log, image: log, restartPolicy: Always}], restartPolicy: Never, " + app, ""},
		"classic": {with(`@proxy-enable-native-sidecar: "false", config.alpha.linkerd.io/proxy-wait-before-exit-seconds: "5"`),
			"initContainers: [{name: setup, image: setup}], " + app, ""},
		"privileged init": {with(`@close-wait-timeout: 1h, @enable-debug-sidecar: "true"`), "securityContext: {runAsNonRoot: true}, " + app, "runs sysctl"},
		"own debug":       {with(`@enable-debug-sidecar: "true"`), "containers: [{name: linkerd-debug, image: mine}]", ""},
		"variables": {with(`@env-outbound-connect-keepalive: 1s, @proxy-additional-env: '[{"name":"A","valueFrom":{"fieldRef":{"fieldPath":"status.podIP"}}},
			{"name":"B","valueFrom":{"secretKeyRef":{"name":"s","key":"k"}}},` +
			`{"name":"C","valueFrom":{"resourceFieldRef":{"resource":"limits.cpu","divisor":"1m"}}}]'`), app, ""},
		"bad variable":       {with(`@proxy-additional-env: '[{"name":"A","valueFrom":{"fieldRef":{"fieldPath":"x"}}}]'`), app, "valueFrom needs"},
		"request over limit": {with("@proxy-cpu-request: '2', @proxy-cpu-limit: '1'"), app, "lowered"},
		"clashing ports":     {with("@admin-port: '4143'"), app, "must all differ"},
		"unknown key":        {with("@proxy-cpu-limt: '1'"), app, "the nearest is config.linkerd.io/proxy-cpu-limit"},
		"Guaranteed":         {asks, "containers: [{name: app, image: app, resources: {limits: {cpu: 1, memory: 1Gi}}}]", "QoS class"},
		"stays Guaranteed": {with("@proxy-cpu-limit: '1', @proxy-memory-limit: 64Mi"),
			"containers: [{name: app, image: app, resources: {limits: {cpu: 1, memory: 1Gi}}}]", ""},
	} {
		pod := m.dryRun(t, namespace, c.metadata, c.spec)
		if err := pod.meshed(); err != nil {
			t.Errorf("%s: %v", name, err)
		} else if !strings.Contains(pod.warnings, c.warning) || c.warning == "" && pod.warnings != "" {
			t.Errorf("%s: got the warnings %q, want %q", name, pod.warnings, c.warning)
		} else if (pod.Status.QOSClass == corev1.PodQOSGuaranteed) != (name == "stays Guaranteed") {
			t.Errorf("%s: the QoS class is %s", name, pod.Status.QOSClass)
		}
	}
	// Older API servers drop the field, and then there is nothing to fit into.
	noError(t, m.dryRun(t, namespace, with("@proxy-memory-limit: 1Gi"), "resources: {limits: {memory: 64Mi}}, "+app).meshed())
}

func (m *mesh) testWarningsAndEvents(t *testing.T) {
	namespace := m.Namespace(t, "events")
	const owned = asks + ", ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: agent, uid: u, controller: true}]"
	skipped := func(pod *admitted, want string) {
		t.Helper()
		if pod.err != nil || pod.proxy() != nil || !strings.Contains(pod.warnings, want) {
			t.Fatalf("got the error %v, the warnings %q and %+v", pod.err, pod.warnings, pod.Spec)
		}
	}
	skipped(m.dryRun(t, namespace, asks, "os: {name: windows}, "+app), "Windows")
	skipped(create(t, m.Cluster, namespace, "", app), "")
	period := func() time.Time { return time.Now().Truncate(10 * time.Minute) }
	began := period()
	for range 3 {
		skipped(create(t, m.Cluster, namespace, owned, "hostNetwork: true, "+app), "hostNetwork")
	}
	mayRepeat := !period().Equal(began)
	skipped(create(t, m.Cluster, namespace, `name: last, annotations: {linkerd.io/inject: "true"}`, app), "enabled, ingress or disabled")

	// Events are sent in order, so the last pod's shows that no other is on its way.
	var got []string
	harness.Eventually(t, "the last pod's Event", func() error {
		got = nil
		for _, event := range must(m.Admin.Client.CoreV1().Events(namespace).List(t.Context(), metav1.ListOptions{})).Items {
			got = append(got, fmt.Sprint(event.InvolvedObject.Kind, "/", event.InvolvedObject.Name, " ", event.Reason))
		}
		return expect(slices.Contains(got, "Pod/last InjectionSkipped"), "got %q", got)
	})
	if slices.Sort(got); mayRepeat {
		got = slices.Compact(got)
	}
	if !slices.Equal(got, []string{"DaemonSet/agent InjectionSkipped", "Pod/last InjectionSkipped"}) {
		t.Errorf("got the Events %q", got)
	}
}

func (m *mesh) awaitUser(t *testing.T, namespace string, want int64) {
	t.Helper()
	harness.Eventually(t, "the namespace's settings apply", func() error {
		pod := m.dryRun(t, namespace, "", app)
		if err := pod.meshed(); err != nil {
			return err
		}
		user := *pod.proxy().SecurityContext.RunAsUser
		return expect(user == want && pod.Annotations["config.linkerd.io/proxy-uid"] == fmt.Sprint(want), "the proxy's user is %d", user)
	})
}

func (m *mesh) testNamespaceSettings(t *testing.T) {
	namespace := m.Namespace(t, "settings")
	for _, user := range []int64{7, 8} {
		m.editNamespace(t, namespace, with(fmt.Sprintf("@proxy-uid: '%d'", user)))
		m.awaitUser(t, namespace, user)
	}
	if pod := m.dryRun(t, namespace, "annotations: {linkerd.io/inject: disabled}", app); pod.err != nil || pod.proxy() != nil || pod.warnings != "" {
		t.Errorf("a pod that opts out got %v, %q and %+v", pod.err, pod.warnings, pod.Spec)
	}
}

// calls leaves out the injector's probes of the API server, which it makes on a timer however many pods arrive.
func (m *mesh) calls(t *testing.T) []harness.Request {
	t.Helper()
	return slices.DeleteFunc(m.Audit(t, harness.Request{User: account}), func(request harness.Request) bool { return request.URI == "/livez" })
}

// awaitNoCalls waits for a batch of pods that costs the injector no request.
func (m *mesh) awaitNoCalls(t *testing.T, namespace string) {
	t.Helper()
	harness.Eventually(t, "admissions make no request", func() error {
		before := len(m.calls(t))
		for range 5 {
			noError(t, m.dryRun(t, namespace, asks, app).meshed())
		}
		calls := m.calls(t)[before:]
		return expect(len(calls) == 0, "the injector made %+v", calls)
	})
}

func (m *mesh) testNoCalls(t *testing.T) {
	m.awaitNoCalls(t, m.Namespace(t, "calls"))
	for _, request := range m.calls(t) {
		if request.Code == 403 || !slices.Contains([]string{"configmaps", "secrets", "namespaces", "events"}, request.Resource) {
			t.Errorf("the injector made %+v", request)
		}
	}
}

func (m *mesh) testStoredProfile(t *testing.T) {
	namespace := m.Namespace(t, "stored")
	// The label keeps it from the webhook.
	m.Admin.Apply(t, `{apiVersion: linkerd.io/v1alpha2, kind: ServiceProfile, metadata: {name: a.b, namespace: stored, labels: {linkerd.io/stage: none}},
  spec: {routes: [{name: a, condition: {pathRegex: "/{id}", method: GET}}]}}`)
	if got := m.Admin.Kubectl(t, "-n", namespace, "label", "serviceprofile/a.b", "linkerd.io/stage-"); got.Code != 0 ||
		!strings.Contains(got.Stderr, "is invalid") {
		t.Errorf("want a change of labels to pass with a warning, but %s", got)
	}
	m.Admin.Kubectl(t, "-n", namespace, "patch", "serviceprofile/a.b", "--type=json", "-p",
		`[{"op":"replace","path":"/spec/routes/0/name","value":"b"}]`).Fails("is invalid")
}

// testReinvocation puts the stand-alone pod-mutator after the injector. It asks for a proxy, and edits one that is there.
func (m *mesh) testReinvocation(t *testing.T) {
	namespace := m.Namespace(t, "reinvoked")
	mutator := startMutator(t, mutation(`{metadata: {`+asks+`}, spec: {containers: [{name: linkerd-proxy, env: [{name: LINKERD2_PROXY_LOG, value: theirs}]}]}}`))
	mutator.register(t, m.Cluster, namespace, "v1")
	harness.Eventually(t, "a later webhook's annotation brings a proxy", func() error { return m.dryRun(t, namespace, "", app).meshed() })

	pod := m.dryRun(t, namespace, asks, app)
	noError(t, pod.meshed())
	edits := slices.DeleteFunc(pod.proxy().Env, func(variable corev1.EnvVar) bool { return variable.Name != "LINKERD2_PROXY_LOG" })
	if len(pod.Spec.InitContainers) != 2 || len(edits) != 1 || edits[0].Value != "theirs" || pod.warnings != "" {
		t.Errorf("got %d init containers, %+v and the warnings %q", len(pod.Spec.InitContainers), edits, pod.warnings)
	}
}

func (m *mesh) testPodMutations(t *testing.T) {
	chosen, other := m.Namespace(t, "mutated"), m.Namespace(t, "unmutated")
	m.editNamespace(t, chosen, "labels: {team: a}")
	mount := func(path string) string {
		return mutation(`{spec: {containers: [{name: linkerd-proxy, volumeMounts: [{name: extra, mountPath: `+path+`}],
    readinessProbe: {periodSeconds: 3}, resources: {limits: {example.com/nic: 1}}}], volumes: [{name: extra, emptyDir: {}}]}}`) +
			"\n  namespaceSelector: {matchLabels: {team: a}}"
	}
	mounted := func(namespace, path string) error {
		pod := m.dryRun(t, namespace, asks, app)
		if err := pod.meshed(); err != nil {
			return err
		}
		proxy := pod.proxy()
		hasMount := slices.ContainsFunc(proxy.VolumeMounts, func(mount corev1.VolumeMount) bool { return mount.MountPath == path })
		probe, nics := proxy.ReadinessProbe, proxy.Resources.Limits["example.com/nic"]
		return expect(hasMount && probe.PeriodSeconds == 3 && probe.HTTPGet.Path == "/ready" && nics.Value() == 1, "the proxy is %+v", proxy)
	}
	store := func(key, text string) {
		m.editConfigMap(t, names.PodMutationsConfigMap, func(data map[string]string) { data[key] = text })
	}
	const failing = `linkerd_injector_reload_failing{source="pod-mutations"} `

	store("001.yaml", mount("/first"))
	harness.Eventually(t, "the mutation applies", func() error { return mounted(chosen, "/first") })
	noError(t, expect(mounted(other, "/first") != nil, "the mutation applies outside its selector"))
	noError(t, m.dryRun(t, chosen, "", app).err)

	store("001.yaml", strings.Replace(mount("/second"), "mountPath", "mountPth", 1))
	awaitMetric(t, m.injector.AdminAddr, failing+"1")
	noError(t, mounted(chosen, "/first"))
	awaitMetric(t, startInjector(t, m.Cluster).AdminAddr, failing+"1")

	store("001.yaml", mount("/second"))
	store("002.yaml", mutation("{spec: {hostPID: true}}"))
	harness.Eventually(t, "the repaired mutations apply", func() error {
		return errors.Join(mounted(chosen, "/second"), expect(m.dryRun(t, other, "", app).Spec.HostPID, "a pod with no proxy is not mutated"))
	})
	noError(t, m.probe(t))

	m.editConfigMap(t, names.PodMutationsConfigMap, func(data map[string]string) { clear(data) })
	harness.Eventually(t, "the mutations are gone", func() error { return expect(!m.dryRun(t, other, "", app).Spec.HostPID, "hostPID is set") })
}

func (m *mesh) testRestricted(t *testing.T) {
	namespace := m.Namespace(t, "restricted")
	m.editNamespace(t, namespace, "labels: {pod-security.kubernetes.io/enforce: restricted}")
	harness.Eventually(t, "Pod Security refuses the init container", func() error {
		err := m.dryRun(t, namespace, asks, restricted).err
		return expect(strings.Contains(fmt.Sprint(err), "NET_ADMIN"), "got %v", err)
	})
	replace := func(old, replacement string) {
		m.editConfigMap(t, names.MeshConfigMap, func(data map[string]string) {
			compact := strings.ReplaceAll(data[names.MeshKey], `": `, `":`)
			noError(t, expect(strings.Contains(compact, old), "%s is not in %s", old, compact))
			data[names.MeshKey] = strings.Replace(compact, old, replacement, 1)
		})
	}
	replace(`"cniEnabled":false`, `"cniEnabled":true`)
	harness.Eventually(t, "Pod Security admits the pod", func() error { return m.dryRun(t, namespace, asks, restricted).meshed() })

	replace(`"admin":4191`, `"admin":4143`)
	awaitMetric(t, m.injector.AdminAddr, `linkerd_injector_reload_failing{source="settings"} 1`)
	noError(t, m.dryRun(t, namespace, with(`@proxy-enable-native-sidecar: "false"`), restricted).meshed())
	replace(`"admin":4143`, `"admin":4191`)
	replace(`"cniEnabled":true`, `"cniEnabled":false`)
}

func TestScope(t *testing.T) {
	t.Parallel()
	c := harness.Start(t)
	first, second := c.Namespace(t, "first"), c.Namespace(t, "second")
	m := install(t, c, []string{"--data-plane-namespaces", first}, nil)
	awaitNoCalls := func(namespace string) {
		if c.WatchesOneNamespace(t) {
			m.awaitNoCalls(t, namespace)
		}
	}
	for _, user := range []int64{7, 8} {
		m.editNamespace(t, first, with(fmt.Sprintf("@proxy-uid: '%d'", user)))
		m.awaitUser(t, first, user)
	}
	awaitNoCalls(first)
	if refused := m.Audit(t, harness.Request{User: account, Code: 403}); len(refused) > 0 {
		t.Errorf("the injector was refused %+v", refused)
	}
	noError(t, expect(m.dryRun(t, second, asks, app).proxy() == nil, "a pod outside the scope got a proxy"))

	m.editNamespace(t, second, with("@proxy-uid: '9'"))
	c.Admin.LinkerdApply(t, "upgrade", "setup", "--skip-checks", "--data-plane-namespaces", second)
	m.awaitUser(t, second, 9)
	awaitNoCalls(second)
	noError(t, expect(m.dryRun(t, first, asks, app).proxy() == nil, "a pod that has left the scope got a proxy"))

	c.StopAPIServer(t)
	c.StartAPIServer(t)
	m.editNamespace(t, second, with("@proxy-uid: '10'"))
	m.awaitUser(t, second, 10)
	awaitNoCalls(second)
}
