// Package nodes_test proves the cluster of several nodes, and that each fault cuts the paths that it should and no others.
package nodes_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/test/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.NodesMain(m, 3)) }

const (
	namespace = "default"
	// A path counts as cut if it gives no answer for this long.
	silence = time.Second

	// Each pod relays requests on port 8080, and answers with its name on port 80.
	podAndService = `---
apiVersion: v1
kind: Pod
metadata: {name: %[1]s, labels: {app: %[1]s}}
spec:
  nodeName: %[2]s
  containers:
  - name: app
    image: %[3]s
    command: [sh, -c, "echo started; /testapp relay & exec /testapp serve --http=:80"]
---
apiVersion: v1
kind: Service
metadata: {name: %[1]s}
spec: {selector: {app: %[1]s}, ports: [{port: 80}]}
`
)

func TestNodes(t *testing.T) {
	c := harness.Node(t)
	placement := map[string]string{"target": "node-1", "neighbour": "node-1", "second": "node-2", "third": "node-3"}
	var manifest strings.Builder
	for name, node := range placement {
		fmt.Fprintf(&manifest, podAndService, name, node, harness.TestAppImage)
	}
	c.Admin.Apply(t, manifest.String())
	pods := map[string]*corev1.Pod{}
	for name := range placement {
		pods[name] = c.ReadyPod(t, namespace, name)
	}
	target := pods["target"]

	// The relays keep their connections, so the faults meet established ones.
	paths := map[string]func(context.Context) error{
		"neighbour>target": get(pods["neighbour"], "http://"+target.Status.PodIP),
		"second>target":    get(pods["second"], "http://target"),
		"target>third":     get(target, "http://third"),
		"second>third":     get(pods["second"], "http://third"),
		"test>target":      get(nil, "http://target.default.svc.cluster.local"),
		"target>api":       get(target, "http://kubernetes:443"),
		"neighbour>api":    get(pods["neighbour"], "http://kubernetes:443"),
		"api>kubelet": func(ctx context.Context) error {
			return c.Admin.Client.CoreV1().Pods(namespace).GetLogs("target", &corev1.PodLogOptions{}).Do(ctx).Error()
		},
	}
	awaitCut(t, paths)

	t.Run("kubectl reaches every node", func(t *testing.T) {
		for _, name := range []string{"target", "second", "third"} {
			testKubectl(t, c, name)
		}
	})

	wholeNode := []string{"api>kubelet", "neighbour>api", "neighbour>target", "second>target", "target>api", "target>third", "test>target"}
	for _, fault := range []struct {
		name  string
		start func(*testing.T) func()
		cut   []string
	}{
		{"FreezePod", func(t *testing.T) func() { return c.FreezePod(t, target) },
			[]string{"neighbour>target", "second>target", "target>api", "target>third", "test>target"}},
		{"CutFromAPIServer", func(t *testing.T) func() { return c.CutFromAPIServer(t, target) }, []string{"target>api"}},
		{"BlockAPIServerCalls", func(t *testing.T) func() { return c.BlockAPIServerCalls(t, target, 80) }, []string{"test>target"}},
		{"CutFromPods", func(t *testing.T) func() { return c.CutFromPods(t, target) },
			[]string{"neighbour>target", "second>target", "target>third"}},
		{"BlockPort", func(t *testing.T) func() { return c.BlockPort(t, 80) },
			[]string{"neighbour>target", "second>target", "second>third", "target>third"}},
		{"FreezeNode", func(t *testing.T) func() { return c.FreezeNode(t, "node-1") }, wholeNode},
		{"PartitionNode", func(t *testing.T) func() { return c.PartitionNode(t, "node-1") }, wholeNode},
	} {
		t.Run(fault.name, func(t *testing.T) {
			undo := fault.start(t)
			awaitCut(t, paths, fault.cut...)
			undo()
			awaitCut(t, paths)
		})
	}
}

func testKubectl(t *testing.T, c *harness.Cluster, pod string) {
	if got := c.Logs(t, namespace, pod, "app"); got != "started\n" {
		t.Errorf("the log of %s is %q", pod, got)
	}
	if got := c.Exec(t, namespace, pod, "app", "wget", "-qO-", "http://neighbour").OK(); got != "neighbour\n" {
		t.Errorf("the Service answered %s with %q", pod, got)
	}
	forward := c.Admin.Start(t, "kubectl", "port-forward", pod, ":80")
	harness.Eventually(t, "a port-forward to "+pod, func() error {
		got, err := harness.Get(t.Context(), "http://"+regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(forward.Output()))
		if err == nil && got != pod+"\n" {
			return fmt.Errorf("the answer is %q", got)
		}
		return err
	})
}

// get returns a function that calls a URL from a pod, or from the test if the pod is nil.
func get(from *corev1.Pod, target string) func(context.Context) error {
	transport := &http.Transport{}
	if from != nil {
		transport.Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: net.JoinHostPort(from.Status.PodIP, "8080")})
	}
	return func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodHead, target, http.NoBody)
		if err != nil {
			return err
		}
		response, err := transport.RoundTrip(request)
		if err != nil {
			return err
		}
		// The API server answers plain HTTP with 400, which shows well enough that it was reached.
		if response.StatusCode >= http.StatusInternalServerError {
			err = errors.New(response.Status)
		}
		return errors.Join(err, response.Body.Close())
	}
}

// awaitCut waits until exactly the named paths, given in order, are silent and all the others answer.
func awaitCut(t *testing.T, paths map[string]func(context.Context) error, want ...string) {
	t.Helper()
	harness.Eventually(t, fmt.Sprint("the cut paths to be ", want), func() error {
		ctx, cancel := context.WithTimeout(t.Context(), silence)
		defer cancel()
		var (
			mu     sync.Mutex
			calls  sync.WaitGroup
			silent []string
			errs   []error
		)
		for name, call := range paths {
			calls.Go(func() {
				err := call(ctx)
				mu.Lock()
				defer mu.Unlock()
				if errors.Is(err, context.DeadlineExceeded) {
					silent = append(silent, name)
				} else if err != nil {
					errs = append(errs, fmt.Errorf("%s: %w", name, err))
				}
			})
		}
		calls.Wait()
		slices.Sort(silent)
		if !slices.Equal(silent, want) {
			errs = append(errs, fmt.Errorf("they are %v", silent))
		}
		return errors.Join(errs...)
	})
}
