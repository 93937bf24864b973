package check_test

import (
	"fmt"
	"strings"
	"testing"

	"example.com/linkerd/test/checktest"
	"example.com/linkerd/test/harness"
)

// profilesAndServices needs the meshed Deployment shop/web.
func profilesAndServices(t *testing.T, c *harness.Cluster) {
	service := func(name, spec string) string {
		return fmt.Sprintf("---\n{apiVersion: v1, kind: Service, metadata: {namespace: shop, name: %s}, spec: {%s}}\n", name, spec)
	}
	profile := func(name, spec string) string {
		return fmt.Sprintf("---\n{apiVersion: linkerd.io/v1alpha2, kind: ServiceProfile, "+
			"metadata: {namespace: shop, name: %s.shop.svc.cluster.local}, spec: {%s}}\n", name, spec)
	}
	const web, routes = "selector: {app: web}, ports: [{port: 80}]", "routes: [{name: all, condition: {pathRegex: /.*}}]"
	const database = "ports: [{port: 80, appProtocol: mysql}]"
	split := func(authorities ...string) string {
		return "dstOverrides: [{weight: 1, authority: '" + strings.Join(authorities, "'}, {weight: 1, authority: '") + "'}]"
	}
	ingress := func(ports string) string {
		return "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {namespace: shop, name: web}, " +
			"spec: {podSelector: {matchLabels: {app: web}}, ingress: [{ports: [" + ports + "]}]}}"
	}
	c.Admin.Apply(t, service("web", web)+service("peers", web+", clusterIP: None")+service("db", database))
	defer func() { c.Admin.Kubectl(t, "-n", "shop", "delete", "services", "--all").OK() }()
	for _, test := range []struct{ manifest, id, status, text string }{
		{profile("web", routes+", "+split("web", "peers.shop:81")), "data-plane-profiles", "success", ""},
		{profile("peers", routes), "data-plane-profiles", "warning", "headless"},
		{profile("wbe", routes), "data-plane-profiles", "warning", "no Service has that name"},
		{profile("db", routes), "data-plane-profiles", "warning", "marks every port as opaque"},
		{profile("web", split("web", "wbe")), "data-plane-profiles", "warning", "no Service is named wbe.shop.svc.cluster.local"},
		{profile("web", split("web", "db:81")), "data-plane-profiles", "warning", "does not have the port"},
		{profile("web", split("web.shop.svc.other.example")), "data-plane-profiles", "error", "every request"},
		{profile("web", split("web", "db")), "data-plane-profiles", "warning", "has no ready endpoint"},
		{
			service("greeter", "selector: {app: web}, ports: [{port: 3000, targetPort: 80, appProtocol: tcp}]"),
			"data-plane-opaque-ports", "warning", "Service shop/greeter marks its pods' port 80",
		},
		{ingress("{port: 80}"), "data-plane-network-policies", "warning", "port 4143"},
		{ingress("{port: 80}, {port: 4000, endPort: 5000}"), "data-plane-network-policies", "success", ""},
	} {
		c.Admin.Apply(t, test.manifest)
		checktest.Await(t, c.Admin, test.id, test.status, test.text, "data-plane")
		c.Admin.WithStdin(test.manifest).Kubectl(t, "delete", "-f", "-").OK()
	}
}
