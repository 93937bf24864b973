package bench_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/pkg/inject"
	"example.com/linkerd/test/harness"
)

const (
	upstreamHome = "upstream-linkerd"

	// The pods of each of these namespaces have no proxy, this project's, and upstream's.
	unmeshedApps, ourApps, upstreamApps = "unmeshed", "ours", "upstream"
)

// twoMeshes installs this control plane on a node, and upstream's beside it if LINKERD_TEST_UPSTREAM has a build.
// It returns the namespaces for pods.
func twoMeshes(b *testing.B) (*harness.Cluster, []string) {
	b.Helper()
	c := harness.Node(b)
	c.ProxyImage(b)
	namespaces, build := []string{unmeshedApps, ourApps}, os.Getenv("LINKERD_TEST_UPSTREAM")
	upstreamInstall := func(flags ...string) string {
		return c.Admin.Run(b, filepath.Join(build, "linkerd"), append([]string{"install", "--ignore-cluster"}, flags...)...).OK()
	}
	if build != "" {
		for _, image := range must(filepath.Glob(filepath.Join(build, "*.tar"))) {
			c.LoadArchive(b, image)
		}
		namespaces = append(namespaces, upstreamApps)
		// Both control planes can use upstream's CRDs.
		c.Admin.Apply(b, upstreamInstall("--crds", "--set", "installGatewayAPI=true"), "--server-side")
	}
	install(b, c, "--exclude-namespaces", upstreamHome+","+upstreamApps)
	if build != "" {
		selector := fmt.Sprintf("proxyInjector: {namespaceSelector: {matchLabels: {%s: %s}}}", corev1.LabelMetadataName, upstreamApps)
		c.Admin.Apply(b, upstreamInstall("-L", upstreamHome, "-f", writeFile(b, []byte(selector))))
		c.ReadyPods(b, upstreamHome, names.LabelComponent, 3)
	}
	c.ReadyPods(b, home, names.LabelComponent, 3)
	for _, namespace := range namespaces {
		c.Namespace(b, namespace)
		awaitInjector(b, c, namespace)
	}
	return c, namespaces
}

// awaitInjector is needed because upstream's webhook admits a pod without a proxy until the API server can reach it.
func awaitInjector(b *testing.B, c *harness.Cluster, namespace string) {
	b.Helper()
	harness.Eventually(b, "the injector of "+namespace, func() error {
		pod, err := c.Admin.Client.CoreV1().Pods(namespace).Create(b.Context(), appPod(namespace, "trial"), metav1.CreateOptions{DryRun: []string{"All"}})
		if err == nil && namespace != unmeshedApps && inject.ProxyContainer(&pod.Spec) == nil {
			return fmt.Errorf("a pod in %s got no proxy", namespace)
		}
		return err
	})
}

// appPod is a test server, which asks for a proxy if its namespace has a mesh.
func appPod(namespace, name string) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{"app": name}, Annotations: map[string]string{}},
		// A pod resolves its own host name to itself, which would hide a Service of the same name.
		Spec: corev1.PodSpec{Hostname: "app", Containers: []corev1.Container{{
			Name: "app", Image: harness.TestAppImage, Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: 8080}},
		}}},
	}
	if namespace != unmeshedApps {
		pod.Annotations[names.Inject] = "enabled"
	}
	return pod
}

func createPod(b *testing.B, c *harness.Cluster, pod *corev1.Pod) *corev1.Pod {
	return must(c.Admin.Client.CoreV1().Pods(pod.Namespace).Create(b.Context(), pod, metav1.CreateOptions{}))
}

// createServer makes a pod and a Service of the same name.
func createServer(b *testing.B, c *harness.Cluster, namespace, name string) {
	pod := createPod(b, c, appPod(namespace, name))
	must(c.Admin.Client.CoreV1().Services(namespace).Create(b.Context(), &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.ServiceSpec{
			Selector: map[string]string{"app": pod.Name}, Ports: []corev1.ServicePort{{Name: "http", Port: 80, TargetPort: intstr.FromInt32(8080)}},
		},
	}, metav1.CreateOptions{}))
}
