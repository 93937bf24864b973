package mesh_test

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/pkg/inject"
	"example.com/linkerd/test/harness"
)

const caveatsNamespace = "caveats"

// A trial is a pod that runs once, and the state that it must reach.
type trial struct {
	name string
	// annotations, container and spec are entries of YAML flow mappings. In annotations, @ stands for config.linkerd.io/.
	annotations, container, spec string
	// warning is part of what the webhook must say. A pod that follows the advice gets no warning.
	warning string
	reaches func(*testing.T, *corev1.Pod) error
}

func (c trial) manifest() string {
	entries := func(all ...string) string {
		return strings.Join(slices.DeleteFunc(all, func(entry string) bool { return entry == "" }), ", ")
	}
	container := entries("name: app, image: "+harness.TestAppImage, c.container)
	return fmt.Sprintf("---\n{apiVersion: v1, kind: Pod, metadata: {namespace: %s, name: %s, annotations: {%s}}, spec: {%s}}\n",
		caveatsNamespace, c.name, entries(injected, strings.ReplaceAll(c.annotations, "@", "config.linkerd.io/")),
		entries("restartPolicy: Never, containers: [{"+container+"}]", c.spec))
}

func (m mesh) trials() []trial {
	const (
		strict   = "@default-inbound-policy: all-authenticated"
		opaque   = `@opaque-ports: "8080,9090"`
		classic  = `@proxy-enable-native-sidecar: "false"`
		identity = `@proxy-require-identity-inbound-ports: "8080"`
		// A pod that can stop its own classic sidecar is not warned that it will never complete.
		classicJob = classic + ", @proxy-admin-shutdown: enabled"

		idle    = `command: [sleep, "600"]`
		health  = `exec: {command: [wget, -qO-, "http://127.0.0.1:8080/healthz"]}`
		listens = "startupProbe: {" + health + ", periodSeconds: 1, timeoutSeconds: 20, failureThreshold: 120}"
		calls   = `args: [load, "http://all-authenticated.shop/"]`
		asProxy = calls + ", securityContext: {runAsUser: 2102}"
		early   = "initContainers: [{name: setup, image: " + harness.TestAppImage + ", " + calls + "}]"
		server  = "initContainers: [{name: server, restartPolicy: Always, image: " + harness.TestAppImage + ", " + listens + "}]"
		hooked  = idle + ", lifecycle: {postStart: {httpGet: {port: 8080, path: /warm}}}"
		onAdmin = `args: [serve, "--http=:4191"], ports: [{containerPort: 4191}], readinessProbe: {grpc: {port: 9090}, periodSeconds: 1}`
		greeter = listens + ", ports: [{name: mysql, containerPort: 7070}]"
		hurried = "terminationGracePeriodSeconds: 1"
		ownDNS  = "dnsPolicy: None, dnsConfig: {nameservers: [127.0.0.1]}"
		leaving = `lifecycle: {preStop: {exec: {command: [sh, -c, "sleep 3; /testapp load http://web.shop/ >/proc/1/fd/1; ` +
			`until [ -e /tmp/seen ]; do sleep 1; done"]}}}`
	)
	// The startup probe shows that the application listens, so only the proxy can fail these.
	probed := func(field, handler string) string {
		return listens + ", " + field + ": {" + handler + ", periodSeconds: 1, timeoutSeconds: 5}"
	}
	const httpGet, grpc, https = "httpGet: {port: 8080, path: /healthz}", "grpc: {port: 9090}", "httpGet: {port: 8080, scheme: HTTPS}"
	return []trial{
		{"tcp-probe", "", idle + ", readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}", "", "even when nothing listens", isReady},
		{"tcp-probe-cured", "", idle + ", livenessProbe: {httpGet: {port: 8080}, periodSeconds: 1}", hurried, "", hasEnded},
		{"opaque-probe", strict + ", " + opaque, probed("livenessProbe", httpGet), "", "opaque port 8080", hasEnded},
		{"opaque-grpc-probe", strict + ", " + opaque, probed("livenessProbe", grpc), "", "opaque port 9090", hasEnded},
		{"probe-cured-by-detection", strict, probed("readinessProbe", httpGet), "", "", isReady},
		{"probe-cured-by-exec", strict + ", " + opaque, probed("readinessProbe", health), "", "", isReady},
		{"https-probe", identity, probed("readinessProbe", https), "", "over HTTPS", denies("inbound_tcp_authz_deny_total")},
		{"hook", identity, hooked, server, "never reaches it", both(isReady, denies("inbound_http_authz_deny_total"))},
		{"opaque-hook", identity + ", " + opaque, hooked, server + ", " + hurried, "never reaches it", hasEnded},
		{"hook-cured", identity + ", " + opaque, idle + ", lifecycle: {postStart: {" + health + "}}", server, "", isReady},
		{"proxy-user", "", asProxy, "", "bypasses the mesh", both(inPhase(corev1.PodFailed), m.logs("app", "HTTP 403"))},
		{"proxy-user-cured", `@proxy-uid: "2103"`, asProxy, "", "", inPhase(corev1.PodSucceeded)},
		{"proxy-port", "", onAdmin, "", "cannot listen there", m.logs("app", "address already in use")},
		{"proxy-port-cured", `@admin-port: "4192"`, onAdmin, "", "", isReady},
		{"classic-job", classic, calls, "", "will not complete", both(hasEnded, inPhase(corev1.PodRunning))},
		{"early-init", classicJob + ", " + strict, calls, early, "has no identity", m.logs("setup", "HTTP 403")},
		{"job-and-init-cured", strict, calls, early, "", inPhase(corev1.PodSucceeded)},
		{"classic-stop", classicJob, leaving, "", "stops taking connections", m.onceDeleted(m.logs("app", "connection refused"))},
		{"classic-stop-cured", "", leaving, "", "", m.onceDeleted(m.logs("app", `"web":1`))},
		// This node's own resolver knows the cluster's Services, so dnsPolicy Default would show nothing here.
		{"own-dns", "", idle, ownDNS, "dnsPolicy None",
			both(m.logs(inject.ProxyContainerName, "Failed to resolve"), inPhase(corev1.PodPending))},
		{"server-first", "", greeter, "", "stalls for 10 s", both(isReady, greets(false))},
		{"server-first-cured", "@opaque-ports: mysql", greeter, "", "", both(isReady, greets(true))},
	}
}

