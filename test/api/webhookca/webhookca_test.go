// Package webhookca_test has real injectors keep the webhook CA, while a real API server calls them for every new pod.
package webhookca_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
	"example.com/linkerd/test/harness"
)

const injector = "linkerd-proxy-injector"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestWebhookCA(t *testing.T) {
	c := harness.Start(t)
	c.ApplyShared(t)
	var group sync.WaitGroup
	// The tests mostly wait for certificates to age, so they run together however few CPUs there are.
	for name, test := range map[string]func(*testing.T, *harness.Cluster){
		"rotation": testRotation, "repair": testRepair, "generated": testGenerated,
	} {
		group.Go(func() { t.Run(name, func(t *testing.T) { test(t, c) }) })
	}
	group.Wait()
}

// A plane is a control plane of which the injector runs.
type plane struct {
	*harness.Cluster

	namespace, apps string
}

func install(t *testing.T, c *harness.Cluster, namespace, mode string, flags ...string) plane {
	p := plane{c, namespace, c.Namespace(t, namespace+"-apps")}
	c.Admin.LinkerdApply(t, "install", "setup", "-l", namespace, "--webhook-ca", mode, "--data-plane-namespaces", p.apps)
	c.Admin.LinkerdApply(t, append([]string{"install", "control-plane", "-l", namespace, "--skip-checks"}, flags...)...)
	// It publishes the trust anchors, without which nothing is injected.
	c.StartController(t, harness.ControllerSpec{Subcommand: names.Identity, Namespace: namespace, ServiceAccount: "linkerd-identity"})
	return p
}

// start returns once the replicas, which race each other, are ready and routed to.
func (p plane) start(t *testing.T, count int) (replicas []*harness.Controller, unroute []func()) {
	for range count {
		replicas = append(replicas, p.StartController(t,
			harness.ControllerSpec{Subcommand: names.Injector, Namespace: p.namespace, ServiceAccount: injector, NoWait: true}))
	}
	for _, replica := range replicas {
		harness.Eventually(t, "readiness", func() error {
			_, err := harness.Get(t.Context(), "http://"+replica.AdminAddr+"/ready")
			return err
		})
		unroute = append(unroute, p.Route(t, p.namespace, injector, replica.Addr))
	}
	harness.Eventually(t, "admission", func() error { return p.admit(t.Context()) })
	return replicas, unroute
}

// admit sends a pod that asks for a proxy, and so is refused if the webhook fails.
func (p plane) admit(ctx context.Context) error {
	pod, err := p.Admin.Client.CoreV1().Pods(p.apps).Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "web", Annotations: map[string]string{names.Inject: "enabled"}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app"}}},
	}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err == nil && len(pod.Spec.InitContainers) == 0 {
		return errors.New("the pod was not injected")
	}
	return err
}

func (p plane) bundles(ctx context.Context) (bundles [][]byte) {
	client := p.Admin.Client.AdmissionregistrationV1()
	for _, webhook := range must(client.MutatingWebhookConfigurations().Get(ctx, names.MutatingWebhook(p.namespace), metav1.GetOptions{})).Webhooks {
		bundles = append(bundles, webhook.ClientConfig.CABundle)
	}
	for _, webhook := range must(client.ValidatingWebhookConfigurations().Get(ctx, names.ValidatingWebhook(p.namespace), metav1.GetOptions{})).Webhooks {
		bundles = append(bundles, webhook.ClientConfig.CABundle)
	}
	return bundles
}

func (p plane) secret(ctx context.Context) (*corev1.Secret, error) {
	return p.Admin.Client.CoreV1().Secrets(p.namespace).Get(ctx, names.WebhookCASecret, metav1.GetOptions{})
}

// served shakes hands afresh, which the API server, keeping its connections, seldom does.
func (p plane) served(ctx context.Context, replica *harness.Controller, bundle []byte) ([]*x509.Certificate, error) {
	roots, _ := pki.ParseCerts(bundle)
	dialer := tls.Dialer{Config: &tls.Config{ServerName: injector + "." + p.namespace + ".svc", RootCAs: pki.Pool(roots...)}}
	conn, err := dialer.DialContext(ctx, "tcp", replica.Addr)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return conn.(*tls.Conn).ConnectionState().PeerCertificates, nil
}

