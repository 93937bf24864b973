package bench_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/pkg/inject"
	"example.com/linkerd/test/harness"
)

const (
	// The kubelet looks at its containers once a second, and each step of a pod's start waits for the next look.
	kubeletPeriod = time.Second
	// The pods of each form are created at this many evenly spaced points of that period, so that their mean owes nothing to luck.
	startPhases = 6
)

// A podForm is one way to run the application, with the mean of its timelines.
type podForm struct {
	what, namespace string
	annotations     map[string]string
	mean            timeline
}

// A timeline holds the seconds from a pod's creation to each step of its start. A step that the pod lacks is zero.
type timeline struct{ initBegins, initEnds, proxyBegins, certified, appBegins, answered, ready float64 }

func BenchmarkStartup(b *testing.B) {
	c, namespaces := twoMeshes(b)
	bare, upstream := &podForm{what: "no proxy", namespace: unmeshedApps}, &podForm{what: "upstream's default", namespace: upstreamApps}
	ours := []*podForm{
		{what: "the default", namespace: ourApps},
		{what: "proxy-await-mode: hook", namespace: ourApps, annotations: map[string]string{"config.linkerd.io/proxy-await-mode": inject.AwaitHook}},
		{what: "a classic sidecar", namespace: ourApps, annotations: map[string]string{"config.linkerd.io/proxy-enable-native-sidecar": "false"}},
	}
	forms := slices.DeleteFunc(slices.Concat([]*podForm{bare, upstream}, ours), func(form *podForm) bool {
		return !slices.Contains(namespaces, form.namespace)
	})
	for _, namespace := range namespaces {
		createServer(b, c, namespace, "server")
	}
	for _, namespace := range namespaces {
		c.ReadyPod(b, namespace, "server")
		harness.Eventually(b, "the Service in "+namespace, func() error {
			return c.Exec(b, namespace, "server", "app", "/testapp", "load", "http://server").Err()
		})
	}

	// A pod turns ready just after one of the kubelet's looks, so the pause before the next pod sets that one's phase.
	startPod(b, c, bare, "first")
	for phase := range startPhases {
		for i, form := range forms {
			time.Sleep(kubeletPeriod * time.Duration(2*phase+1) / (2 * startPhases))
			form.mean.addShare(startPod(b, c, form, fmt.Sprintf("form-%d-phase-%d", i, phase)))
		}
	}

	added := func(form *podForm) (answered, ready float64) {
		return max(form.mean.answered-bare.mean.answered, 0), max(form.mean.ready-bare.mean.ready, 0)
	}
	peerAnswered, peerReady := added(upstream)
	for _, form := range ours {
		answered, ready := added(form)
		figure{what: "added to the first request by " + form.what, unit: "s", value: answered, target: peerAnswered / 2, peer: peerAnswered}.show()
		figure{what: "  added until the pod is ready", unit: "s", value: ready, peer: peerReady}.show()
	}
	fmt.Printf("\n%-24s %11s %9s %12s %9s %10s %13s %9s\n",
		"seconds from creation", "init begins", "init ends", "proxy begins", "certified", "app begins", "first request", "pod ready")
	for _, form := range forms {
		t := form.mean
		fmt.Printf("%-24s %11.2f %9.2f %12.2f %9.2f %10.2f %13.2f %9.2f\n",
			form.what, t.initBegins, t.initEnds, t.proxyBegins, t.certified, t.appBegins, t.answered, t.ready)
	}
}

func (t *timeline) addShare(one timeline) {
	t.initBegins += one.initBegins / startPhases
	t.initEnds += one.initEnds / startPhases
	t.proxyBegins += one.proxyBegins / startPhases
	t.certified += one.certified / startPhases
	t.appBegins += one.appBegins / startPhases
	t.answered += one.answered / startPhases
	t.ready += one.ready / startPhases
}

// startPod runs an application that sends one request as it starts, and does not retry. The steps are read from the times of the logs.
func startPod(b *testing.B, c *harness.Cluster, form *podForm, name string) timeline {
	b.Helper()
	pod := appPod(form.namespace, name)
	maps.Copy(pod.Annotations, form.annotations)
	pod.Spec.Containers[0].Command = []string{"sh", "-c", "echo begins; /testapp load --interval 0 http://server; exec sleep 3600"}
	created := time.Now()
	pod = createPod(b, c, pod)
	awaitReady(b, c, pod)
	t := timeline{ready: time.Since(created).Seconds()}

	// logged returns when a container first and last logged a line with the text.
	logged := func(container, text string) (first, last float64) {
		var times []float64
		harness.EventuallyWithin(b, 15*time.Second, fmt.Sprintf("%q from %s of %s", text, container, name), func() error {
			options := &corev1.PodLogOptions{Container: container, Timestamps: true}
			log := string(must(c.Admin.Client.CoreV1().Pods(pod.Namespace).GetLogs(name, options).DoRaw(b.Context())))
			for line := range strings.Lines(log) {
				if stamp, rest, _ := strings.Cut(line, " "); strings.Contains(rest, text) {
					times = append(times, must(time.Parse(time.RFC3339Nano, stamp)).Sub(created).Seconds())
				}
			}
			if times == nil {
				return fmt.Errorf("its log is:\n%s", log)
			}
			return nil
		})
		return times[0], times[len(times)-1]
	}
	t.answered, _ = logged("app", `"sent":1,"failed":0`)
	t.appBegins, _ = logged("app", "begins")
	if form.namespace == unmeshedApps {
		return t
	}
	t.initBegins, t.initEnds = logged(names.InitContainer, "")
	t.proxyBegins, _ = logged(inject.ProxyContainerName, "")
	t.certified, _ = logged(inject.ProxyContainerName, "Certified identity")
	if t.appBegins < t.certified {
		b.Fatalf("with %s, the application began before its proxy had a certificate: %+v", form.what, t)
	}
	return t
}

// awaitReady watches, as the pauses of a poll would count in the figure.
func awaitReady(b *testing.B, c *harness.Cluster, pod *corev1.Pod) {
	b.Helper()
	watch := must(c.Admin.Client.CoreV1().Pods(pod.Namespace).Watch(b.Context(), metav1.ListOptions{
		FieldSelector: "metadata.name=" + pod.Name, ResourceVersion: pod.ResourceVersion, TimeoutSeconds: new(int64(120)),
	}))
	defer watch.Stop()
	isReady := func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
	}
	for event := range watch.ResultChan() {
		if changed, ok := event.Object.(*corev1.Pod); ok && slices.ContainsFunc(changed.Status.Conditions, isReady) {
			return
		}
	}
	b.Fatalf("pod %s/%s did not become ready", pod.Namespace, pod.Name)
}