// testCaveats shows that what the webhook warns of does happen, and that its advice is a cure.
func (m mesh) testCaveats(t *testing.T) {
	m.Namespace(t, caveatsNamespace)
	defer m.Admin.Kubectl(t, "-n", caveatsNamespace, "delete", "pods", "--all", "--grace-period=1")
	trials, warnings := m.trials(), map[string]string{}
	for _, c := range trials {
		result := m.Admin.WithStdin(c.manifest()).Kubectl(t, "create", "-f", "-")
		result.OK()
		warnings[c.name] = result.Stderr
	}
	for _, c := range trials {
		t.Run(c.name, func(t *testing.T) {
			got := warnings[c.name]
			if !strings.Contains(got, c.warning) || strings.Count(got, "Warning: linkerd:") != min(len(c.warning), 1) {
				t.Errorf("got the warnings %q, want %q", got, c.warning)
			}
			harness.Eventually(t, "the pod's outcome", func() error {
				pod, err := m.Admin.Client.CoreV1().Pods(caveatsNamespace).Get(t.Context(), c.name, metav1.GetOptions{})
				if err != nil {
					return err
				}
				return c.reaches(t, pod)
			})
		})
	}
}

type outcome = func(*testing.T, *corev1.Pod) error

func both(first, second outcome) outcome {
	return func(t *testing.T, pod *corev1.Pod) error {
		if err := first(t, pod); err != nil {
			return err
		}
		return second(t, pod)
	}
}

func appIs(pod *corev1.Pod, state string, holds func(corev1.ContainerStatus) bool) error {
	if slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.Name == "app" && holds(c) }) {
		return nil
	}
	return fmt.Errorf("the application is not %s: %+v", state, pod.Status.ContainerStatuses)
}

func isReady(_ *testing.T, pod *corev1.Pod) error {
	return appIs(pod, "ready", func(c corev1.ContainerStatus) bool { return c.Ready })
}

func hasEnded(_ *testing.T, pod *corev1.Pod) error {
	return appIs(pod, "terminated", func(c corev1.ContainerStatus) bool { return c.State.Terminated != nil })
}

func inPhase(phase corev1.PodPhase) outcome {
	return func(_ *testing.T, pod *corev1.Pod) error {
		if pod.Status.Phase != phase {
			return fmt.Errorf("the pod is %s, want %s", pod.Status.Phase, phase)
		}
		return nil
	}
}

func denies(metric string) outcome {
	return both(inPhase(corev1.PodRunning), func(t *testing.T, pod *corev1.Pod) error { return atLeast(scrape(t, pod).sum(metric), 1) })
}

func (m mesh) logs(container, want string) outcome {
	return func(t *testing.T, pod *corev1.Pod) error {
		pods := m.Admin.Client.CoreV1().Pods(pod.Namespace)
		log, err := pods.GetLogs(pod.Name, &corev1.PodLogOptions{Container: container}).DoRaw(t.Context())
		if err == nil && !strings.Contains(string(log), want) {
			return fmt.Errorf("the log of %s lacks %q:\n%s", container, want, log)
		}
		return err
	}
}

func (m mesh) onceDeleted(then outcome) outcome {
	return func(t *testing.T, pod *corev1.Pod) error {
		if pod.DeletionTimestamp != nil {
			err := then(t, pod)
			if err == nil {
				// The hook keeps the pod, and so its log, until it sees this file. The container may end before exec returns.
				m.Exec(t, pod.Namespace, pod.Name, "app", "touch", "/tmp/seen")
			}
			return err
		}
		if err := isReady(t, pod); err != nil {
			return err
		}
		err := m.Admin.Client.CoreV1().Pods(pod.Namespace).Delete(t.Context(), pod.Name, *metav1.NewDeleteOptions(300))
		return errors.Join(err, errors.New("the pod has only begun to stop"))
	}
}

// greets waits for the server's first line, for far less time than the proxy waits for the client's.
func greets(want bool) outcome {
	return func(t *testing.T, pod *corev1.Pod) error {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", address(pod, 7070))
		if err != nil {
			return err
		}
		defer conn.Close()
		if err := conn.SetReadDeadline(time.Now().Add(2 * time.Second)); err != nil {
			return err
		}
		line, err := bufio.NewReader(conn).ReadString('\n')
		if want && err == nil || !want && errors.Is(err, os.ErrDeadlineExceeded) {
			return nil
		}
		return fmt.Errorf("the greeting is %q, with the error %v", line, err) //nolint:errorlint // err may be nil
	}
}
