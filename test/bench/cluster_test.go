package bench_test

import (
	"crypto/x509"
	"fmt"
	"maps"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
	"example.com/linkerd/test/harness"
)

const (
	home = names.DefaultNamespace
	apps = metav1.NamespaceDefault

	bigPods        = 10_000
	bigServices    = 1_000
	podsPerService = bigPods / bigServices
	podsPerNode    = 30

	// hash is that of every pod template.
	hash = "7d9c5b6f48"
)

func install(b *testing.B, c *harness.Cluster, setupFlags ...string) {
	b.Helper()
	c.Admin.LinkerdApply(b, append([]string{"install", "setup"}, setupFlags...)...)
	c.AwaitCRDs(b)
	c.Admin.LinkerdApply(b, "install", "control-plane")
}

func start(b *testing.B, c *harness.Cluster, component string, args ...string) *harness.Controller {
	b.Helper()
	name := names.Workload(component)
	return c.StartController(b, harness.ControllerSpec{Subcommand: component, Args: args, Namespace: home, ServiceAccount: name, Service: name})
}

func trustAnchors(b *testing.B, c *harness.Cluster) []*x509.Certificate {
	roots := must(c.Admin.Client.CoreV1().ConfigMaps(home).Get(b.Context(), names.TrustRootsConfigMap, metav1.GetOptions{}))
	return must(pki.ParseCerts([]byte(roots.Data[names.TrustRootsKey])))
}

func meshIdentity(account, namespace string) string {
	return names.MeshIdentity(account, namespace, home, "cluster.local")
}

// identityToken is what the kubelet would give the pod's proxy.
func identityToken(b *testing.B, c *harness.Cluster, pod *corev1.Pod) []byte {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		Audiences:      []string{"identity.l5d.io"},
		BoundObjectRef: &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID},
	}}
	accounts := c.Admin.Client.CoreV1().ServiceAccounts(pod.Namespace)
	return []byte(must(accounts.CreateToken(b.Context(), pod.Spec.ServiceAccountName, request, metav1.CreateOptions{})).Status.Token)
}

// A model is a workload that the API server has admitted. A large cluster is made of its copies.
type model struct {
	deployment *appsv1.Deployment
	pod        *corev1.Pod
}

// admitModel needs a running injector. It plays the ReplicaSet's controller and the kubelet.
func admitModel(b *testing.B, c *harness.Cluster) model {
	b.Helper()
	m := model{deployment: &appsv1.Deployment{}}
	must(0, yaml.Unmarshal([]byte(deployment("model", podsPerService)), m.deployment))
	m.deployment.Spec.Template.Annotations = map[string]string{names.Inject: "enabled"}
	m.deployment = must(c.Admin.Client.AppsV1().Deployments(apps).Create(b.Context(), m.deployment, metav1.CreateOptions{}))

	pods := c.Admin.Client.CoreV1().Pods(apps)
	pod := &corev1.Pod{ObjectMeta: m.deployment.Spec.Template.ObjectMeta, Spec: m.deployment.Spec.Template.Spec}
	pod.Name = "model"
	harness.Eventually(b, "a pod from the injector", func() (err error) {
		m.pod, err = pods.Create(b.Context(), pod, metav1.CreateOptions{})
		return err
	})
	status := &m.pod.Status
	status.Phase, status.PodIP = corev1.PodRunning, "10.0.0.1"
	for _, kind := range []corev1.PodConditionType{
		corev1.PodReadyToStartContainers, corev1.PodInitialized, corev1.PodReady, corev1.ContainersReady, corev1.PodScheduled,
	} {
		status.Conditions = append(status.Conditions, corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()})
	}
	status.InitContainerStatuses, status.ContainerStatuses = running(m.pod.Spec.InitContainers), running(m.pod.Spec.Containers)
	m.pod = must(pods.UpdateStatus(b.Context(), m.pod, metav1.UpdateOptions{}))
	return m
}

func running(containers []corev1.Container) (statuses []corev1.ContainerStatus) {
	for _, container := range containers {
		statuses = append(statuses, corev1.ContainerStatus{
			Name: container.Name, Image: container.Image, ImageID: fmt.Sprintf("sha256:%064d", 0), ContainerID: fmt.Sprintf("containerd://%064d", 0),
			Ready: true, Started: new(true), State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}},
		})
	}
	return statuses
}

func copies[T harness.Object](count int, copyOf func(int) T) []harness.Object {
	objects := make([]harness.Object, count)
	for i := range objects {
		objects[i] = copyOf(i)
	}
	return objects
}

func serviceName(i int) string { return fmt.Sprint("svc-", i) }

func (m model) deploymentCopy(i int) *appsv1.Deployment {
	deployment := *m.deployment
	deployment.Name, deployment.UID = serviceName(i), ""
	return &deployment
}

func (m model) podCopy(i int) *corev1.Pod {
	pod, service := *m.pod, serviceName(i/podsPerService)
	pod.Name, pod.UID = fmt.Sprintf("%s-%s-%05d", service, hash, i), types.UID(fmt.Sprintf("%036d", i))
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: service + "-" + hash, UID: pod.UID, Controller: new(true)}}
	pod.Labels = maps.Clone(pod.Labels)
	pod.Labels["app"], pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = service, hash
	pod.Spec.NodeName = fmt.Sprint("node-", i%(bigPods/podsPerNode))
	pod.Status.PodIP = fmt.Sprintf("10.1.%d.%d", i/250, i%250+1)
	pod.Status.PodIPs = []corev1.PodIP{{IP: pod.Status.PodIP}}
	return &pod
}

func service(i int) *corev1.Service {
	ip := fmt.Sprintf("10.96.%d.%d", i/250+200, i%250+1)
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: apps, Name: serviceName(i)},
		Spec: corev1.ServiceSpec{
			Selector: map[string]string{"app": serviceName(i)}, ClusterIP: ip, ClusterIPs: []string{ip},
			IPFamilies: []corev1.IPFamily{corev1.IPv4Protocol}, Ports: []corev1.ServicePort{{Name: "http", Port: 80}},
		},
	}
}
