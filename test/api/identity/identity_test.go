// Package identity_test runs linkerd-identity against a real API server, with the charts' RBAC and real tokens.
package identity_test

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"example.com/linkerd/internal/meshdial"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
	"example.com/linkerd/test/harness"
)

const issuerFailing = `linkerd_certificate_refresh_failing{certificate="identity-issuer"} `

func TestIdentity(t *testing.T) {
	signingKey, verifyingKeys := filepath.Join(t.TempDir(), "signing.key"), filepath.Join(t.TempDir(), "verifying.keys")
	rotateKey := func() {
		anchor, _ := newCA()
		earlier, _ := os.ReadFile(verifyingKeys)
		if err := errors.Join(os.WriteFile(signingKey, anchor.KeyPEM(), 0o600),
			os.WriteFile(verifyingKeys, slices.Concat(earlier, anchor.CertPEM()), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	rotateKey()
	c := harness.Start(t, harness.WithAPIServerFlags("--service-account-signing-key-file="+signingKey, "--service-account-key-file="+verifyingKeys))
	c.ApplyShared(t)

	t.Run("side by side", func(t *testing.T) {
		for name, test := range map[string]func(*testing.T, *harness.Cluster){
			"TokenReview":       testTokenReview,
			"published keys":    testPublishedKeys,
			"lockdown":          testLockdown,
			"provided issuer":   testProvided,
			"controller issuer": testController,
			"external issuer":   testExternal,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t, c)
			})
		}
	})
	t.Run("the API server restarts with a new signing key", func(t *testing.T) {
		p := install(t, c, "restart", nil)
		replica, before := p.startReady(t), p.newProxy(t, p.apps(), "before")
		before.expect(t, replica, "at first", codes.OK)
		c.StopAPIServer(t)
		before.expect(t, replica, "while the API server is away", codes.Unavailable)
		awaitAdmin(t, replica, "/ready", "ok")
		rotateKey()
		c.StartAPIServer(t)
		p.newProxy(t, p.apps(), "after").await(t, replica, "a token under the new key", codes.OK)
		before.expect(t, replica, "a token under the old key", codes.OK)
	})
}

// testTokens holds whichever way tokens are verified.
func testTokens(t *testing.T, p plane, replica *harness.Controller, namespace string) {
	roots, token := p.roots(t), podToken(t, p.Cluster, namespace, "web", "other", audience)
	good := p.proxy(roots, namespace, "default", token)
	good.expect(t, replica, "a pod's own token", codes.OK)

	p.proxy(roots, namespace, "admin", token).expect(t, replica, "another account's name", codes.Unauthenticated)
	p.proxy(roots, p.namespace, "linkerd-destination", token).expect(t, replica, "a component's name", codes.Unauthenticated)
	parts := strings.Split(token, ".")
	other := podToken(t, p.Cluster, namespace, "other", "other")
	for what, bad := range map[string]string{
		"a token for the API server":   podToken(t, p.Cluster, namespace, "api"),
		"a token for another audience": other,
		"a borrowed signature":         parts[0] + "." + parts[1] + "." + strings.Split(other, ".")[2],
		"no token at all":              "rubbish",
	} {
		p.proxy(roots, namespace, "default", bad).expect(t, replica, what, codes.Unauthenticated)
	}

	p.Admin.Kubectl(t, "-n", namespace, "delete", "pod", "web").OK()
	podToken(t, p.Cluster, namespace, "web", audience)
	good.await(t, replica, "the token of a replaced pod to be refused", codes.Unauthenticated)
	if strings.Contains(replica.Output(), parts[2]) {
		t.Error("a token is in the log")
	}
	p.expectNoRefusals(t)
}

func testTokenReview(t *testing.T, c *harness.Cluster) {
	p := install(t, c, "wide", []string{"--data-plane-namespaces=*", "--exclude-namespaces", c.Namespace(t, "excluded")})
	replica := p.startReady(t)
	testTokens(t, p, replica, p.apps())
	if len(c.Audit(t, harness.Request{User: "system:serviceaccount:wide:" + account, Resource: "tokenreviews"})) == 0 {
		t.Error("no TokenReview was made")
	}
	p.newProxy(t, "excluded", "web").expect(t, replica, "an excluded namespace", codes.PermissionDenied)
	p.newProxy(t, p.namespace, "web").expect(t, replica, "a stranger beside the control plane", codes.PermissionDenied)

	// With TokenReview withdrawn, it falls back on the published keys and whatever else it is granted.
	proxy := p.newProxy(t, p.apps(), "later")
	c.Admin.Kubectl(t, "delete", "clusterrolebinding", names.ClusterScoped(p.namespace, names.Identity)).OK()
	proxy.await(t, replica, "verification to fail", codes.Unavailable)
	c.Admin.Kubectl(t, "-n", p.apps(), "create", "rolebinding", "pods", "--clusterrole=view", "--serviceaccount=wide:"+account).OK()
	proxy.await(t, replica, "verification by keys", codes.OK)
}

