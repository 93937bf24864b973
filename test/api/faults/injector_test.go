package faults_test

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
	"example.com/linkerd/pkg/inject"
	"example.com/linkerd/test/harness"
)

// connections bounds the TLS handshakes of a burst, which would otherwise be most of its cost.
const connections = 250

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
	i.c.Admin.Shell(t, fmt.Sprintf("linkerd upgrade control-plane -l %s --skip-checks --set proxy.logLevel=%s | "+
		"kubectl apply --server-side --force-conflicts -f -", i.home, level)).OK()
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
	for range 20 {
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

func (i *injector) tlsConfig(t *testing.T) *tls.Config {
	t.Helper()
	secret := must(i.c.Admin.Client.CoreV1().Secrets(i.home).Get(t.Context(), names.WebhookCASecret, metav1.GetOptions{}))
	roots := pki.Pool(must(pki.ParseCerts(secret.Data[corev1.TLSCertKey]))...)
	return &tls.Config{RootCAs: roots, ServerName: names.Workload(names.Injector) + "." + i.home + ".svc"}
}

// client calls the injector as the API server does.
func (i *injector) client(t *testing.T) *http.Client {
	t.Helper()
	client := &http.Client{Transport: &http.Transport{
		TLSClientConfig:   i.tlsConfig(t),
		ForceAttemptHTTP2: true, MaxConnsPerHost: connections, MaxIdleConnsPerHost: connections,
		// So that a refusal by length does not race with the upload.
		ExpectContinueTimeout: time.Minute,
	}}
	t.Cleanup(client.CloseIdleConnections)
	return client
}

func (i *injector) review(object string) []byte {
	return fmt.Appendf(nil, `{"request":{"kind":{"kind":"Pod"},"operation":"CREATE","namespace":%q,"object":%s}}`, i.apps, object)
}

// admit sends reviews all at once, and wants each pod to get its namespace's settings.
func (i *injector) admit(t *testing.T, client *http.Client, pods int) {
	t.Helper()
	var burst errgroup.Group
	for n := range pods {
		burst.Go(func() error {
			body := i.review(fmt.Sprintf(`{"metadata":{"name":"web-%d"},"spec":{"containers":[{"name":"app"}]}}`, n))
			response, err := client.Do(must(http.NewRequestWithContext(t.Context(), http.MethodPost, "https://"+i.Addr+names.PathInject, bytes.NewReader(body))))
			if err != nil {
				return err
			}
			defer response.Body.Close()
			var answer struct{ Response admissionv1.AdmissionResponse }
			if err := json.NewDecoder(response.Body).Decode(&answer); err != nil || !bytes.Contains(answer.Response.Patch, []byte(`"runAsUser":7,`)) {
				return errors.Join(fmt.Errorf("pod %d got %s and the patch %s", n, response.Status, answer.Response.Patch), err)
			}
			return nil
		})
	}
	if err := burst.Wait(); err != nil {
		t.Fatal(err)
	}
}

// meet cuts off the watches, and returns once the one of the namespace has met f.
func (i *injector) meet(t *testing.T, f fault) {
	t.Helper()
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
}

// catchesUp wants the changes made during a fault to apply once it is lifted, and not to be waited for until then.
func (i *injector) catchesUp(t *testing.T) {
	t.Helper()
	i.annotate(t, 8)
	i.setLogLevel(t, "trace")
	i.servesOn(t)
	i.front.set(t, nil)
	i.await(t, 8, "trace")
}

func injectorThrough(home string, f fault) func(*testing.T, *harness.Cluster) {
	return func(t *testing.T, c *harness.Cluster) {
		i := startInjector(t, c, home, nil)
		i.meet(t, f)
		i.catchesUp(t)
	}
}

func testInjectorInABurst(t *testing.T, c *harness.Cluster) {
	if !c.WatchesOneNamespace(t) {
		t.Skip("on this release a scoped injector reads the namespace for each pod")
	}
	const pods = 1000
	var slow atomic.Bool
	var calls atomic.Int64
	slowed := func(w http.ResponseWriter, r *http.Request) bool {
		// The injector asks for /livez on a timer, however many pods arrive.
		if r.URL.Query().Get("watch") != "true" && r.URL.Path != "/livez" {
			calls.Add(1)
		}
		return slow.Load() && stall(w, r)
	}
	i := startInjector(t, c, "slow", slowed)
	client := i.client(t)
	cost := func(pods int) int64 {
		before := calls.Load()
		i.admit(t, client, pods)
		return calls.Load() - before
	}
	harness.Eventually(t, "the watch to bring the namespace", func() error {
		if cost(1) > 0 {
			return errors.New("not yet")
		}
		return nil
	})

	slow.Store(true)
	timed := i.timedReviews(t)
	if got := cost(pods); got != 0 {
		t.Errorf("%d pods cost %d requests", pods, got)
	}
	harness.Eventually(t, "the latency of each review to be exported", func() error {
		if got := i.timedReviews(t) - timed; got < pods {
			return fmt.Errorf("it is of %d", got)
		}
		return nil
	})

	// With no watch either, the pods share their attempts to read the namespace.
	i.meet(t, slowed)
	if got := cost(pods); got == 0 || got > pods/10 {
		t.Errorf("without a watch, %d pods cost %d requests", pods, got)
	}
	i.catchesUp(t)
}

func (i *injector) timedReviews(t *testing.T) (count int) {
	t.Helper()
	_, rest, _ := strings.Cut(must(harness.Get(t.Context(), "http://"+i.AdminAddr+"/metrics")), `linkerd_admission_duration_seconds_count{webhook="inject"}`)
	must(fmt.Sscan(rest, &count))
	return count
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