// watchOver fails the test if, before the returned function is called, a pod is refused or a replica is not trusted.
func (p plane) watchOver(t *testing.T, replicas ...*harness.Controller) (stop func()) {
	done := make(chan struct{})
	var group sync.WaitGroup
	group.Go(func() {
		ctx := context.WithoutCancel(t.Context())
		for rounds := 1; ; rounds++ {
			failures := []error{p.admit(ctx)}
			bundles := p.bundles(ctx)
			for _, replica := range replicas {
				for _, bundle := range slices.CompactFunc(slices.Clone(bundles), bytes.Equal) {
					_, err := p.served(ctx, replica, bundle)
					failures = append(failures, err)
				}
			}
			if err := errors.Join(failures...); err != nil {
				t.Errorf("round %d: %v", rounds, err)
				return
			}
			select {
			case <-done:
				t.Logf("%d rounds of admission and handshakes", rounds)
				return
			case <-time.After(50 * time.Millisecond):
			}
		}
	})
	stop = sync.OnceFunc(func() {
		close(done)
		group.Wait()
	})
	t.Cleanup(stop)
	return stop
}

// awaitRest waits until every bundle is one CA, which the Secret holds, every replica serves and accept approves.
func (p plane) awaitRest(t *testing.T, what string, accept func(*x509.Certificate) bool, replicas ...*harness.Controller) (ca *x509.Certificate) {
	t.Helper()
	harness.Eventually(t, what, func() error {
		secret, err := p.secret(t.Context())
		if err != nil {
			return err
		}
		stored, err := pki.ParseAuthority(secret.Data["tls.crt"], secret.Data["tls.key"])
		if err != nil {
			return err
		}
		if ca = stored.Cert; !accept(ca) {
			return fmt.Errorf("the CA is %s", ca.Subject)
		}
		alone := pki.EncodeCerts(ca)
		if slices.ContainsFunc(p.bundles(t.Context()), func(bundle []byte) bool { return !bytes.Equal(bundle, alone) }) {
			return errors.New("a bundle is not that CA alone")
		}
		for _, replica := range replicas {
			if _, err := p.served(t.Context(), replica, alone); err != nil {
				return err
			}
		}
		return nil
	})
	return ca
}

func anyCA(*x509.Certificate) bool { return true }

func (p plane) requests(t *testing.T, like harness.Request) []harness.Request {
	like.User = "system:serviceaccount:" + p.namespace + ":" + injector
	return p.Audit(t, like)
}

func testRotation(t *testing.T, c *harness.Cluster) {
	p := install(t, c, "rotation", "controller", "--set", "webhook.caLifetime=60s,webhook.servingLifetime=20s")
	replicas, _ := p.start(t, 2)
	first := p.awaitRest(t, "the first CA", anyCA, replicas...)
	stop := p.watchOver(t, replicas...)
	harness.Eventually(t, "a second CA to be published", func() error {
		if roots := must(pki.ParseCerts(p.bundles(t.Context())[0])); len(roots) < 2 {
			return errors.New("there is one")
		}
		return nil
	})
	late, _ := p.start(t, 1)
	p.awaitRest(t, "the first CA to be retired", func(ca *x509.Certificate) bool { return !ca.Equal(first) }, append(replicas, late...)...)
	stop()
	if refused := p.requests(t, harness.Request{Code: 403}); len(refused) > 0 {
		t.Errorf("the injector asked for what it is not granted: %v", refused)
	}
}

