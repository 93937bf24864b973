package scope_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
	"example.com/linkerd/test/grants"
	"example.com/linkerd/test/harness"
)

// anonymous drops the control plane's name, so that the grants of different installs can be compared.
func anonymous(g grants.Grant, plane string) grants.Grant {
	g.Namespace, g.Name = strings.ReplaceAll(g.Namespace, plane, "NS"), strings.ReplaceAll(g.Name, plane, "NS")
	return g
}

// A mode is a scope with a CA mode. Its control plane is named after both.
type mode struct{ scope, ca string }

func (m mode) plane() string { return m.scope + "-" + m.ca }

// apps is where the mode's meshed pods run.
func (m mode) apps() string {
	if m.scope == "cluster" || m.scope == "scoped" {
		return m.plane() + "-apps"
	}
	return m.plane()
}

// render returns what the admin applies, and what the owner does.
func (m mode) render(t *testing.T, extra ...string) (setup, controlPlane string) {
	t.Helper()
	flags := map[string][]string{
		"cluster":  {"-l", m.plane()},
		"scoped":   {"-l", m.plane(), "--data-plane-namespaces", m.apps()},
		"lockdown": {"-l", m.plane(), "--data-plane-namespaces="},
		"alone":    {"--data-plane-namespaces=", "--control-plane-namespaces="},
	}[m.scope]
	nobody := harness.NoCluster(t)
	setup = nobody.Linkerd(t, slices.Concat([]string{"install", "setup", "--webhook-ca", m.ca}, flags, extra)...).OK()
	return setup, nobody.WithStdin(setup).Linkerd(t, "install", "control-plane", "-l", m.plane(), "--from-setup", "-").OK()
}

// Four installs are run, and each must use all that it is granted. Every other combination may grant nothing that
// none of those used.
func TestEveryGrantIsUsed(t *testing.T) {
	t.Parallel()
	// Only a server that cannot stream a watch's first state, such as 1.30, makes the controllers list.
	c := start(t, harness.WithAPIServerFlags("--feature-gates=WatchList=false"))
	c.ApplyGatewayCRDs(t)
	run := []mode{{"cluster", "generated"}, {"scoped", "controller"}, {"lockdown", "cert-manager"}, {"alone", "controller"}}
	var mu sync.Mutex
	used := map[grants.Grant]bool{}
	var installs sync.WaitGroup
	for _, m := range run {
		installs.Go(func() {
			t.Run(m.plane(), func(t *testing.T) {
				granted := m.exercise(t, c)
				mu.Lock()
				defer mu.Unlock()
				for _, g := range granted {
					used[anonymous(g, m.plane())] = true
				}
			})
		})
	}
	t.Run("bare install's Job", func(t *testing.T) { testJobGrants(t, c) })
	installs.Wait()
	if t.Failed() {
		return
	}

	for _, scope := range []string{"cluster", "scoped", "lockdown", "alone"} {
		for _, ca := range []string{"generated", "controller", "cert-manager"} {
			m := mode{scope, ca}
			if m == (mode{"lockdown", "controller"}) {
				continue // refused
			}
			setup, controlPlane := m.render(t)
			for _, g := range grants.In(t, setup+controlPlane) {
				if !used[anonymous(g, m.plane())] {
					t.Errorf("%s grants what nothing used: %+v", m.plane(), g)
				}
				if g.Resource == "secrets" && g.Namespace != m.plane() {
					t.Errorf("%s grants a Secret outside its namespace: %+v", m.plane(), g)
				}
				if strings.HasSuffix(g.Resource, "webhookconfigurations") &&
					(ca != "controller" || !strings.HasPrefix(g.Name, "linkerd-"+m.plane()+"-")) {
					t.Errorf("%s grants a webhook that no policy confines it to: %+v", m.plane(), g)
				}
			}
		}
	}
}

// exercise installs the mode and gives each component all kinds of work. It returns the grants that the audit log shows in use.
func (m mode) exercise(t *testing.T, c *harness.Cluster) []grants.Grant {
	p, apps := newPlane(t, c, m.plane()), c.Namespace(t, m.apps())
	var others []string
	if m.scope == "cluster" {
		others = []string{"--exclude-namespaces=scoped-controller,scoped-controller-apps,lockdown-cert-manager,alone-controller"}
	}
	setup, controlPlane := m.render(t, others...)
	// These come first, as the webhook would refuse them while it is down.
	c.Admin.Apply(t, oneOfEachKind(), "-n", apps)
	c.Admin.Apply(t, setup)
	if m.ca == "cert-manager" {
		controlPlane = p.playCertManager(t, controlPlane)
	}
	p.owner.Apply(t, controlPlane)

	p.identity = p.run(t, names.Identity)
	p.runDestination(t)
	must(p.certify(t, apps, podToken(t, c, newPod(apps, nil))))(t)
	if m.scope != "alone" {
		p.exerciseInjector(t, apps)
	}
	if m.ca == "controller" && m.scope != "alone" {
		p.owner.Kubectl(t, "-n", p.namespace, "delete", "secret", names.WebhookCASecret, names.IssuerSecret).OK()
	}
	if m.ca == "controller" || m.ca == "cert-manager" {
		p.owner.Kubectl(t, "-n", p.namespace, "delete", "configmap", names.TrustRootsConfigMap).OK()
	}

	granted := slices.DeleteFunc(grants.In(t, setup+controlPlane), func(g grants.Grant) bool {
		return apps != p.namespace && g.Standby(p.namespace)
	})
	harness.EventuallyWithin(t, 30*time.Second, "every grant to be used", func() error {
		if unused := grants.Unused(granted, p.namespace, c.Audit(t, harness.Request{})); len(unused) > 0 {
			return fmt.Errorf("unused: %+v", unused)
		}
		return nil
	})
	return granted
}

