package destination_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/test/harness"
	"example.com/linkerd/test/localplane"
)

const destinationUser = localplane.DestinationUser

// editSetup changes the record that the controllers follow, and no binding.
func (p *plane) editSetup(t *testing.T, edit func(*config.Setup)) {
	t.Helper()
	client := p.Admin.Client.CoreV1().ConfigMaps(home)
	configMap := must(client.Get(t.Context(), names.SetupConfigMap, metav1.GetOptions{}))(t)
	setup := must(config.ParseSetup(configMap))(t)
	edit(setup)
	configMap.Data[names.SetupKey] = string(must(json.Marshal(setup))(t))
	must(client.Update(t.Context(), configMap, metav1.UpdateOptions{}))(t)
}

func (p *plane) metric(t testing.TB, series string) float64 {
	t.Helper()
	_, rest, _ := strings.Cut(must(harness.Get(t.Context(), "http://"+p.destination.AdminAddr+"/metrics"))(t), "\n"+series+" ")
	value, _, _ := strings.Cut(rest, "\n")
	return must(strconv.ParseFloat(value, 64))(t)
}

func (p *plane) awaitFailing(t *testing.T, resource string, want float64) {
	t.Helper()
	harness.Eventually(t, "the failing watches of "+resource, func() error {
		if got := p.metric(t, `linkerd_destination_watches_failing{resource="`+resource+`"}`); got != want {
			return fmt.Errorf("got %v, want %v", got, want)
		}
		return nil
	})
}

func TestScope(t *testing.T) {
	t.Parallel()
	c := harness.Start(t)
	for _, namespace := range []string{"a", "b", "hidden"} {
		c.Namespace(t, namespace)
	}
	p := install(t, c, []string{"--data-plane-namespaces", "a,b"}, "--set", `clusterNetworks=10.0.0.0/8\,fd00::/8`)
	p.start(t)
	a, b, hidden := p.space(t, "a"), p.space(t, "b"), p.space(t, "hidden")
	inA, inB, inHidden := a.service("web", httpPort)+":80", b.service("web", httpPort)+":80", hidden.service("web", httpPort)+":80"
	a.slice("web", ready(a.pod("web", "10.1.0.1", annotated("default-inbound-policy", "deny"))))
	steady, toB, toHidden := a.endpoints(a.host("web")+":80"), a.outbound(inB), a.outbound(inHidden)
	steady.reaches(a.meshed("10.1.0.1:8080"))
	steady.history = nil
	toB.reaches("detect", "balance "+b.host("web")+":80")
	toHidden.reaches("detect", "forward "+inHidden+" plaintext")

	for _, request := range c.Audit(t, harness.Request{User: destinationUser}) {
		discovery := request.Resource == "" && strings.HasPrefix(request.URI, "/apis/")
		own := request.Namespace == home && (request.Resource == "configmaps" || request.Resource == "leases")
		inScope := discovery || own || request.URI == "/livez" || slices.Contains([]string{"a", "b"}, request.Namespace)
		if request.Code == 403 || !inScope {
			t.Errorf("a request outside the scope: %+v", request)
		}
	}

	t.Log("a namespace that leaves is reached unmeshed, and one that is forbidden holds nothing up")
	p.editSetup(t, func(setup *config.Setup) { setup.DataPlaneNamespaces, setup.Viz = []string{"a", "hidden"}, true })
	toB.reaches("detect", "forward "+inB+" plaintext")
	p.awaitFailing(t, "pods", 1)
	harness.Eventually(t, "a few retries", func() error {
		if refused := c.Audit(t, harness.Request{User: destinationUser, Resource: "pods", Code: 403}); len(refused) < 3 {
			return fmt.Errorf("%d so far", len(refused))
		}
		return nil
	})
	if log := p.destination.Output(); strings.Count(log, "resource=pods namespace=hidden") != 1 {
		t.Errorf("want the refusal logged once:\n%s", log)
	}
	second := *p
	second.start(t)
	second.space(t, "a").outbound(inA).reaches("detect", "balance "+a.host("web")+":80")

	t.Log("Prometheus is admitted by network while its pods cannot be seen")
	admin := a.inbound("web", 4191)
	admin.reaches("deny detect", readyProbe, liveProbe, "GET /metrics for anyone"+inCluster)

	t.Log("the whole cluster takes over once it may be read, with no gap")
	p.editSetup(t, func(setup *config.Setup) { setup.Scope, setup.DataPlaneNamespaces = config.ScopeCluster, nil })
	c.Admin.Kubectl(t, "create", "clusterrolebinding", "wide", "--clusterrole", names.ClusterScoped(home, names.Destination), "--user", destinationUser).OK()
	toHidden.reaches("detect", "balance "+hidden.host("web")+":80")
	p.awaitFailing(t, "pods", 0)
	a.slice("web", bare("10.1.0.1"), bare("192.0.2.1"))
	steady.reaches(a.meshed("10.1.0.1:8080"), "192.0.2.1:8080 plaintext")
	if len(steady.history) != 1 {
		t.Errorf("a Service that stayed in the scope went through %q", steady.history)
	}

	t.Log("and now by its pods' addresses")
	admin.reaches("deny detect", readyProbe, liveProbe)
	c.Admin.Kubectl(t, "-n", home, "create", "serviceaccount", "linkerd-prometheus").OK()
	template := must(c.Admin.Client.CoreV1().Pods(home).Get(t.Context(), names.Workload(names.Destination), metav1.GetOptions{}))(t)
	p.space(t, home).pod("prometheus", "10.2.0.1", unmeshed, func(pod *corev1.Pod) {
		pod.Spec = template.Spec
		pod.Spec.ServiceAccountName = "linkerd-prometheus"
	})
	admin.reaches("deny detect", readyProbe, liveProbe, "GET /metrics for anyone in 10.2.0.1/32")
	a.inbound("web", 8080).reaches("deny detect", readyProbe)
}

