package viz

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/cli/internal/stage"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/internal/components"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
)

// maxPlanesShown bounds the other control planes that an error offers.
const maxPlanesShown = 5

// notInstalled returns a NotFound error for a component that has no Deployment, with the remedy that fits what is installed.
func (c *Client) notInstalled(ctx context.Context, component components.Component) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Status: metav1.StatusFailure, Code: http.StatusNotFound, Reason: metav1.StatusReasonNotFound, Message: c.whyAbsent(ctx, component),
	}}
}

func (c *Client) whyAbsent(ctx context.Context, component components.Component) string {
	setup, setupErr := stored.SetupCopy(ctx, c.cluster, c.namespace)
	mesh, meshErr := stored.Mesh(ctx, c.cluster, c.namespace)
	noControlPlane := stored.StateOf(meshErr) == stored.Missing
	switch {
	case noControlPlane && stored.StateOf(setupErr) == stored.Missing:
		return c.noInstall(ctx, component)
	case meshErr == nil && hasFlag(mesh, component):
		return c.leftOut(mesh, component)
	}

	var steps string
	if setupErr != nil || setup.HasWebhook() && !providesFor(setup, component) {
		steps = c.step("upgrade setup " + flagOf(component))
	}
	if noControlPlane {
		steps += c.step("install control-plane " + flagOf(component))
	} else {
		steps += c.step("upgrade control-plane " + flagOf(component))
	}
	if component.Tap {
		return fmt.Sprintf("tap is off in the control plane in namespace %q. If yours is another, pass -l. "+
			"Otherwise turn it on, and then restart the pods that you want to tap:%s", c.namespace, steps)
	}
	return fmt.Sprintf("namespace %q has no %s. If the control plane is in another, pass -l. Otherwise add --viz:%s", c.namespace, component.Account(), steps)
}

// noInstall is for a namespace that has neither stage. If the user may see that another one has, a second install is not what they need.
func (c *Client) noInstall(ctx context.Context, component components.Component) string {
	text := fmt.Sprintf("namespace %q has no control plane. ", c.namespace)
	if component.Tap && c.namespace != names.DefaultNamespace {
		text += fmt.Sprintf("If you meant the pods that have a label of that name, use --selector %s. ", c.namespace)
	}
	planes, _ := stored.Planes(ctx, c.cluster)
	var others []string
	for _, plane := range planes {
		if plane.Namespace != c.namespace && plane.Namespace != names.PublicNamespace {
			others = append(others, "-l "+plane.Namespace)
		}
	}
	if len(others) > 0 {
		return text + "To use one that the cluster has, pass " + strings.Join(others[:min(len(others), maxPlanesShown)], " or ")
	}
	install := "install "
	if note, _ := stored.SelfService(ctx, c.cluster, c.namespace); note != nil {
		install = "install control-plane "
	}
	return text + "If yours is in another, name that with -l. Otherwise install one:" + c.step(install+flagOf(component))
}

// leftOut is for an install that has the component's flag.
func (c *Client) leftOut(mesh *config.Mesh, component components.Component) string {
	text := fmt.Sprintf("namespace %q has no %s", c.namespace, component.Account())
	switch {
	case component.Name == names.Grafana:
		return text + ". To add it:" + c.step("upgrade control-plane --set grafana.enabled=true")
	case component.Name == names.Prometheus && mesh.Prometheus.URL != "":
		return text + ", because the install uses your own Prometheus, at " + mesh.Prometheus.URL
	}
	return fmt.Sprintf("%s, although the install has %s; '%s' says how to restore it", text, flagOf(component), stage.Command("check", c.namespace))
}

func (c *Client) step(words string) string {
	return "\n  " + stage.Request{Namespace: c.namespace}.ApplyCommand(words)
}

// flagOf returns the flag that adds a component to an install.
func flagOf(component components.Component) string {
	if component.Tap {
		return "--tap"
	}
	return "--viz"
}

func hasFlag(mesh *config.Mesh, component components.Component) bool {
	return component.Tap && mesh.Tap || component.Viz && mesh.Prometheus.ScrapeInterval.Duration > 0
}

func providesFor(setup *config.Setup, component components.Component) bool {
	return component.Tap && setup.Tap || component.Viz && setup.Viz
}
