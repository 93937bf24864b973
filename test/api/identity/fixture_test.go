package identity_test

import (
	"context"
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	pb "github.com/linkerd/linkerd2-proxy-api/go/identity"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/internal/meshdial"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
	"example.com/linkerd/test/harness"
)

const (
	audience = "identity.l5d.io"
	account  = "linkerd-identity"
	year     = 365 * 24 * time.Hour
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A plane is one installed control plane, of which only linkerd-identity runs.
type plane struct {
	*harness.Cluster

	namespace string
}

// install sets up a control plane for the namespace NAMESPACE-apps, unless setupFlags say otherwise.
func install(t testing.TB, c *harness.Cluster, namespace string, setupFlags []string, planeFlags ...string) plane {
	t.Helper()
	p := plane{c, namespace}
	c.Namespace(t, p.apps())
	if !strings.Contains(strings.Join(setupFlags, " "), "--data-plane-namespaces") {
		setupFlags = append(setupFlags, "--data-plane-namespaces", p.apps())
	}
	c.Admin.LinkerdApply(t, append([]string{"install", "setup", "-l", namespace, "--skip-checks"}, setupFlags...)...)
	c.Admin.LinkerdApply(t, append([]string{"install", "control-plane", "-l", namespace, "--skip-checks"}, planeFlags...)...)
	return p
}

func (p plane) apps() string { return p.namespace + "-apps" }

func (p plane) start(t testing.TB) *harness.Controller {
	t.Helper()
	return p.StartController(t, harness.ControllerSpec{Subcommand: names.Identity, Namespace: p.namespace, ServiceAccount: account, NoWait: true})
}

func (p plane) startReady(t testing.TB) *harness.Controller {
	t.Helper()
	replica := p.start(t)
	awaitAdmin(t, replica, "/ready", "ok")
	return replica
}

func awaitAdmin(t testing.TB, replica *harness.Controller, path, text string) {
	t.Helper()
	harness.Eventually(t, path+" to show "+text, func() error {
		body, err := harness.Get(t.Context(), "http://"+replica.AdminAddr+path)
		if !strings.Contains(body, text) {
			return errors.Join(errors.New("it does not"), err)
		}
		return nil
	})
}

func (p plane) identity(namespace, name string) string {
	return names.MeshIdentity(name, namespace, p.namespace, "cluster.local")
}

// roots waits for the published trust anchors.
func (p plane) roots(t testing.TB) (roots []*x509.Certificate) {
	t.Helper()
	harness.Eventually(t, "trust anchors", func() error {
		configMap, err := p.Admin.Client.CoreV1().ConfigMaps(p.namespace).Get(t.Context(), names.TrustRootsConfigMap, metav1.GetOptions{})
		if err == nil {
			roots, err = pki.ParseCerts([]byte(configMap.Data[names.TrustRootsKey]))
		}
		return err
	})
	return roots
}

func (p plane) setRoots(t testing.TB, text []byte) {
	t.Helper()
	must(p.Admin.Client.CoreV1().ConfigMaps(p.namespace).Update(t.Context(), &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: names.TrustRootsConfigMap}, Data: map[string]string{names.TrustRootsKey: string(text)},
	}, metav1.UpdateOptions{}))
}

func (p plane) secret(t testing.TB) (*corev1.Secret, error) {
	return p.Admin.Client.CoreV1().Secrets(p.namespace).Get(t.Context(), names.IssuerSecret, metav1.GetOptions{})
}

func (p plane) setIssuer(t testing.TB, cert, key, anchor []byte) {
	t.Helper()
	secrets := p.Admin.Client.CoreV1().Secrets(p.namespace)
	data := map[string][]byte{corev1.TLSCertKey: cert, corev1.TLSPrivateKeyKey: key, names.CABundleKey: anchor}
	if secret, err := p.secret(t); err == nil {
		secret.Data = data
		must(secrets.Update(t.Context(), secret, metav1.UpdateOptions{}))
		return
	}
	must(secrets.Create(t.Context(),
		&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: names.IssuerSecret}, Type: corev1.SecretTypeTLS, Data: data}, metav1.CreateOptions{}))
}

func newCA() (anchor, issuer *pki.Authority) {
	anchor = must(pki.NewRoot("anchor", time.Now(), year))
	return anchor, must(anchor.NewIssuer("issuer", time.Now()))
}

