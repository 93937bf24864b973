package daytwo_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
	"example.com/linkerd/test/checktest"
	"example.com/linkerd/test/harness"
)

func (p *plane) bundle(t *testing.T) []*x509.Certificate {
	t.Helper()
	configuration, err := p.Admin.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().
		Get(t.Context(), names.MutatingWebhook(p.namespace), metav1.GetOptions{})
	if err != nil {
		t.Fatal(err)
	}
	certs, err := pki.ParseCerts(configuration.Webhooks[0].ClientConfig.CABundle)
	if err != nil {
		t.Fatal(err)
	}
	return certs
}

// served makes a new connection to the injector, as an API server that has just started would. The running one keeps its old connections.
func (p *plane) served(t *testing.T) (*x509.Certificate, error) {
	t.Helper()
	host := names.Workload(names.Injector) + "." + p.namespace + ".svc"
	dialer := tls.Dialer{Config: &tls.Config{ServerName: host, RootCAs: pki.Pool(p.bundle(t)...), MinVersion: tls.VersionTLS12}}
	conn, err := dialer.DialContext(t.Context(), "tcp", net.JoinHostPort(host+".cluster.local", "443"))
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	secure, _ := conn.(*tls.Conn)
	return secure.ConnectionState().PeerCertificates[0], nil
}

func (p *plane) podNames(t *testing.T) string {
	t.Helper()
	return p.owner.Kubectl(t, "-n", p.namespace, "get", "pods,replicasets", "-o", "name").OK()
}

func TestGeneratedMode(t *testing.T) {
	t.Parallel()
	p := newPlane(t, "generated", "generated", "--set", "webhook.servingLifetime=60s")
	p.green(t)

	p.underLoad(t, "serving certificate renewal", func(t *testing.T) {
		first, err := p.served(t)
		if err != nil {
			t.Fatal(err)
		}
		harness.Eventually(t, "a new serving certificate", func() error {
			leaf, err := p.served(t)
			if err != nil {
				t.Fatal(err)
			}
			if leaf.Equal(first) {
				return errors.New("it is the first one")
			}
			return nil
		})
	})
	p.underLoad(t, "an upgrade with nothing changed restarts nothing", func(t *testing.T) {
		before := p.podNames(t)
		p.admin.LinkerdApply(t, "upgrade", "setup")
		p.owner.LinkerdApply(t, "upgrade", "control-plane")
		p.awaitRollout(t)
		if after := p.podNames(t); after != before {
			t.Errorf("before:\n%s\nafter:\n%s", before, after)
		}
	})
	p.underLoad(t, "CA rotation", func(t *testing.T) {
		old := p.bundle(t)[0]
		p.admin.LinkerdApply(t, "upgrade", "setup", "--rotate-ca")
		p.admin.LinkerdApply(t, "upgrade", "setup", "--rotate-ca")
		checktest.Await(t, p.owner, "ca-rotation", "warning", "upgrade control-plane", "control-plane")
		p.admin.Linkerd(t, "upgrade", "setup", "--retire-ca").Fails("cannot be retired yet", "upgrade control-plane")
		p.owner.LinkerdApply(t, "upgrade", "control-plane")
		checktest.Await(t, p.owner, "ca-rotation", "warning", "--retire-ca", "control-plane")
		p.admin.LinkerdApply(t, "upgrade", "setup", "--retire-ca")
		p.admin.LinkerdApply(t, "upgrade", "setup", "--retire-ca")
		p.owner.LinkerdApply(t, "upgrade", "control-plane")
		p.green(t)
		if bundle := p.bundle(t); len(bundle) != 1 || bundle[0].Equal(old) {
			t.Errorf("the bundle has %d CAs, or the old one", len(bundle))
		}
	})
	p.underLoad(t, "a rolling restart", func(t *testing.T) {
		p.owner.Kubectl(t, "-n", p.namespace, "rollout", "restart", "deployment").OK()
		p.ReadyPods(t, p.namespace, names.LabelComponent, 3)
		p.awaitRollout(t)
		p.awaitTerminations(t)
	})
	next := p.LoadRelease(t, "99.0.0")
	p.underLoad(t, "an upgrade to the next release", func(t *testing.T) {
		p.owner.Run(t, next, "upgrade", "control-plane").Fails("a cluster admin runs")
		p.admin.Apply(t, p.admin.Run(t, next, "upgrade", "setup").OK())
		p.owner.Apply(t, p.owner.Run(t, next, "upgrade", "control-plane").OK())
		p.awaitRollout(t)
		p.awaitTerminations(t)
		p.owner.Run(t, next, "check", "control-plane", "--fail-on-warning").OK()
		p.owner.Linkerd(t, "upgrade", "control-plane").Fails("newer than this CLI")
		images := p.owner.Kubectl(t, "-n", p.namespace, "get", "pods", "-o", "jsonpath={.items[*].spec.containers[*].image}").OK()
		if strings.Count(images, ":99.0.0") != 3 {
			t.Errorf("the pods run %s", images)
		}
	})
	t.Run("every pod deleted at once", func(t *testing.T) {
		p.owner.Kubectl(t, "-n", p.namespace, "delete", "pods", "--all", "--force", "--grace-period", "0").OK()
		p.ReadyPods(t, p.namespace, names.LabelComponent, 3)
		harness.Eventually(t, "an admission", func() error { return p.admit(t.Context()) })
	})
}

// awaitTerminations waits until the old pods have gone, since that is when a request could be lost.
func (p *plane) awaitTerminations(t *testing.T) {
	t.Helper()
	harness.Eventually(t, "the old pods to go", func() error {
		if going := p.owner.Kubectl(t, "-n", p.namespace, "get", "pods", "-o", "jsonpath={.items[*].metadata.deletionTimestamp}").OK(); going != "" {
			return fmt.Errorf("deleted at %s", going)
		}
		return nil
	})
}

func TestControllerModeHighlyAvailable(t *testing.T) {
	t.Parallel()
	p := newPlane(t, "controller", "controller", "--ha", "--set", "webhook.servingLifetime=20s,webhook.caLifetime=60s")
	p.ReadyPods(t, p.namespace, names.LabelComponent, 9)

	p.underLoad(t, "CA rotation", func(t *testing.T) {
		old := p.bundle(t)
		harness.Eventually(t, "the old CA to be retired", func() error {
			if _, err := p.served(t); err != nil {
				t.Fatal(err)
			}
			if pki.Contains(p.bundle(t), old[0]) {
				return errors.New("it is still trusted")
			}
			return nil
		})
	})
	p.underLoad(t, "an upgrade that rolls every pod", func(t *testing.T) {
		p.admin.LinkerdApply(t, "upgrade", "setup")
		p.owner.LinkerdApply(t, "upgrade", "control-plane", "--controller-log-level", "warn")
		p.awaitRollout(t)
		p.awaitTerminations(t)
		checktest.Await(t, p.owner, "webhook-certificates", "success", "", "control-plane")
	})
}
