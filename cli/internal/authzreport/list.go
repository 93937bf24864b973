package authzreport

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"

	inboundpb "github.com/linkerd/linkerd2-proxy-api/go/inbound"

	"example.com/linkerd/cli/internal/inspect"
	"example.com/linkerd/cli/internal/policies"
	"example.com/linkerd/internal/authz"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/meshpod"
	"example.com/linkerd/internal/viz/metricsapi"
)

// A Row is one authorization of a port, or of a route on it.
type Row struct {
	Port uint16 `json:"port"`
	// Server is the default policy if no Server selects the port.
	Server *Ref `json:"server"`
	// Route is nil for what applies to the whole port.
	Route *Ref `json:"route,omitempty"`
	// Authorization and Clients are nil for a port or a route that has no authorization of its own.
	Authorization *Ref     `json:"authorization,omitempty"`
	Clients       *Clients `json:"clients,omitempty"`
	RateLimit     *Ref     `json:"rateLimit,omitempty"`
	// Skipped says that the port bypasses the proxy, so that none of this is enforced.
	Skipped bool `json:"skipped,omitempty"`
	// Pods are those of the workload for which the row holds.
	Pods []string `json:"pods"`
	// Calls are those of the time window that met this row. Only `viz authz` reads them.
	Calls []metricsapi.AuthzStat `json:"calls,omitempty"`
}

// List returns the authorizations of every port that a workload declares or a Server selects, and sentences about what they leave out.
func List(ctx context.Context, source policies.Source, target inspect.Target) (rows []Row, notes []string, err error) {
	workload, err := source.Workload(ctx, target)
	if err != nil {
		return nil, nil, err
	}
	policy := workload.Policy
	var meshed []*meshpod.Pod
	var unmeshed []string
	rows = []Row{}
	positions := map[string]int{}
	for i := range workload.Pods {
		pod := meshpod.Read(&workload.Pods[i], policy.Settings.Defaults)
		if !pod.Meshed() {
			unmeshed = append(unmeshed, pod.Name)
			continue
		}
		meshed = append(meshed, pod)
		for _, number := range portsOf(policy, pod) {
			for _, row := range rowsOf(policy.Cluster, policy.Settings.Port(pod, number, workload.Around)) {
				key, _ := json.Marshal(row) // A Row holds only what JSON can.
				if _, seen := positions[string(key)]; !seen {
					positions[string(key)], rows = len(rows), append(rows, row)
				}
				kept := &rows[positions[string(key)]]
				kept.Pods = append(kept.Pods, pod.Name)
			}
		}
	}
	slices.SortStableFunc(rows, func(a, b Row) int { return cmp.Compare(a.Port, b.Port) })

	told := sentences(slices.Clone(source.Notes()))
	if len(unmeshed) > 0 {
		told.addf("No policy is enforced on these pods, which have no proxy of this mesh: %s.", some(unmeshed))
	}
	if slices.ContainsFunc(rows, func(row Row) bool { return len(row.Pods) < len(meshed) }) {
		told.addf("The pods do not all have the same policy; -o json says which pods each row is for.")
	}
	for _, finding := range policy.Review(target.Namespace, meshed) {
		if finding.Rejected {
			told.addf("%s", describeFinding(finding))
		}
	}
	var shown []*Ref
	for _, row := range rows {
		shown = append(shown, row.Authorization, row.RateLimit)
	}
	noteMissingCallers(ctx, &told, workload, shown)
	return rows, told, nil
}

func describeFinding(finding authz.Finding) string {
	return fmt.Sprintf("%s: %s.", refTo(finding.Object.Kind, finding.Object.Name), finding.Message)
}

func portsOf(policy *policies.Policy, pod *meshpod.Pod) (ports []uint16) {
	for _, declared := range pod.Proxy.Ports {
		ports = append(ports, declared.Number)
	}
	for _, server := range policy.Servers(pod.Namespace) {
		ports = append(ports, server.Ports(pod)...)
	}
	slices.Sort(ports)
	return slices.DeleteFunc(slices.Compact(ports), func(port uint16) bool { return isProxysOwn(pod, port) })
}

// isProxysOwn reports a port on which the proxy listens, and which has no policy.
func isProxysOwn(pod *meshpod.Pod, port uint16) bool {
	return port == pod.Proxy.InboundPort || port == pod.Proxy.ControlPort
}

// isSkipped leaves out the admin port, which is not redirected because the proxy itself serves it.
func isSkipped(port authz.Port) bool {
	return port.Number != port.Pod.Proxy.AdminPort && port.Pod.Proxy.Skipped.Contains(int32(port.Number))
}

func rowsOf(mesh authz.Cluster, port authz.Port) (rows []Row) {
	message := mesh.Inbound(port)
	add := func(route *Ref, grants []*inboundpb.Authz) {
		row := Row{
			Port: port.Number, Server: serverOf(message), Route: route,
			RateLimit: refOf(rateLimitOf(message).GetMetadata()), Skipped: isSkipped(port),
		}
		if len(grants) == 0 {
			rows = append(rows, row)
		}
		for _, grant := range grants {
			row.Authorization, row.Clients = refOf(grant.GetMetadata()), clientsOf(mesh, grant)
			rows = append(rows, row)
		}
	}
	add(nil, message.GetAuthorizations())
	for _, route := range routesOf(message) {
		if ref := refOf(route.GetMetadata()); !ref.isDefault("default") {
			add(ref, route.GetAuthorizations())
		}
	}
	return rows
}

// WriteTable prints rows, with upstream's four columns first.
func WriteTable(out io.Writer, rows []Row) error {
	cell := func(ref *Ref, none string) string {
		switch {
		case ref == nil:
			return none
		case ref.isObject():
			return ref.Name
		}
		return ref.String()
	}
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "ROUTE\tSERVER\tAUTHORIZATION_POLICY\tSERVER_AUTHORIZATION\tPORT\tCLIENTS")
	for _, row := range rows {
		newer, older := cell(row.Authorization, "-"), "-"
		if row.Authorization != nil && row.Authorization.id == kinds.ServerAuthorization {
			newer, older = older, newer
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%d\t%s\n", cell(row.Route, "*"), cell(row.Server, ""), newer, older, row.Port, row.Admitted())
	}
	return table.Flush()
}

// Admitted describes the clients of a row, in words.
func (r Row) Admitted() string {
	switch {
	case r.Skipped:
		return "anyone, as the port skips the proxy"
	case r.Authorization.isDefault("audit"):
		return r.Clients.text + ", logged for audit"
	case r.Clients != nil:
		return r.Clients.text
	case r.Route != nil:
		return "only those of the route *"
	}
	return "no one"
}