// podToken makes a pod with the namespace's default account, and returns the token that the kubelet would give its proxy.
func podToken(t testing.TB, c *harness.Cluster, namespace, name string, audiences ...string) string {
	core := c.Admin.Client.CoreV1()
	pod := must(core.Pods(namespace).Create(t.Context(), &corev1.Pod{
		// The label keeps the pod from the injector, which is not running.
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{names.LabelComponent: "none"}},
		Spec: corev1.PodSpec{
			Containers: []corev1.Container{{Name: "app", Image: "app", SecurityContext: &corev1.SecurityContext{
				AllowPrivilegeEscalation: new(false), RunAsNonRoot: new(true), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
				SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			}}},
		},
	}, metav1.CreateOptions{}))
	return must(core.ServiceAccounts(namespace).CreateToken(t.Context(), "default", &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		Audiences: audiences, BoundObjectRef: &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID},
	}}, metav1.CreateOptions{})).Status.Token
}

// A proxy asks for a certificate as the real one does, and is as particular about the answer.
type proxy struct {
	server  string
	roots   []*x509.Certificate
	key     *ecdsa.PrivateKey
	request *pb.CertifyRequest
}

func (p plane) proxy(roots []*x509.Certificate, namespace, name, token string) proxy {
	key, identity := must(pki.NewKey()), p.identity(namespace, name)
	csr := must(x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{DNSNames: []string{identity}}, key))
	return proxy{p.identity(p.namespace, account), roots, key, &pb.CertifyRequest{Identity: identity, Token: []byte(token), CertificateSigningRequest: csr}}
}

// newProxy is the proxy of a new pod, with the anchors published now.
func (p plane) newProxy(t testing.TB, namespace, pod string) proxy {
	return p.proxy(p.roots(t), namespace, "default", podToken(t, p.Cluster, namespace, pod, audience))
}

// certify returns the issuer of the certificate.
func (p proxy) certify(ctx context.Context, replica *harness.Controller) (*x509.Certificate, error) {
	conn := must(meshdial.Dial(replica.Addr, p.server, p.roots))
	defer conn.Close()
	answer, err := pb.NewIdentityClient(conn).Certify(ctx, p.request)
	if err != nil {
		return nil, err
	}
	leaf, issuer := must(x509.ParseCertificate(answer.GetLeafCertificate())), must(x509.ParseCertificate(answer.GetIntermediateCertificates()[0]))
	if len(leaf.DNSNames) != 1 || leaf.IsCA || !p.key.PublicKey.Equal(leaf.PublicKey) || !answer.GetValidUntil().AsTime().Equal(leaf.NotAfter) {
		return nil, fmt.Errorf("the leaf for %q does not suit a proxy", leaf.DNSNames)
	}
	for _, usage := range []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth} {
		if _, err := leaf.Verify(x509.VerifyOptions{
			DNSName: p.request.GetIdentity(), Roots: pki.Pool(p.roots...), Intermediates: pki.Pool(issuer), KeyUsages: []x509.ExtKeyUsage{usage},
		}); err != nil {
			return nil, err
		}
	}
	return issuer, nil
}

func (p proxy) outcome(t testing.TB, replica *harness.Controller, want codes.Code) error {
	if _, err := p.certify(t.Context(), replica); status.Code(err) != want {
		return errors.Join(fmt.Errorf("want %s", want), err)
	}
	return nil
}

func (p proxy) expect(t testing.TB, replica *harness.Controller, what string, want codes.Code) {
	t.Helper()
	if err := p.outcome(t, replica, want); err != nil {
		t.Errorf("%s: %v", what, err)
	}
}

func (p proxy) await(t testing.TB, replica *harness.Controller, what string, want codes.Code) {
	t.Helper()
	harness.Eventually(t, what, func() error { return p.outcome(t, replica, want) })
}

func (p proxy) awaitIssuer(t testing.TB, replica *harness.Controller, want *x509.Certificate) {
	t.Helper()
	harness.Eventually(t, "a certificate from "+want.Subject.String(), func() error {
		issuer, err := p.certify(t.Context(), replica)
		if err == nil && !issuer.Equal(want) {
			err = fmt.Errorf("it is from %s", issuer.Subject)
		}
		return err
	})
}

func (p plane) expectNoRefusals(t testing.TB) {
	t.Helper()
	if refused := p.Audit(t, harness.Request{User: "system:serviceaccount:" + p.namespace + ":" + account, Code: 403}); len(refused) > 0 {
		t.Errorf("linkerd-identity asked for what it is not granted: %v", refused)
	}
}