// exerciseInjector first withholds its watch of Namespaces, as it reads one only where no watch has brought it yet.
func (p *plane) exerciseInjector(t *testing.T, apps string) {
	t.Helper()
	role := "clusterrole/" + names.ClusterScoped(p.namespace, names.Injector)
	if apps == p.namespace {
		role = "role/" + names.Workload(names.Injector)
	}
	admin := p.Admin.WithEnv("ROLE="+role, "NS="+p.namespace)
	rules := admin.Shell(t, `kubectl -n $NS get $ROLE -o jsonpath={.rules}`).OK()
	setRules := func(rules string) {
		admin.Kubectl(t, "-n", p.namespace, "patch", role, "-p", `{"rules":`+rules+`}`).OK()
	}
	setRules(strings.Replace(rules, `"resources":["namespaces"],"verbs":["get","watch"]`, `"resources":["namespaces"],"verbs":["get"]`, 1))
	p.Admin.AwaitAccess(t, "no", "watch", "namespaces/"+apps, "-n", apps, "--as",
		"system:serviceaccount:"+p.namespace+":linkerd-proxy-injector")
	injector := p.run(t, names.Injector)
	awaitInjectedBy(t, p.Cluster, apps, p.namespace)
	harness.Eventually(t, "the injector to be refused again", func() error {
		if refused := p.Audit(t, harness.Request{User: "system:serviceaccount:" + p.namespace + ":linkerd-proxy-injector",
			Code: http.StatusForbidden}); len(refused) < 2 {
			return fmt.Errorf("refused: %+v", refused)
		}
		return nil
	})
	expectEqual(t, "the times that the refusal is logged", 1, strings.Count(injector.Output(), "cannot watch Namespaces"))
	setRules(rules)

	skipped := newPod(apps, map[string]string{names.Inject: "enabled"})
	skipped.Spec.HostNetwork = true
	must(p.Admin.Client.CoreV1().Pods(apps).Create(t.Context(), skipped, metav1.CreateOptions{}))(t)
}

// playCertManager makes what cert-manager would, and returns the manifests without its objects.
func (p *plane) playCertManager(t *testing.T, manifests string) string {
	t.Helper()
	root := must(pki.NewRoot("test", time.Now(), pki.TenYears))(t)
	for name, ca := range map[string]*pki.Authority{names.WebhookCASecret: root,
		names.IssuerSecret: must(root.NewIssuer("issuer", time.Now()))(t)} {
		must(p.Admin.Client.CoreV1().Secrets(p.namespace).Create(t.Context(), &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Data: map[string][]byte{corev1.TLSCertKey: ca.CertPEM(), corev1.TLSPrivateKeyKey: ca.KeyPEM(),
				names.CABundleKey: root.CertPEM()},
		}, metav1.CreateOptions{}))(t)
	}
	webhooks := p.Admin.Client.AdmissionregistrationV1().MutatingWebhookConfigurations()
	configuration := must(webhooks.Get(t.Context(), names.MutatingWebhook(p.namespace), metav1.GetOptions{}))(t)
	for i := range configuration.Webhooks {
		configuration.Webhooks[i].ClientConfig.CABundle = root.CertPEM()
	}
	must(webhooks.Update(t.Context(), configuration, metav1.UpdateOptions{}))(t)
	return withoutDocuments(manifests, "cert-manager.io/v1\n")
}

func testJobGrants(t *testing.T, c *harness.Cluster) {
	const namespace = "bare"
	manifests := harness.NoCluster(t).Linkerd(t, "install", "-l", namespace, "--data-plane-namespaces=").OK()
	c.Admin.Apply(t, manifests)
	pod := must(c.Admin.Client.BatchV1().Jobs(namespace).List(t.Context(), metav1.ListOptions{}))(t).Items[0].Spec.Template.Spec
	account := c.ServiceAccount(t, namespace, pod.ServiceAccountName)
	account.Run(t, "linkerd-controller", append(pod.Containers[0].Args, "--kubeconfig", account.Kubeconfig)...).OK()
	granted := slices.DeleteFunc(grants.In(t, manifests), func(g grants.Grant) bool { return g.Account != pod.ServiceAccountName })
	if unused := grants.Unused(granted, namespace, c.Audit(t, harness.Request{})); len(granted) == 0 || len(unused) > 0 {
		t.Errorf("of %d grants, unused: %+v", len(granted), unused)
	}
}
