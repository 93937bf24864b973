package viz

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/stage"
	"example.com/linkerd/internal/components"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/viz/tapapi"
)

// Tap is a tapapi.StreamFunc that asks as the user: through the API extension if there is one, and otherwise by port-forward.
func (c *Client) Tap(ctx context.Context, q tapapi.Query, handle func(tapapi.Message) error) error {
	if err := q.Validate(); err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	extension := tapapi.Client{HTTP: c.cluster.HTTP, Server: c.extension.Server, ControlPlane: c.namespace}
	switch err := extension.Discover(ctx); {
	case err == nil:
		extension.HTTP = &http.Client{Transport: c.cluster.HTTP.Transport}
		err := extension.Stream(ctx, q, handle)
		if errors.Is(err, tapapi.ErrForbidden) {
			return fmt.Errorf("%w\nA cluster admin can allow it:\n  kubectl create rolebinding NAME -n %s --clusterrole %s --user YOU",
				err, q.Target.Namespace, tapRole(c.namespace, q.Detail))
		}
		return err
	case !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err):
		return fmt.Errorf("the tap API does not answer (%s); '%s' says why", err.Error(), stage.Command("check", c.namespace))
	}

	deployment := objects.Reference(schema.FromAPIVersionAndKind("apps/v1", "Deployment"), c.namespace, names.Workload(names.Tap))
	switch _, err := c.cluster.Get(ctx, deployment); {
	case apierrors.IsNotFound(err):
		component, _ := components.Find(names.Tap)
		return tapapi.Classified(tapapi.ErrOff, c.notInstalled(ctx, component))
	case apierrors.IsForbidden(err):
		return c.noTapExtension(err)
	}
	err := c.forwardedTap().Stream(ctx, q, handle)
	if apierrors.IsForbidden(err) && !errors.Is(err, tapapi.ErrForbidden) {
		return c.noTapExtension(err)
	}
	return err
}

// TapHealth has linkerd-tap test itself. It takes the right to port-forward in the control plane's namespace.
func (c *Client) TapHealth(ctx context.Context) (tapapi.Health, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	client := c.forwardedTap()
	defer client.HTTP.CloseIdleConnections()
	return client.Health(ctx)
}

func (c *Client) forwardedTap() tapapi.Client {
	component, _ := components.Find(names.Tap)
	return tapapi.Client{HTTP: &http.Client{Transport: c.tunnel(component)}, Server: "http://localhost", ControlPlane: c.namespace}
}

// tapRole returns the ClusterRole of the setup stage that allows a level of detail.
func tapRole(controlPlane string, detail tapapi.Detail) string {
	if detail == "" {
		detail = tapapi.Requests
	}
	return names.ClusterScoped(controlPlane, "tap-"+string(detail))
}

// noTapExtension is for a user who may not look into the control plane's namespace, and so cannot tell whether it has tap.
func (c *Client) noTapExtension(cause error) error {
	return tapapi.Classified(tapapi.ErrForbidden, fmt.Errorf("%w\nThe cluster has no tap API for the control plane in namespace %q. "+
		"Either tap is off, or the mesh is confined to some namespaces, where tap takes the right to port-forward in that one", cause, c.namespace))
}
