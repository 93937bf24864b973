package stage

import (
	"context"
	"fmt"

	rbacv1 "k8s.io/api/rbac/v1"

	"example.com/linkerd/cli/internal/inventory"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/names"
)

// WarnOfUnenforcedServers names the Servers and the routes that an upgrade brings into effect. Either stage can be the one that completes it.
func (r Request) WarnOfUnenforcedServers(ctx context.Context, setup *config.Setup, plan *Plan) error {
	if predates, err := r.predatesPolicy(ctx); err != nil || !predates {
		return err
	}
	const effect = "Their ports then refuse every client that no policy authorizes. To try a Server first, give it accessPolicy: audit."
	var servers []string
	complete := false
	if r.Client != nil {
		var err error
		if servers, complete, err = inventory.Servers(ctx, r.Client, setup); err != nil {
			return err
		}
	}
	if len(servers) > 0 {
		plan.Warnf("this upgrade starts to enforce Servers, and these have had no effect so far: %s. %s",
			inventory.Summarize(servers), effect)
	}
	if !complete {
		plan.Warnf("this upgrade starts to enforce any Servers in the mesh, and not all of them could be listed. %s "+
			"A cluster admin can list them with 'kubectl get %s -A'.", effect, kinds.Server)
	}
	if r.Client == nil {
		return nil
	}
	routes, err := inventory.Routing(ctx, r.Client, setup)
	if len(routes) > 0 {
		plan.Warnf("this upgrade starts to apply routes, EgressNetworks, the annotations for retries, timeouts and balancing, and "+
			"an appProtocol that names a version of HTTP. These have had no such effect so far: %s. See docs/upgrade.md.", inventory.Summarize(routes))
	}
	return err
}

// predatesPolicy reports a control plane that ignores Servers, which is known by its having destination's Role and not the policy Role.
func (r Request) predatesPolicy(ctx context.Context) (bool, error) {
	found := map[string]bool{}
	for _, name := range []string{names.Workload(names.Destination), names.PolicyRole} {
		role := objects.Reference(rbacv1.SchemeGroupVersion.WithKind("Role"), r.Namespace, name)
		_, err := r.State.Get(ctx, role)
		if stored.Unread(err) != nil {
			return false, fmt.Errorf("reading %s: %w", objects.Describe(role), err)
		}
		found[name] = err == nil
	}
	return found[names.Workload(names.Destination)] && !found[names.PolicyRole], nil
}
