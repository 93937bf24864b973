package harness

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"testing"
)

// ControllerSpec says how to run a component of linkerd-controller outside a pod.
type ControllerSpec struct {
	// Subcommand is the component, and Args are its further flags.
	Subcommand string
	Args       []string
	// Namespace is the control plane's, and holds the ServiceAccount whose token the process uses.
	Namespace      string
	ServiceAccount string
	// Service, if set, is routed to the process's TLS port; see [Cluster.Route].
	Service string
	// NoWait returns without waiting for /ready.
	NoWait bool
}

// Controller is a component of linkerd-controller running as a local process.
type Controller struct {
	*Process
	// Addr is its TLS port, and AdminAddr serves /ready and /metrics.
	Addr, AdminAddr string
}

// StartController runs a component, built from this checkout, until the test ends.
func (c *Cluster) StartController(t testing.TB, spec ControllerSpec) *Controller {
	t.Helper()
	account := c.ServiceAccount(t, spec.Namespace, spec.ServiceAccount)
	controller := &Controller{Addr: FreeAddr(t), AdminAddr: FreeAddr(t)}
	controller.Process = account.Start(t, "linkerd-controller", append([]string{
		spec.Subcommand, "--kubeconfig", account.Kubeconfig, "--namespace", spec.Namespace,
		"--addr", controller.Addr, "--admin-addr", controller.AdminAddr,
	}, spec.Args...)...)
	if !spec.NoWait {
		must(t, controller.awaitReady(func(ctx context.Context) error {
			_, err := Get(ctx, "http://"+controller.AdminAddr+"/ready")
			return err
		}))
	}
	if spec.Service != "" {
		c.Route(t, spec.Namespace, spec.Service, controller.Addr)
	}
	return controller
}

// Get returns the body at a URL. A status other than 200 is an error.
func Get(ctx context.Context, url string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
	if err != nil {
		return "", err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s: %s", url, response.Status, body)
	}
	return string(body), err
}
