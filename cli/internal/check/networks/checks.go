package networks

import (
	"context"
	"fmt"
	"strings"

	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/cli/internal/render"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
)

func ipv6Flag(on bool) remedy.Flag { return remedy.Set(fmt.Sprintf("proxyInit.ipv6=%t", on)) }

// unfitFamilies returns a failure, with no fix, if proxyInit.ipv6 must be the opposite of what it is.
// Without the CNI plugin, redirecting IPv6 does no harm on a cluster that has none.
func unfitFamilies(ctx context.Context, s *snapshot.Snapshot, used InUse, ipv6, cni bool) *finding.Finding {
	switch example := used.IPv6(); {
	case example != "" && !ipv6:
		return finding.Failf("the cluster has IPv6 (%s), and proxyInit.ipv6 is off; IPv6 traffic bypasses mTLS and every policy, "+
			"and a meshed pod whose first address is IPv6 never starts", example)
	case example == "" && ipv6 && cni && !nodesHaveIPv6(ctx, s):
		return finding.Failf("the cluster has no IPv6, and proxyInit.ipv6 is on; with the CNI stage no meshed pod starts, " +
			"as its network validator dials an IPv6 address")
	}
	return nil
}

// CheckPlan refuses an install or an upgrade whose flags do not fit the cluster.
func CheckPlan(ctx context.Context, s *snapshot.Snapshot) error {
	plan, err := s.Plan()
	if err != nil {
		return err
	}
	if !plan.Chosen {
		return finding.Skipf("install and upgrade make this check on their own flags; pre-platform names the flags to give")
	}
	planned := stored.Manifests(plan.Objects)
	mesh, meshErr := stored.Mesh(ctx, planned, s.Namespace)
	plugin, _, pluginErr := render.CNISettings(ctx, planned, s.Namespace)
	if meshErr != nil && pluginErr != nil {
		return finding.Skipf("the setup stage has no network settings")
	}
	used, err := Sample(ctx, s)
	if err != nil {
		return err
	}
	var problems []error
	var flags []string
	ipv6 := meshErr == nil && mesh.ProxyInit.IPv6 || pluginErr == nil && plugin.ProxyInit.IPv6
	if unfit := unfitFamilies(ctx, s, used, ipv6, pluginErr == nil || mesh.CNIEnabled); unfit != nil {
		ipv6 = !ipv6
		problems, flags = append(problems, unfit), append(flags, ipv6Flag(ipv6).CLI)
	}
	if meshErr == nil {
		gaps := FindGaps(ctx, s, used, mesh.ClusterNetworks, ipv6)
		for _, gap := range gaps.Failures {
			problems = append(problems, gap)
		}
		problems = append(problems, gaps.Notes...)
		if len(gaps.Failures) > 0 {
			flags = append(flags, gaps.Flag.CLI)
		}
	}
	if len(flags) == 0 {
		return nil
	}
	// A whole command would lose the user's other flags.
	return finding.All(append(problems, finding.Failf("add to this command: %s", strings.Join(flags, " ")).Unabridged())...)
}

// CheckControlPlane compares the installed control plane with the cluster's families.
func CheckControlPlane(ctx context.Context, s *snapshot.Snapshot) error {
	mesh, err := s.Mesh()
	if err != nil {
		return finding.SkipIfMissing(err)
	}
	used, err := Sample(ctx, s)
	if err != nil {
		return err
	}
	unfit := unfitFamilies(ctx, s, used, mesh.ProxyInit.IPv6, mesh.CNIEnabled)
	switch {
	case unfit == nil:
		return nil
	case mesh.ProxyInit.IPv6:
		return unfit.FixedBy(s.Repair(names.StageControlPlane, ipv6Flag(false)))
	}
	return finding.All(unfit.FixedBy(EnableIPv6(ctx, s, mesh)...),
		finding.Notef("running pods stay open on IPv6; check then lists the workloads to restart"))
}

// EnableIPv6 returns the commands that turn proxyInit.ipv6 on. They also add the IPv6 ranges to clusterNetworks, which then needs them.
func EnableIPv6(ctx context.Context, s *snapshot.Snapshot, mesh *config.Mesh) (commands []remedy.Command) {
	// The plugin goes first, or the validator would hold back every new pod.
	if mesh.CNIEnabled {
		if plugin, _, err := s.CNISettings(ctx); err == nil && !plugin.ProxyInit.IPv6 {
			commands = append(commands, s.Repair(names.StageCNI, ipv6Flag(true)))
		}
	}
	flags := []remedy.Flag{ipv6Flag(true)}
	used, _ := Sample(ctx, s) // The check of the control plane reports a sample that failed.
	if gaps := FindGaps(ctx, s, used, mesh.ClusterNetworks, true); len(gaps.Failures) > 0 {
		flags = append(flags, gaps.Flag)
	}
	return append(commands, s.Repair(names.StageControlPlane, flags...))
}

// CheckCNI compares the installed plugin's proxyInit.ipv6 with the cluster's families.
func CheckCNI(ctx context.Context, s *snapshot.Snapshot, ipv6 bool) error {
	used, err := Sample(ctx, s)
	if err != nil {
		return err
	}
	if unfit := unfitFamilies(ctx, s, used, ipv6, true); unfit != nil {
		return unfit.FixedBy(s.Repair(names.StageCNI, ipv6Flag(!ipv6)))
	}
	return nil
}
