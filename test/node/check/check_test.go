package check_test

import (
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
	"example.com/linkerd/test/checktest"
	"example.com/linkerd/test/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.NodeMain(m, harness.NeedsProxy)) }

const injectorHost = "linkerd-proxy-injector.linkerd.svc"

func TestCheckOnANode(t *testing.T) {
	c := harness.Node(t)
	c.Admin.LinkerdApply(t, "install", "setup", "--set", "webhookTimeoutSeconds=2")
	owner := c.User(t, "owner", harness.AdminOf("linkerd"))
	harness.Eventually(t, "the owner may install", func() error { return owner.Linkerd(t, "check", "pre").Err() })
	owner.LinkerdApply(t, "install", "control-plane", "--set", "controller.drainDelay=0s")
	for _, user := range []*harness.User{owner, c.Admin} {
		report := checktest.Green(t, user)
		for _, id := range []string{"webhook-certificates", "mesh-certificates", "webhook-injects", "control-plane-endpoints"} {
			report.Expect(t, id, "success")
		}
	}
	checktest.Green(t, c.User(t, "viewer", harness.ViewerOf("linkerd")), "control-plane").
		Expect(t, "mesh-certificates", "skipped", "could not verify", "portforward")

	if t.Run("control plane", func(t *testing.T) { breakControlPlane(t, c, owner) }) {
		t.Run("data plane", func(t *testing.T) { breakDataPlane(t, c) })
	}
}

func breakControlPlane(t *testing.T, c *harness.Cluster, owner *harness.User) {
	secret, err := owner.Client.CoreV1().Secrets("linkerd").Get(t.Context(), names.WebhookCASecret, metav1.GetOptions{})
	if err != nil {
		t.Fatal(err)
	}
	ca, err := pki.ParseAuthority(secret.Data["tls.crt"], secret.Data["tls.key"])
	if err != nil {
		t.Fatal(err)
	}
	other, err := pki.NewRoot("another CA", time.Now(), time.Hour)
	if err != nil {
		t.Fatal(err)
	}
	checktest.VerifyAll(t, owner, []checktest.Breakage{
		{Name: "serve an expired leaf", Script: serve(t, ca, injectorHost, -time.Minute), ID: "webhook-certificates", Cause: "wrong dates"},
		{Name: "serve the wrong name", Script: serve(t, ca, "other.svc", time.Hour), ID: "webhook-certificates", Cause: "wrong name"},
		{Name: "serve the wrong CA", Script: serve(t, other, injectorHost, time.Hour), ID: "webhook-certificates", Cause: "wrong chain"},
		{
			Name: "use an image that is not there", ID: "control-plane-pods", Cause: "cannot pull image localhost/absent",
			Script: `kubectl patch -n linkerd deployment linkerd-identity ` +
				`-p '{"spec":{"template":{"spec":{"containers":[{"name":"identity","image":"localhost/absent","imagePullPolicy":"Never"}]}}}}'`,
		},
		{
			Name: "crash", ID: "control-plane-pods", Cause: "unknown flag: --bad",
			Script: `kubectl patch -n linkerd deployment linkerd-destination --type json ` +
				`-p '[{"op":"add","path":"/spec/template/spec/containers/0/args/-","value":"--bad"}]'`,
		},
		{
			Name: "select no node", ID: "control-plane-pods", Cause: "cannot be scheduled",
			Script: `kubectl patch -n linkerd deployment linkerd-destination -p '{"spec":{"template":{"spec":{"nodeSelector":{"no":"such"}}}}}'`,
		},
		{
			Name: "make an account again", ID: "control-plane-pods", Cause: "holds a token of a ServiceAccount",
			Script: "kubectl delete -n linkerd serviceaccount linkerd-identity\nlinkerd upgrade control-plane | kubectl apply -f -",
		},
		{
			// The test has a network namespace of its own, which it shares with the API server.
			Name: "drop the API server's packets", ID: "webhook-injects", Cause: "open port 8443",
			Script: "iptables -I OUTPUT -p tcp -d " + harness.PodCIDR + " --dport 8443 -j DROP",
		},
	}, "control-plane")
}

// serve returns a script that leaves the injector's pod ready, but presenting a fixed leaf.
func serve(t *testing.T, ca *pki.Authority, host string, validFor time.Duration) string {
	t.Helper()
	key, err := pki.NewKey()
	if err != nil {
		t.Fatal(err)
	}
	leaf, err := ca.Issue(pki.Leaf{DNSNames: []string{host}, PublicKey: key.Public(),
		NotBefore: time.Now().Add(-2 * time.Minute), NotAfter: time.Now().Add(validFor)})
	if err != nil {
		t.Fatal(err)
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		t.Fatal(err)
	}
	encode := base64.StdEncoding.EncodeToString
	return fmt.Sprintf(`kubectl apply -n linkerd -f - <<'END'
{"apiVersion":"v1","kind":"Secret","metadata":{"name":"leaf-%[1]x"},"data":{"crt":%[2]q,"key":%[3]q},
 "stringData":{"mutation":"{apiVersion: legion.planet.com/v1alpha1, kind: PodMutation, metadata: {name: m}, spec: {template: {metadata: {labels: {a: b}}}}}"}}
END
kubectl patch -n linkerd deployment linkerd-proxy-injector -p '{"spec":{"template":{"spec":{
  "volumes":[{"name":"leaf","secret":{"secretName":"leaf-%[1]x"}}],
  "containers":[{"name":"proxy-injector","volumeMounts":[{"name":"leaf","mountPath":"/leaf"}],"readinessProbe":{"httpGet":{"path":"/healthz"}},
    "args":["pod-mutator","--cert=/leaf/crt","--key=/leaf/key","--listen-webhook=:8443","--listen-insecure=:9990","/leaf/mutation"]}]}}}}'`,
		leaf.SerialNumber, encode(pki.EncodeCerts(leaf)), encode(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})))
}

