package faults_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/pkg/inject"
	"example.com/linkerd/test/harness"
)

// An injector is one that reaches the API server through a front. The API server reaches it directly.
type injector struct {
	*harness.Controller
	c          *harness.Cluster
	front      *front
	home, apps string
}

func startInjector(t *testing.T, c *harness.Cluster, home string, first fault) *injector {
	t.Helper()
	name := names.Workload(names.Injector)
	i := &injector{c: c, front: newFront(t, c, first), home: home, apps: install(t, c, home)}
	i.annotate(t, 7)
	i.Controller = c.StartController(t, harness.ControllerSpec{
		Subcommand: names.Injector, Namespace: home, ServiceAccount: name, Service: name,
		Args: []string{"--kubeconfig", i.front.kubeconfig(t, c.ServiceAccount(t, home, name))},
	})
	i.await(t, 7, "linkerd")
	return i
}

// annotate sets the proxy's user on the namespace, which a pod then shows the injector to know.
func (i *injector) annotate(t *testing.T, user int) {
	t.Helper()
	i.c.Admin.Kubectl(t, "annotate", "--overwrite", "namespace", i.apps, "linkerd.io/inject=enabled", fmt.Sprint("config.linkerd.io/proxy-uid=", user)).OK()
}

// setLogLevel changes the install's settings.
func (i *injector) setLogLevel(t *testing.T, level string) {
	t.Helper()
	i.c.Admin.Shell(t, fmt.Sprintf("linkerd upgrade control-plane -l %s --skip-checks --set proxy.logLevel=%s | kubectl apply --server-side --force-conflicts -f -", i.home, level)).OK()
}

func (i *injector) create(t *testing.T, annotations map[string]string) (*corev1.Pod, error) {
	return i.c.Admin.Client.CoreV1().Pods(i.apps).Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "web", Annotations: annotations},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app"}}},
	}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
}

func (i *injector) injects(t *testing.T, user int64, level string) error {
	pod, err := i.create(t, nil)
	if err != nil {
		return err
	}
	proxy := inject.ProxyContainer(&pod.Spec)
	if proxy == nil {
		return errors.New("the pod has no proxy")
	}
	for _, variable := range proxy.Env {
		if variable.Name == "LINKERD2_PROXY_LOG" && strings.Contains(variable.Value, level) && *proxy.SecurityContext.RunAsUser == user {
			return nil
		}
	}
	return fmt.Errorf("the proxy has the user %d and %v", *proxy.SecurityContext.RunAsUser, proxy.Env)
}

func (i *injector) await(t *testing.T, user int64, level string) {
	t.Helper()
	harness.Eventually(t, "a proxy with the new settings", func() error { return i.injects(t, user, level) })
}

// servesOn wants a burst of pods to get what the injector last knew, at the first try.
func (i *injector) servesOn(t *testing.T) {
	t.Helper()
	var burst errgroup.Group
	for range 50 {
		burst.Go(func() error { return i.injects(t, 7, "linkerd") })
	}
	_, unready := harness.Get(t.Context(), "http://"+i.AdminAddr+"/ready")
	if err := errors.Join(burst.Wait(), unready); err != nil {
		t.Fatal(err)
	}
}

func (i *injector) awaitLog(t *testing.T, text string, count int) {
	t.Helper()
	harness.Eventually(t, "the log to say "+text, func() error {
		if got := strings.Count(i.Output(), text); got < count {
			return fmt.Errorf("it does %d times of %d", got, count)
		}
		return nil
	})
}

func injectorThrough(home string, f fault) func(*testing.T, *harness.Cluster) {
	return func(t *testing.T, c *harness.Cluster) {
		i := startInjector(t, c, home, nil)
		var watches atomic.Int64
		i.front.set(t, func(w http.ResponseWriter, r *http.Request) bool {
			if strings.Contains(r.URL.Path, "/watch/namespaces/") {
				watches.Add(1)
				r.URL.RawQuery = "watch=true" // which this path implies
			}
			return f(w, r)
		})
		harness.Eventually(t, "the namespace's watch to meet the fault", func() error {
			// A stalled watch is tried only once.
			if tries := watches.Load(); tries == 0 || tries < 3 && i.front.faulted.Load() > 0 {
				return errors.New("not yet")
			}
			return nil
		})
		i.annotate(t, 8)
		i.setLogLevel(t, "trace")
		i.servesOn(t)
		i.front.set(t, nil)
		i.await(t, 8, "trace")
	}
}

func testInjectorLosesItsObjects(t *testing.T, c *harness.Cluster) {
	i := startInjector(t, c, "bereft", nil)
	owner := c.Admin.WithEnv("HOME_NS="+i.home, "APPS="+i.apps)
	saved := c.Admin.Linkerd(t, "upgrade", "-l", i.home, "--skip-checks").OK()
	const lastGood = "keeping its last good content"

	owner.Shell(t, `kubectl -n $HOME_NS patch configmap linkerd-mesh -p '{"data":{"mesh.json":"{"}}'
		kubectl -n $HOME_NS patch configmap linkerd-setup -p '{"data":{"setup.json":"[]"}}'
		kubectl -n $HOME_NS patch secret linkerd-webhook-ca -p '{"stringData":{"tls.key":"none"}}'`).OK()
	i.awaitLog(t, lastGood, 3)
	i.servesOn(t)

	owner.Shell(t, "kubectl -n $HOME_NS delete configmap/linkerd-mesh configmap/linkerd-setup secret/linkerd-webhook-ca").OK()
	i.awaitLog(t, "does not exist", 3)
	i.servesOn(t)

	owner.Shell(t, "kubectl -n $HOME_NS delete rolebindings --all; kubectl -n $APPS delete rolebindings --all").OK()
	account := c.ServiceAccount(t, i.home, names.Workload(names.Injector))
	harness.Eventually(t, "the roles to be gone", func() error {
		if _, err := account.Client.CoreV1().Namespaces().Get(t.Context(), i.apps, metav1.GetOptions{}); err == nil {
			return errors.New("not yet")
		}
		return nil
	})
	// The API server authorizes a watch only when it opens.
	i.front.set(t, nil)
	i.awaitLog(t, "forbidden", 1)
	i.annotate(t, 8)
	i.servesOn(t)

	c.Admin.Apply(t, saved, "--server-side", "--force-conflicts")
	i.setLogLevel(t, "trace")
	i.await(t, 8, "trace")
}

// Only the few objects that it reads by name may hold up the injector's start.
func testInjectorStartsWithoutLists(t *testing.T, c *harness.Cluster) {
	startInjector(t, c, "cold", func(w http.ResponseWriter, r *http.Request) bool {
		byName := strings.HasPrefix(r.URL.Query().Get("fieldSelector"), "metadata.name=") || r.URL.Path == "/api/v1/namespaces/cold-apps"
		return !byName && stall(w, r)
	}).servesOn(t)
}