func testPublishedKeys(t *testing.T, c *harness.Cluster) {
	p := install(t, c, "scoped", nil)
	replica := p.startReady(t)
	testTokens(t, p, replica, p.apps())
	p.proxy(p.roots(t), p.apps(), "default", c.Token(t, p.apps(), "default", audience)).expect(t, replica, "a token bound to no pod", codes.Unauthenticated)
	if n := strings.Count(replica.Output(), "TokenReview is not granted;"); n != 1 {
		t.Errorf("the log says %d times that TokenReview is not granted", n)
	}

	outsider := p.newProxy(t, c.Namespace(t, "newcomer"), "web")
	outsider.expect(t, replica, "a namespace outside the scope", codes.PermissionDenied)
	c.Admin.LinkerdApply(t, "upgrade", "setup", "-l", p.namespace, "--skip-checks", "--data-plane-namespaces", p.apps()+",newcomer")
	outsider.await(t, replica, "the wider scope", codes.OK)
}

func testLockdown(t *testing.T, c *harness.Cluster) {
	p := install(t, c, "locked", []string{"--data-plane-namespaces="})
	replica := p.startReady(t)
	testTokens(t, p, replica, p.namespace)
	p.newProxy(t, p.apps(), "web").expect(t, replica, "another namespace", codes.PermissionDenied)
}

func testProvided(t *testing.T, c *harness.Cluster) {
	p := install(t, c, "provided", []string{"--data-plane-namespaces=*"})
	replica, oldProxy := p.startReady(t), p.newProxy(t, p.apps(), "old")
	oldIssuer := must(oldProxy.certify(t.Context(), replica))

	tokenFile := filepath.Join(t.TempDir(), "token")
	if err := os.WriteFile(tokenFile, []byte(c.Token(t, p.namespace, "linkerd-destination", audience)), 0o600); err != nil {
		t.Fatal(err)
	}
	destination := c.StartController(t, harness.ControllerSpec{
		Subcommand: names.Destination, Namespace: p.namespace, ServiceAccount: "linkerd-destination",
		Args: []string{"--token-file", tokenFile, "--identity-addr", replica.Addr},
	})

	anchor, issuer := newCA()
	p.setIssuer(t, issuer.CertPEM(), anchor.KeyPEM(), nil)
	awaitAdmin(t, replica, "/metrics", issuerFailing+"1")
	p.setIssuer(t, issuer.CertPEM(), issuer.KeyPEM(), anchor.CertPEM())
	harness.Eventually(t, "the stranger to be refused", func() error {
		if !strings.Contains(replica.Output(), "is not trusted") {
			return errors.New("the log does not say so")
		}
		return nil
	})
	oldProxy.awaitIssuer(t, replica, oldIssuer)

	p.setRoots(t, pki.EncodeCerts(append(oldProxy.roots, anchor.Cert)...))
	newProxy := p.proxy(anchor.Certs(), p.apps(), "default", string(oldProxy.request.GetToken()))
	newProxy.awaitIssuer(t, replica, issuer.Cert)
	awaitAdmin(t, replica, "/metrics", issuerFailing+"0")
	harness.Eventually(t, "linkerd-destination to follow the issuer", func() error {
		_, err := meshdial.Chain(t.Context(), destination.Addr, p.identity(p.namespace, "linkerd-destination"), anchor.Certs())
		return err
	})

	c.Admin.Kubectl(t, "-n", p.namespace, "delete", "secret/"+names.IssuerSecret, "configmap/"+names.TrustRootsConfigMap).OK()
	awaitAdmin(t, replica, "/metrics", `linkerd_certificate_refresh_failing{certificate="trust-anchor"} 1`)
	awaitAdmin(t, replica, "/metrics", issuerFailing+"1")
	newProxy.expect(t, replica, "with both objects deleted", codes.OK)
	p.expectNoRefusals(t)
}