func breakDataPlane(t *testing.T, c *harness.Cluster) {
	c.ProxyImage(t)
	admin := c.Admin
	c.Namespace(t, "shop")
	admin.Apply(t, fmt.Sprintf(`apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}, annotations: {linkerd.io/inject: enabled}}
    spec: {terminationGracePeriodSeconds: 1, containers: [{name: app, image: %s}]}
`, harness.BusyboxImage))
	const rolledOut = "kubectl rollout status -n shop deployment/web --timeout 1m"
	admin.Shell(t, rolledOut).OK()
	report := checktest.Green(t, admin, "data-plane", "-n", "shop")
	for _, id := range []string{"data-plane-ready", "data-plane-trust", "data-plane-certificates", "data-plane-version"} {
		report.Expect(t, id, "success")
	}

	t.Run("a proxy that cannot start is reported without waiting", func(t *testing.T) {
		admin.Kubectl(t, "run", "-n", "shop", "stuck", "--image", harness.BusyboxImage, "--annotations", "linkerd.io/inject=enabled",
			"--annotations", "config.linkerd.io/proxy-image=localhost/absent", "--annotations", "config.linkerd.io/image-pull-policy=Never").OK()
		checktest.Await(t, admin, "data-plane-ready", "error", "cannot pull image localhost/absent", "data-plane")
		if run := admin.Linkerd(t, "check", "--proxy", "--wait", "1h").Fails(); strings.Contains(run.Stderr, "Waiting") {
			t.Errorf("check waited: %s", run.Stderr)
		}
		admin.Kubectl(t, "delete", "pod", "-n", "shop", "stuck", "--now").OK()
	})
	t.Run("each step of an anchor rotation names the next", func(t *testing.T) {
		admin.LinkerdApply(t, "upgrade", "control-plane", "--rotate-anchor")
		checktest.Follow(t, admin, checktest.Await(t, admin, "anchor-rotation", "warning", "-n shop rollout restart deployment/web").Find("anchor-rotation"))
		admin.Shell(t, rolledOut).OK()
		c.ReadyPods(t, "shop", "app=web", 1)
		follow := func(step string) {
			report := checktest.Await(t, admin, "anchor-rotation", "warning", step)
			// The step itself refuses while the last pod of before is still terminating.
			harness.Eventually(t, step, func() error { return admin.Shell(t, strings.Join(report.Next, "\n")).Err() })
		}
		follow("--switch-anchor")
		admin.Shell(t, "kubectl rollout restart -n shop deployment/web\n"+rolledOut).OK()
		follow("--retire-anchor")
		checktest.Breakage{ID: "data-plane-trust", Cause: "still trusts an anchor that was retired", Warns: true, Settle: rolledOut}.Verify(t, admin)
	})
	t.Run("a proxy from before a lost issuer is cut off", func(t *testing.T) {
		admin.Shell(t, "kubectl delete -n linkerd secret/linkerd-identity-issuer configmap/linkerd-identity-trust-roots\n"+
			"linkerd upgrade control-plane | kubectl apply -f -").OK()
		checktest.Green(t, admin, "control-plane")
		checktest.Run(t, admin, "data-plane").Expect(t, "data-plane-certificates", "error", "wrong chain")
		checktest.Breakage{ID: "data-plane-trust", Cause: "cut off", Settle: rolledOut}.Verify(t, admin)
	})
	t.Run("the user's own expired issuer needs no restart", func(t *testing.T) { ownIssuerExpires(t, c) })
}
