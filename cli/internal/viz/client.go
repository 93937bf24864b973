// Package viz reaches a control plane's metrics as the user, and prints them.
package viz

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/stage"
	"example.com/linkerd/internal/components"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/viz/metricsapi"
)

const (
	answerTimeout = 30 * time.Second
	idleTimeout   = time.Minute
)

// A Client asks the API extension if there is one, and otherwise port-forwards.
type Client struct {
	cluster              *cluster.Client
	namespace            string
	extension, forwarded metricsapi.Client
}

// NewClient returns a client of the control plane in namespace.
func NewClient(client *cluster.Client, namespace string) (*Client, error) {
	server, _, err := rest.DefaultServerUrlFor(client.Config)
	if err != nil {
		return nil, err
	}
	api, _ := components.Find(names.API)
	c := &Client{cluster: client, namespace: namespace}
	c.extension = metricsapi.Client{HTTP: client.HTTP, Server: server.String(), ControlPlane: namespace}
	c.forwarded = metricsapi.Client{
		HTTP: &http.Client{Transport: c.tunnel(api), Timeout: answerTimeout}, Server: "http://localhost", ControlPlane: namespace,
	}
	return c, nil
}

// Raw returns the JSON of a list. NotFound means that the install has no metrics API.
func (c *Client) Raw(ctx context.Context, resource metricsapi.Resource, q metricsapi.Query) ([]byte, error) {
	// Every user may read discovery, while the answer to a list would be Forbidden whether or not the API exists.
	switch err := c.extension.Discover(ctx); {
	case err == nil:
		body, err := c.extension.Raw(ctx, resource, q)
		if apierrors.IsForbidden(err) {
			return nil, fmt.Errorf("%w\nName a namespace in which you hold the view role, or ask for that role", err)
		}
		return body, err
	case !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err):
		return nil, fmt.Errorf("the metrics API does not answer (%s); '%s' says why", err.Error(), stage.Command("check", c.namespace))
	}
	body, err := c.forwarded.Raw(ctx, resource, q)
	if apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("%w\nThe cluster has no APIService for the control plane in namespace %q, "+
			"so metrics take the right to port-forward there. If yours is another, pass -l", err, c.namespace)
	}
	return body, err
}

// List returns the items of a list.
func List[T any](ctx context.Context, c *Client, resource metricsapi.Resource, q metricsapi.Query) ([]T, error) {
	body, err := c.Raw(ctx, resource, q)
	if err != nil {
		return nil, err
	}
	var list metricsapi.List[T]
	if err := json.Unmarshal(body, &list); err != nil {
		return nil, fmt.Errorf("reading the answer of the metrics API: %w", err)
	}
	return list.Items, nil
}

// tunnel reaches a component's port on its pod's loopback address. Each connection looks for a pod anew, so it outlives a restart.
func (c *Client) tunnel(component components.Component) http.RoundTripper {
	return &http.Transport{IdleConnTimeout: idleTimeout, MaxIdleConnsPerHost: 8,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			pod, err := c.readyPod(ctx, component)
			if err != nil {
				return nil, err
			}
			return c.cluster.DialPod(ctx, c.namespace, pod, component.Port)
		}}
}

func (c *Client) readyPod(ctx context.Context, component components.Component) (string, error) {
	pods, err := c.cluster.CoreV1().Pods(c.namespace).List(ctx,
		metav1.ListOptions{LabelSelector: names.LabelComponent + "=" + component.Name})
	if err != nil {
		return "", err
	}
	for _, pod := range pods.Items {
		for _, condition := range pod.Status.Conditions {
			if condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue && pod.DeletionTimestamp == nil {
				return pod.Name, nil
			}
		}
	}
	name := component.Account()
	if _, err := c.cluster.Get(ctx,
		objects.Reference(schema.FromAPIVersionAndKind("apps/v1", "Deployment"), c.namespace, name)); apierrors.IsNotFound(err) {
		return "", c.notInstalled(ctx, component)
	}
	return "", fmt.Errorf("no pod of %s is ready; '%s' says why", name, stage.Command("check", c.namespace))
}
