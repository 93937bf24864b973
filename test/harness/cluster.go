// Package harness runs tests against real Kubernetes programs.
//
// [Start] gives a test an API server of its own, on loopback, as any user. [Node] gives a test
// the cluster that [NodeMain] or [NodesMain] seals its package into; that needs Linux and root.
// Neither reads the caller's kubeconfig, and neither outlives the test binary.
package harness

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

// Cluster is a running Kubernetes cluster. Its methods are safe for parallel tests.
type Cluster struct {
	// Admin is a cluster admin, named "admin".
	Admin *User

	dir      string
	programs programs
	ca       *authority
	url      string
	etcdURL  string
	// own makes the harness's requests, which keeps them out of the audit log.
	own *User
	// router is nil on a node, where Services work by themselves.
	router *router
	// nodes is empty on the API-server tier.
	nodes []*node

	apiServerFlags []string
	// sharing is held while the shared objects are applied.
	sharing sync.Mutex

	mu        sync.Mutex
	apiServer *Process
	// controllers are the programs that act on stored objects.
	controllers []*Process
	closers     []func()
	stockLoads  map[StockImage]func() error
}

// An Option changes the cluster that [Start] makes.
type Option func(*options)

type options struct {
	apiServerFlags    []string
	controllerManager bool
}

// WithAPIServerFlags adds flags to kube-apiserver.
func WithAPIServerFlags(flags ...string) Option {
	return func(o *options) { o.apiServerFlags = append(o.apiServerFlags, flags...) }
}

// WithControllerManager runs kube-controller-manager, so that Deployments make pods, owned
// objects are collected and namespaces finish deleting. Without it the harness only aggregates
// ClusterRoles and makes default ServiceAccounts.
func WithControllerManager() Option {
	return func(o *options) { o.controllerManager = true }
}

// Start runs etcd and kube-apiserver until the test ends. There is no node, so pods stay Pending.
// A start costs seconds of CPU: share one among subtests.
func Start(t testing.TB, opts ...Option) *Cluster {
	t.Helper()
	var o options
	for _, opt := range opts {
		opt(&o)
	}
	needed := []string{"etcd", "kube-apiserver", "kubectl"}
	if o.controllerManager {
		needed = append(needed, "kube-controller-manager")
	}
	found, err := findPrograms(needed...)
	if err != nil {
		unavailable(t, "the API-server tier", err)
	}

	dir, err := os.MkdirTemp("", "linkerd-test-") //nolint:usetesting // t.TempDir can be too long for a unix socket.
	must(t, err)
	c := &Cluster{dir: dir, programs: found}
	t.Cleanup(c.close)
	must(t, c.startOnLoopback(o))
	c.dumpOnFailure(t)
	return c
}

func (c *Cluster) startOnLoopback(o options) error {
	remover, err := startWatchdog(`sleep 1; rm -rf "$0"`, c.dir)
	if err != nil {
		return err
	}
	c.onClose(func() {
		_ = os.RemoveAll(c.dir)
		remover.dismiss()
	})

	egress, err := c.startRouter()
	if err != nil {
		return err
	}
	flags := []string{"--egress-selector-config-file=" + egress, "--endpoint-reconciler-type=none"}
	if err := c.startControlPlane(loopback, append(flags, o.apiServerFlags...)); err != nil {
		return err
	}
	if !o.controllerManager {
		c.startStandInControllers()
	} else if err := c.startControllerManager(); err != nil {
		return err
	}
	return c.awaitControllers()
}

// ApplyShared installs the objects that all control planes share. Parallel tests call it before their own setup stages,
// as of two applies that both find an object missing, the second fails.
func (c *Cluster) ApplyShared(t testing.TB) {
	t.Helper()
	c.sharing.Lock()
	defer c.sharing.Unlock()
	c.own.LinkerdApply(t, "install", "setup", "--crds")
	c.AwaitCRDs(t)
}

func (c *Cluster) onClose(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closers = append(c.closers, f)
}

func (c *Cluster) close() {
	c.mu.Lock()
	closers := c.closers
	c.closers = nil
	c.mu.Unlock()
	for _, f := range slices.Backward(closers) {
		f()
	}
}

func (c *Cluster) path(name string) string { return filepath.Join(c.dir, name) }

func (c *Cluster) writeFiles(files map[string]string) error {
	var errs []error
	for name, content := range files {
		errs = append(errs, os.WriteFile(c.path(name), []byte(content), 0o600))
	}
	return errors.Join(errs...)
}

// unavailable skips the test, or under CI fails it: a tier that silently did not run proves nothing.
func unavailable(t testing.TB, what string, why error) {
	t.Helper()
	message := fmt.Sprintf("%s cannot run: %v", what, why)
	if os.Getenv("CI") != "" {
		t.Fatal(message)
	}
	skip(t, message)
}

// skip also tells bin/test the reason, which go test shows only with -v.
func skip(t testing.TB, reason string) {
	t.Helper()
	if file, err := os.OpenFile(os.Getenv("LINKERD_TEST_SKIPS"), os.O_WRONLY|os.O_APPEND, 0); err == nil {
		fmt.Fprintln(file, strings.Join(strings.Fields(reason), " "))
		_ = file.Close()
	}
	t.Skip(reason)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