func testRepair(t *testing.T, c *harness.Cluster) {
	p := install(t, c, "repair", "controller", "--set", "webhook.servingLifetime=20s")
	replicas, unroute := p.start(t, 3)
	ca := p.awaitRest(t, "one CA for all", anyCA, replicas...)
	labels := must(p.secret(t.Context())).Labels
	unroute[0]()
	replicas[0].Kill()
	replicas = replicas[1:]

	mutating := "mutatingwebhookconfiguration/" + names.MutatingWebhook(p.namespace)
	updates := func() int { return len(p.requests(t, harness.Request{Verb: "update"})) }
	before := updates()
	c.Admin.LinkerdApply(t, "upgrade", "setup", "-l", p.namespace)
	c.Admin.Kubectl(t, "patch", mutating, "--type=json", "-p",
		`[{"op":"add","path":"/webhooks/0/namespaceSelector/matchExpressions/-","value":{"key":"theirs","operator":"DoesNotExist"}}]`).OK()
	p.awaitRest(t, "the CA to survive an upgrade", ca.Equal, replicas...)
	if after := updates(); after != before {
		t.Errorf("%d updates with nothing to mend", after-before)
	}
	c.Admin.Kubectl(t, "patch", mutating, "--type=json", "-p", `[{"op":"replace","path":"/webhooks/1/clientConfig/caBundle","value":"cnViYmlzaA=="}]`).OK()
	p.awaitRest(t, "a damaged bundle to be mended", ca.Equal, replicas...)
	if !strings.Contains(c.Admin.Kubectl(t, "get", mutating, "-o", "jsonpath={.webhooks[0].namespaceSelector}").OK(), "theirs") {
		t.Error("another writer's selector was lost")
	}
	c.Admin.Kubectl(t, "delete", mutating).OK()
	c.Admin.LinkerdApply(t, "upgrade", "setup", "-l", p.namespace)
	p.awaitRest(t, "a new configuration to be filled in", ca.Equal, replicas...)
	harness.Eventually(t, "admission", func() error { return p.admit(t.Context()) })

	stop := p.watchOver(t, replicas...)
	secret := "secret/" + names.WebhookCASecret
	c.Admin.Kubectl(t, "-n", p.namespace, "patch", secret, "-p", `{"stringData":{"tls.key":"rubbish"}}`).OK()
	p.awaitRest(t, "a damaged key to be restored", ca.Equal, replicas...)
	c.Admin.Kubectl(t, "-n", p.namespace, "delete", secret).OK()
	late, _ := p.start(t, 1)
	replicas = append(replicas, late...)
	p.awaitRest(t, "a deleted Secret to be restored", ca.Equal, replicas...)
	if got := must(p.secret(t.Context())).Labels; !maps.Equal(got, labels) {
		t.Errorf("the restored Secret has the labels %v, want %v", got, labels)
	}
	stranger := must(pki.NewRoot("stranger", time.Now(), time.Hour))
	p.setCA(t, stranger)
	p.awaitRest(t, "a replaced CA to be published, then served", stranger.Cert.Equal, replicas...)
	stop()

	for _, replica := range replicas {
		replica.Kill()
	}
	c.Admin.Kubectl(t, "-n", p.namespace, "delete", secret).OK()
	fresh := p.StartController(t, harness.ControllerSpec{Subcommand: names.Injector, Namespace: p.namespace, ServiceAccount: injector})
	p.awaitRest(t, "a new CA with no survivor", anyCA, fresh)
}

func (p plane) setCA(t *testing.T, ca *pki.Authority) {
	secret := must(p.secret(t.Context()))
	secret.Data = map[string][]byte{"tls.crt": ca.CertPEM(), "tls.key": ca.KeyPEM()}
	must(p.Admin.Client.CoreV1().Secrets(p.namespace).Update(t.Context(), secret, metav1.UpdateOptions{}))
}

func testGenerated(t *testing.T, c *harness.Cluster) {
	p := install(t, c, "generated", "generated")
	replicas, _ := p.start(t, 1)
	stop := p.watchOver(t, replicas...)
	data := must(p.secret(t.Context())).Data
	// The replica is not restarted, so what it serves must still chain to the bundle afterwards.
	c.Admin.LinkerdApply(t, "upgrade", "-l", p.namespace, "--skip-checks", "--set", "webhookTimeoutSeconds=20")
	p.awaitRest(t, "the CA to survive an unrelated upgrade", must(pki.ParseCerts(data["tls.crt"]))[0].Equal, replicas...)
	next := must(pki.NewRoot("next", time.Now(), time.Hour))
	p.setCA(t, must(must(pki.ParseAuthority(data["tls.crt"], data["tls.key"])).CrossSign(next, time.Now())))
	harness.Eventually(t, "the replica to switch before the bundle does", func() error {
		_, err := p.served(t.Context(), replicas[0], next.CertPEM())
		return err
	})
	c.Admin.Kubectl(t, "-n", p.namespace, "delete", "secret", names.WebhookCASecret).OK()
	harness.Eventually(t, "the loss to show in the metrics", func() error {
		metrics, err := harness.Get(t.Context(), "http://"+replicas[0].AdminAddr+"/metrics")
		if !strings.Contains(metrics, `linkerd_certificate_refresh_failing{certificate="webhook-ca"} 1`) {
			return errors.Join(errors.New("it does not"), err)
		}
		return p.admit(t.Context())
	})
	stop()
	if touched := p.requests(t, harness.Request{Resource: "mutatingwebhookconfigurations"}); len(touched) > 0 {
		t.Errorf("the injector looked at a webhook configuration that is not its to keep: %v", touched)
	}
}
