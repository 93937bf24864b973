package inspect

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/internal/names"
)

const podsPerPage = 500

// ProxyVersions counts a control plane's running proxies by version, in one namespace or, if that is empty, in its whole scope.
func ProxyVersions(ctx context.Context, client *cluster.Client, controlPlane, namespace string) (map[string]int, error) {
	namespaces := []string{namespace}
	if namespace == "" {
		// Proxies outlive their control plane, so without its record the whole cluster is searched.
		if setup, err := stored.SetupCopy(ctx, client, controlPlane); err == nil {
			namespaces = setup.Watched()
		}
	}
	counts := map[string]int{}
	for _, namespace := range namespaces {
		options := metav1.ListOptions{
			LabelSelector: names.LabelNamespace + "=" + controlPlane, FieldSelector: "status.phase=Running", Limit: podsPerPage,
		}
		for more := true; more; more = options.Continue != "" {
			page, err := client.CoreV1().Pods(namespace).List(ctx, options)
			if err != nil {
				return nil, fmt.Errorf("listing meshed pods: %w; name a namespace that you can read with -n", err)
			}
			for i := range page.Items {
				if proxy := cluster.ProxyContainer(&page.Items[i]); proxy != nil {
					counts[imageVersion(proxy.Image)]++
				}
			}
			options.Continue = page.Continue
		}
	}
	return counts, nil
}

// imageVersion returns an image's tag, or failing that its digest.
func imageVersion(image string) string {
	name, digest, _ := strings.Cut(image, "@")
	_, tag, _ := strings.Cut(path.Base(name), ":")
	return cmp.Or(tag, digest, "latest")
}
