package inject_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/pkg/inject"
	"example.com/linkerd/test/harness"
)

const (
	asks    = "annotations: {linkerd.io/inject: enabled}"
	app     = "containers: [{name: app, image: app}]"
	account = "system:serviceaccount:linkerd:linkerd-proxy-injector"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A mesh is an install in the namespace linkerd, whose injector runs with its own account's rights.
type mesh struct {
	*harness.Cluster
	injector *harness.Controller
}

func install(t *testing.T, c *harness.Cluster, setupFlags, planeFlags []string) *mesh {
	t.Helper()
	c.Admin.LinkerdApply(t, append([]string{"install", "setup", "--skip-checks"}, setupFlags...)...)
	c.Admin.LinkerdApply(t, append([]string{"install", "control-plane", "--skip-checks"}, planeFlags...)...)
	m := &mesh{Cluster: c, injector: startInjector(t, c)}
	c.Route(t, "linkerd", names.Workload(names.Injector), m.injector.Addr)
	c.Namespace(t, "linkerd")
	harness.Eventually(t, "the webhook answers", func() error { return m.probe(t) })
	return m
}

func startInjector(t *testing.T, c *harness.Cluster) *harness.Controller {
	t.Helper()
	return c.StartController(t, harness.ControllerSpec{Subcommand: names.Injector, Namespace: "linkerd", ServiceAccount: names.Workload(names.Injector)})
}

const restricted = `containers: [{name: app, image: app, securityContext: {runAsNonRoot: true, allowPrivilegeEscalation: false,
	capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}}]`

func (m *mesh) probe(t *testing.T) error {
	return m.dryRun(t, "linkerd", asks+`, labels: {linkerd.io/probe: "true"}`, restricted).meshed()
}

// An admitted is the API server's answer to a new pod.
type admitted struct {
	*corev1.Pod
	warnings string
	err      error
}

func (a *admitted) HandleWarningHeader(_ int, _, text string) { a.warnings += text + "\n" }

func (a *admitted) proxy() *corev1.Container { return inject.ProxyContainer(&a.Spec) }

func (a *admitted) meshed() error {
	if a.err == nil && a.proxy() == nil {
		return fmt.Errorf("the pod has no proxy; warnings: %q", a.warnings)
	}
	return a.err
}

// create takes the inside of the pod's metadata and spec, in YAML's flow style.
func create(t *testing.T, c *harness.Cluster, namespace, metadata, spec string, dryRun ...string) *admitted {
	t.Helper()
	pod := &corev1.Pod{}
	must(0, yaml.UnmarshalStrict([]byte(strings.ReplaceAll("{metadata: {generateName: pod-, "+metadata+"}, spec: {"+spec+"}}", "\t", " ")), pod))
	result, config := &admitted{}, rest.CopyConfig(c.Admin.Config)
	config.WarningHandler, config.WarningHandlerWithContext = result, nil
	result.Pod, result.err = must(coreclient.NewForConfig(config)).Pods(namespace).Create(t.Context(), pod, metav1.CreateOptions{DryRun: dryRun})
	return result
}

func (m *mesh) dryRun(t *testing.T, namespace, metadata, spec string) *admitted {
	t.Helper()
	return create(t, m.Cluster, namespace, metadata, spec, metav1.DryRunAll)
}

func (m *mesh) editNamespace(t *testing.T, name, metadata string) {
	t.Helper()
	patch := must(yaml.YAMLToJSON([]byte("metadata: {" + metadata + "}")))
	must(m.Admin.Client.CoreV1().Namespaces().Patch(t.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{}))
}

func (m *mesh) editConfigMap(t *testing.T, name string, edit func(data map[string]string)) {
	t.Helper()
	configMaps := m.Admin.Client.CoreV1().ConfigMaps("linkerd")
	configMap := must(configMaps.Get(t.Context(), name, metav1.GetOptions{}))
	if configMap.Data == nil {
		configMap.Data = map[string]string{}
	}
	edit(configMap.Data)
	must(configMaps.Update(t.Context(), configMap, metav1.UpdateOptions{}))
}

func awaitMetric(t *testing.T, adminAddr, line string) {
	t.Helper()
	harness.Eventually(t, line, func() error {
		metrics, err := harness.Get(t.Context(), "http://"+adminAddr+"/metrics")
		if err == nil && !strings.Contains(metrics, line+"\n") {
			return fmt.Errorf("the metrics lack %s", line)
		}
		return err
	})
}

func expect(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
