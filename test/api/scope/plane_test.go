// Package scope_test holds each scope to what it promises, on a real API server with real users and RBAC.
package scope_test

import (
	"crypto/rand"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	pb "github.com/linkerd/linkerd2-proxy-api/go/identity"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/internal/meshdial"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
	"example.com/linkerd/test/grants"
	"example.com/linkerd/test/harness"
)

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// start returns a cluster that has the shared objects, and whose admin role already covers ServiceProfiles.
func start(t *testing.T, options ...harness.Option) *harness.Cluster {
	t.Helper()
	c := harness.Start(t, options...)
	c.ApplyShared(t)
	c.OwnerOf(t, "default")
	return c
}

// described returns "Kind namespace/name" for each object whose kind ends in suffix, in order.
func described(t testing.TB, manifests, suffix string) []string {
	t.Helper()
	var list []string
	for _, object := range grants.Decode(t, manifests) {
		if strings.HasSuffix(object.Kind, suffix) {
			list = append(list, object.Kind+" "+strings.TrimPrefix(object.Namespace+"/"+object.Name, "/"))
		}
	}
	slices.Sort(list)
	return list
}

// A plane is a control plane whose components run as local processes, each under its own ServiceAccount.
type plane struct {
	*harness.Cluster

	namespace string
	owner     *harness.User
	identity  *harness.Controller
}

func newPlane(t *testing.T, c *harness.Cluster, namespace string) *plane {
	t.Helper()
	owner := c.User(t, namespace+"-owner", harness.AdminOf(c.Namespace(t, namespace)))
	return &plane{Cluster: c, namespace: namespace, owner: owner.WithEnv("LINKERD_NAMESPACE=" + namespace)}
}

func (p *plane) run(t *testing.T, component string, args ...string) *harness.Controller {
	t.Helper()
	name := names.Workload(component)
	return p.StartController(t,
		harness.ControllerSpec{Subcommand: component, Args: args, Namespace: p.namespace, ServiceAccount: name, Service: name})
}

// runDestination needs identity to be running.
func (p *plane) runDestination(t *testing.T) *harness.Controller {
	t.Helper()
	name := names.Workload(names.Destination)
	template := must(p.Admin.Client.AppsV1().Deployments(p.namespace).Get(t.Context(), name, metav1.GetOptions{}))(t).Spec.Template
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Name, pod.Namespace = name, p.namespace
	tokenFile := filepath.Join(t.TempDir(), "token")
	if err := os.WriteFile(tokenFile, []byte(podToken(t, p.Cluster, pod)), 0o600); err != nil {
		t.Fatal(err)
	}
	return p.run(t, names.Destination, "--token-file", tokenFile, "--identity-addr", p.identity.Addr)
}

func newPod(namespace string, annotations map[string]string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "web-", Namespace: namespace, Annotations: annotations},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app"}}},
	}
}

// podToken creates a pod, and returns the token that the kubelet would give its proxy.
func podToken(t *testing.T, c *harness.Cluster, pod *corev1.Pod) string {
	t.Helper()
	core := c.Admin.Client.CoreV1()
	pod = must(core.Pods(pod.Namespace).Create(t.Context(), pod, metav1.CreateOptions{}))(t)
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		Audiences: []string{"identity.l5d.io"}, BoundObjectRef: &authenticationv1.BoundObjectReference{Kind: "Pod", Name: pod.Name},
	}}
	return must(core.ServiceAccounts(pod.Namespace).CreateToken(t.Context(), pod.Spec.ServiceAccountName, request,
		metav1.CreateOptions{}))(t).Status.Token
}

// injectedBy returns an error unless a pod that asks for a proxy in a namespace gets one of that control plane, or none if it is "".
func injectedBy(t *testing.T, c *harness.Cluster, namespace, want string) error {
	t.Helper()
	pod, err := c.Admin.Client.CoreV1().Pods(namespace).Create(t.Context(), newPod(namespace, map[string]string{names.Inject: "enabled"}),
		metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err == nil && pod.Labels[names.LabelNamespace] != want {
		return fmt.Errorf("a pod in %s is injected by %q, want %q", namespace, pod.Labels[names.LabelNamespace], want)
	}
	return err
}

func awaitInjectedBy(t *testing.T, c *harness.Cluster, namespace, want string) {
	t.Helper()
	harness.Eventually(t, "injection in "+namespace, func() error { return injectedBy(t, c, namespace, want) })
}

func (p *plane) roots(t *testing.T) []*x509.Certificate {
	t.Helper()
	configMap := must(p.Admin.Client.CoreV1().ConfigMaps(p.namespace).Get(t.Context(), names.TrustRootsConfigMap, metav1.GetOptions{}))(t)
	return must(pki.ParseCerts([]byte(configMap.Data[names.TrustRootsKey])))(t)
}

// certify asks, as a proxy does, for the identity of a namespace's default account. It returns the chain, leaf first.
func (p *plane) certify(t *testing.T, namespace, token string) ([]*x509.Certificate, error) {
	t.Helper()
	const domain = "cluster.local"
	name := names.MeshIdentity("default", namespace, p.namespace, domain)
	csr := must(x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{DNSNames: []string{name}}, must(pki.NewKey())(t)))(t)
	conn := must(meshdial.Dial(p.identity.Addr, names.IdentityService(p.namespace, domain), p.roots(t)))(t)
	defer conn.Close()
	answer, err := pb.NewIdentityClient(conn).Certify(t.Context(),
		&pb.CertifyRequest{Identity: name, Token: []byte(token), CertificateSigningRequest: csr})
	if err != nil {
		return nil, err
	}
	return x509.ParseCertificates(slices.Concat(append([][]byte{answer.GetLeafCertificate()}, answer.GetIntermediateCertificates()...)...))
}
