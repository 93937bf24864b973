package inventory

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/policies"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/routing"
)

// Routing names the objects in a mesh's scope that change what clients' proxies do, as far as the user may list them.
func Routing(ctx context.Context, client *cluster.Client, setup *config.Setup) (found []string, _ error) {
	mesh, err := config.DefaultMesh(setup.Namespace)
	if err != nil {
		return nil, err
	}
	settings, err := policies.NewSettings(mesh, setup)
	if err != nil {
		return nil, err
	}
	for _, namespace := range setup.Watched() {
		stored, err := settings.Read(ctx, client, namespace)
		if err != nil {
			return nil, err
		}
		for _, object := range stored.All {
			if setup.Covers(object.Namespace) && (object.Kind == kinds.EgressNetwork || len(routing.Parents(object)) > 0) {
				found = append(found, kinds.Get(object.Kind).Name+" "+object.String())
			}
		}
		services, err := client.CoreV1().Services(namespace).List(ctx, metav1.ListOptions{})
		if apierrors.IsForbidden(err) {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("listing services: %w", err)
		}
		for i := range services.Items {
			service := routing.ReadService(&services.Items[i])
			if setup.Covers(service.Namespace) && (service.Annotations != nil || slices.ContainsFunc(service.Ports, routing.Port.DeclaresVersion)) {
				found = append(found, "Service "+service.String())
			}
		}
	}
	return found, nil
}
