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
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
	"example.com/linkerd/test/harness"
)

// A grant is one verb on one resource that a binding gives to one ServiceAccount. An empty namespace or name means any.
type grant struct{ account, namespace, verb, resource, name string }

func grantsIn(t testing.TB, manifests string) []grant {
	t.Helper()
	list := decode(t, manifests)
	var grants []grant
	for _, binding := range list {
		if !strings.HasSuffix(binding.Kind, "RoleBinding") || binding.Subjects[0].Kind != rbacv1.ServiceAccountKind {
			continue
		}
		role := slices.IndexFunc(list, func(o object) bool { return o.Kind == binding.RoleRef.Kind && o.Name == binding.RoleRef.Name })
		if role < 0 || len(binding.Subjects) > 1 {
			t.Fatalf("%s %s binds a role that is not the install's, or several accounts", binding.Kind, binding.Name)
		}
		for _, rule := range list[role].Rules {
			if len(rule.ResourceNames) == 0 {
				rule.ResourceNames = []string{""}
			}
			for _, verb := range rule.Verbs {
				for _, resource := range rule.Resources {
					for _, name := range rule.ResourceNames {
						grants = append(grants, grant{binding.Subjects[0].Name, binding.Namespace, verb, resource, name})
					}
				}
			}
		}
	}
	return grants
}

func (g grant) usedBy(plane string, r harness.Request) bool {
	// An apply that makes an object is logged as a patch, and also needs create.
	verb := r.Verb == g.verb || g.verb == "create" && r.Verb == "patch" && r.Code == http.StatusCreated
	return verb && r.User == "system:serviceaccount:"+plane+":"+g.account && r.Resource == g.resource && r.Code != http.StatusForbidden &&
		(g.name == "" || g.name == r.Name) && (g.namespace == "" || g.namespace == r.Namespace)
}

// anonymous drops the control plane's name, so that the grants of different installs can be compared.
func (g grant) anonymous(plane string) grant {
	g.namespace, g.name = strings.ReplaceAll(g.namespace, plane, "NS"), strings.ReplaceAll(g.name, plane, "NS")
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
	// Only a server that cannot stream a watch's first state, such as any before 1.32, makes the controllers list.
	c := start(t, harness.WithAPIServerFlags("--feature-gates=WatchList=false"))
	run := []mode{{"cluster", "generated"}, {"scoped", "controller"}, {"lockdown", "cert-manager"}, {"alone", "controller"}}
	var mu sync.Mutex
	used := map[grant]bool{}
	var installs sync.WaitGroup
	for _, m := range run {
		installs.Go(func() {
			t.Run(m.plane(), func(t *testing.T) {
				grants := m.exercise(t, c)
				mu.Lock()
				defer mu.Unlock()
				for _, g := range grants {
					used[g.anonymous(m.plane())] = true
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
			for _, g := range grantsIn(t, setup+controlPlane) {
				if !used[g.anonymous(m.plane())] {
					t.Errorf("%s grants what nothing used: %+v", m.plane(), g)
				}
				if g.resource == "secrets" && g.namespace != m.plane() {
					t.Errorf("%s grants a Secret outside its namespace: %+v", m.plane(), g)
				}
				if strings.HasSuffix(g.resource, "webhookconfigurations") && (ca != "controller" || !strings.HasPrefix(g.name, "linkerd-"+m.plane()+"-")) {
					t.Errorf("%s grants a webhook that no policy confines it to: %+v", m.plane(), g)
				}
			}
		}
	}
}

// standby reports a grant for a mesh in the control plane's own namespace, where the scope has none. The owner's stage
// always has these, so that the admin alone can change the scope, and they give nothing that the owner lacks.
func (m mode) standby(g grant) bool {
	return m.apps() != m.plane() && g.namespace == m.plane() && g.resource != "configmaps" && g.resource != "secrets"
}

// exercise installs the mode and gives each component all kinds of work. It returns the grants that the audit log shows in use.
func (m mode) exercise(t *testing.T, c *harness.Cluster) []grant {
	p, apps := newPlane(t, c, m.plane()), c.Namespace(t, m.apps())
	var others []string
	if m.scope == "cluster" {
		others = []string{"--exclude-namespaces=scoped-controller,scoped-controller-apps,lockdown-cert-manager,alone-controller"}
	}
	setup, controlPlane := m.render(t, others...)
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

	grants := slices.DeleteFunc(grantsIn(t, setup+controlPlane), m.standby)
	harness.EventuallyWithin(t, 30*time.Second, "every grant to be used", func() error {
		log := c.Audit(t, harness.Request{})
		unused := slices.DeleteFunc(slices.Clone(grants), func(g grant) bool {
			return slices.ContainsFunc(log, func(r harness.Request) bool { return g.usedBy(p.namespace, r) })
		})
		if len(unused) > 0 {
			return fmt.Errorf("unused: %+v", unused)
		}
		return nil
	})
	return grants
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
	injector := p.run(t, names.Injector)
	awaitInjectedBy(t, p.Cluster, apps, p.namespace)
	harness.Eventually(t, "the injector to be refused again", func() error {
		if refused := p.Audit(t, harness.Request{User: "system:serviceaccount:" + p.namespace + ":linkerd-proxy-injector", Code: http.StatusForbidden}); len(refused) < 2 {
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
	for name, ca := range map[string]*pki.Authority{names.WebhookCASecret: root, names.IssuerSecret: must(root.NewIssuer("issuer", time.Now()))(t)} {
		must(p.Admin.Client.CoreV1().Secrets(p.namespace).Create(t.Context(), &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Data:       map[string][]byte{corev1.TLSCertKey: ca.CertPEM(), corev1.TLSPrivateKeyKey: ca.KeyPEM(), names.CABundleKey: root.CertPEM()},
		}, metav1.CreateOptions{}))(t)
	}
	webhooks := p.Admin.Client.AdmissionregistrationV1().MutatingWebhookConfigurations()
	configuration := must(webhooks.Get(t.Context(), names.MutatingWebhook(p.namespace), metav1.GetOptions{}))(t)
	for i := range configuration.Webhooks {
		configuration.Webhooks[i].ClientConfig.CABundle = root.CertPEM()
	}
	must(webhooks.Update(t.Context(), configuration, metav1.UpdateOptions{}))(t)
	documents := strings.Split(manifests, "---\napiVersion: ")
	return strings.Join(slices.DeleteFunc(documents, func(document string) bool { return strings.HasPrefix(document, "cert-manager.io/") }), "---\napiVersion: ")
}

func testJobGrants(t *testing.T, c *harness.Cluster) {
	const namespace = "bare"
	manifests := harness.NoCluster(t).Linkerd(t, "install", "-l", namespace, "--data-plane-namespaces=").OK()
	c.Admin.Apply(t, manifests)
	pod := must(c.Admin.Client.BatchV1().Jobs(namespace).List(t.Context(), metav1.ListOptions{}))(t).Items[0].Spec.Template.Spec
	account := c.ServiceAccount(t, namespace, pod.ServiceAccountName)
	account.Run(t, "linkerd-controller", append(pod.Containers[0].Args, "--kubeconfig", account.Kubeconfig)...).OK()
	log := c.Audit(t, harness.Request{User: account.Name})
	for _, g := range grantsIn(t, manifests) {
		if g.account == pod.ServiceAccountName && !slices.ContainsFunc(log, func(r harness.Request) bool { return g.usedBy(namespace, r) }) {
			t.Errorf("unused: %+v", g)
		}
	}
}