func TestFaults(t *testing.T) {
	t.Parallel()
	p := install(t, harness.Start(t), nil, "--set", "proxy.defaultInboundPolicy=all-authenticated")
	p.start(t)
	s := p.space(t, "shop")
	s.service("web", httpPort)
	a, b := s.pod("a", "10.1.0.1"), s.pod("b", "10.1.0.2")
	s.slice("web", ready(a))
	w := s.endpoints(s.host("web") + ":80")
	w.reaches(s.meshed("10.1.0.1:8080"))
	w.history = nil
	s.inbound("a", 80).reaches("all-authenticated detect", "1 suffix"+everywhere)

	t.Log("while the API server is away, answers come from what was last seen")
	p.StopAPIServer(t)
	p.awaitFailing(t, "endpointslices", 1)
	s.endpoints(s.host("web") + ":80").reaches(s.meshed("10.1.0.1:8080"))
	must(harness.Get(t.Context(), "http://"+p.destination.AdminAddr+"/ready"))(t)
	p.StartAPIServer(t)

	t.Log("the scope outlives its ConfigMap, and a replica that may read nothing does not serve")
	binding := "clusterrolebinding/" + names.ClusterScoped(home, names.Destination)
	s.slice("web", ready(a), ready(b))
	w.reaches(s.meshed("10.1.0.1:8080"), s.meshed("10.1.0.2:8080"))
	p.awaitFailing(t, "endpointslices", 0)
	p.Admin.Kubectl(t, "delete", binding).OK()
	p.Admin.AwaitAccess(t, "no", "list", "pods", "--all-namespaces", "--as", destinationUser)
	spec := p.DestinationSpec()
	spec.NoWait = true
	blind := p.StartController(t, spec)
	harness.Eventually(t, "the reason", func() error {
		if _, err := harness.Get(t.Context(), "http://"+blind.AdminAddr+"/ready"); err == nil || !strings.Contains(err.Error(), "linkerd check setup") {
			return fmt.Errorf("/ready gave: %w", err)
		}
		return nil
	})
	if strings.Contains(blind.Output(), blind.Addr) {
		t.Errorf("it listens before it has read anything:\n%s", blind.Output())
	}
	p.Admin.Kubectl(t, "-n", home, "delete", "configmap", names.SetupConfigMap).OK()
	p.Admin.Kubectl(t, "create", "clusterrolebinding", "again", "--clusterrole", names.ClusterScoped(home, names.Destination), "--user", destinationUser).OK()
	harness.Eventually(t, "the replica to recover", func() error {
		_, err := harness.Get(t.Context(), "http://"+blind.AdminAddr+"/ready")
		return err
	})
	s.slice("web", ready(b))
	w.reaches(s.meshed("10.1.0.2:8080"))
	if len(w.history) != 2 {
		t.Errorf("want two changes, got %q", w.history)
	}

	t.Log("at shutdown a stream ends cleanly, which the proxy retries without a warning")
	p.destination.Signal(t, syscall.SIGTERM)
	if _, err := w.next(); !errors.Is(err, io.EOF) {
		t.Errorf("got %v, want the end of the stream", err)
	}
	if code := p.destination.Wait(t); code != 0 {
		t.Errorf("exit code %d", code)
	}
}