func testController(t *testing.T, c *harness.Cluster) {
	p := install(t, c, "made", []string{"--webhook-ca=controller"})
	replicas := []*harness.Controller{p.start(t), p.start(t), p.start(t)}
	proxy, stored := p.newProxy(t, p.apps(), "web"), must(p.secret(t))
	issuer := must(pki.ParseCerts(stored.Data["tls.crt"]))[0]
	if left := time.Until(proxy.roots[0].NotAfter); len(proxy.roots) != 1 || left < 9*year || issuer.Equal(proxy.roots[0]) {
		t.Errorf("%d anchors, the first for %s", len(proxy.roots), left)
	}
	restored := func(after string) {
		t.Helper()
		harness.Eventually(t, "repair after "+after, func() error {
			secret, err := p.secret(t)
			if err == nil && (!maps.EqualFunc(secret.Data, stored.Data, slices.Equal) || !maps.Equal(secret.Labels, stored.Labels)) {
				err = errors.New("the Secret differs")
			}
			return err
		})
		if roots := p.roots(t); len(roots) != 1 || !roots[0].Equal(proxy.roots[0]) {
			t.Fatalf("after %s the anchors differ", after)
		}
		for _, replica := range replicas {
			proxy.awaitIssuer(t, replica, issuer)
		}
	}
	restored("the first start")

	replicas[0].Kill()
	replicas = replicas[1:]
	anchor, stranger := newCA()
	p.setIssuer(t, stranger.CertPEM(), stranger.KeyPEM(), anchor.CertPEM())
	restored("replacing the issuer")
	p.setRoots(t, []byte("rubbish"))
	restored("damaging the anchors")
	c.Admin.Kubectl(t, "-n", p.namespace, "delete", "secret/"+names.IssuerSecret, "configmap/"+names.TrustRootsConfigMap).OK()
	replicas = append(replicas, p.start(t))
	restored("deleting both as a new replica starts")
	c.Admin.LinkerdApply(t, "upgrade", "control-plane", "-l", p.namespace, "--skip-checks")
	restored("an upgrade")

	for _, replica := range replicas {
		replica.Kill()
	}
	p.setIssuer(t, nil, nil, nil)
	p.newProxyAfter(t, p.startReady(t), proxy)
	p.expectNoRefusals(t)

	own := c.ServiceAccount(t, p.namespace, account)
	own.Kubectl(t, "-n", p.namespace, "create", "configmap", "other").Fails("no ConfigMap but the trust roots")
	own.Kubectl(t, "-n", p.namespace, "create", "secret", "generic", "other").Fails("only its own")
}

// newProxyAfter checks that a new anchor serves new pods, and was published beside the one that old holds.
func (p plane) newProxyAfter(t *testing.T, replica *harness.Controller, old proxy) {
	t.Helper()
	harness.Eventually(t, "a second anchor", func() error {
		if roots := p.roots(t); len(roots) != 2 || !pki.Contains(roots, old.roots[0]) {
			return fmt.Errorf("there are %d", len(roots))
		}
		return nil
	})
	p.newProxy(t, p.apps(), "new").await(t, replica, "a certificate under the new anchor", codes.OK)
}

func testExternal(t *testing.T, c *harness.Cluster) {
	p := install(t, c, "external", nil, "--identity-external-issuer")
	replica := p.start(t)
	awaitAdmin(t, replica, "/ready", names.IssuerSecret+" does not exist")

	anchor, issuer := newCA()
	p.setIssuer(t, issuer.CertPEM(), issuer.KeyPEM(), anchor.CertPEM())
	proxy := p.newProxy(t, p.apps(), "web")
	proxy.awaitIssuer(t, replica, issuer.Cert)

	issuer = must(anchor.NewIssuer("renewed", time.Now()))
	p.setIssuer(t, issuer.CertPEM(), issuer.KeyPEM(), anchor.CertPEM())
	proxy.awaitIssuer(t, replica, issuer.Cert)

	expired := must(pki.NewRoot("expired", time.Now().Add(-2*year), year))
	p.setRoots(t, pki.EncodeCerts(expired.Cert, anchor.Cert))
	anchor, issuer = newCA()
	p.setIssuer(t, issuer.CertPEM(), issuer.KeyPEM(), anchor.CertPEM())
	harness.Eventually(t, "the new anchor", func() error { return issuer.Verify(p.roots(t), time.Now()) })
	p.newProxyAfter(t, replica, proxy)
	p.expectNoRefusals(t)
}
