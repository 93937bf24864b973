package platform

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/cli/internal/render"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/cli/internal/values"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
)

// The ids of the two checks.
const (
	SettingsID = "pre-platform"
	CiliumID   = "pre-cilium"
)

// planned are the settings that the two stages have, or are about to get.
type planned struct {
	*snapshot.Plan

	setup *config.Setup
	plane *values.ControlPlane
	// hasPlane says that the plan's objects include the control-plane stage.
	hasPlane bool
}

// readPlanned takes each stage from the plan, or else from the cluster, or else from the defaults.
func readPlanned(ctx context.Context, s *snapshot.Snapshot) (*planned, error) {
	plan, err := s.Plan()
	if err != nil {
		return nil, err
	}
	installed, installedErr := s.ControlPlane()
	if installedErr == nil && plan.Chosen {
		return nil, finding.Skipf("the control plane is already there")
	}
	p := &planned{Plan: plan, setup: &config.Setup{Namespace: s.Namespace, CAMode: config.CAGenerated, Scope: config.ScopeCluster}}
	if records := plan.Records(); len(records) > 0 {
		p.setup = records[0]
	} else if setup, err := s.Setup(); err == nil {
		p.setup = setup
	}
	record, err := stored.ControlPlane(ctx, stored.Manifests(plan.Objects), s.Namespace)
	if p.hasPlane = err == nil; !p.hasPlane {
		record = installed
	}
	choices := values.Tree{}
	if p.hasPlane || installedErr == nil {
		if choices, err = render.StoredChoices(values.SchemaOf[values.ControlPlane](), record.Stored); err != nil {
			return nil, finding.Skipf("%v", err)
		}
	}
	p.plane, err = render.Resolve[values.ControlPlane](render.ControlPlane(p.setup, choices))
	return p, err
}

// Settings checks that the install has the flags that its platform needs, and prints the commands with those flags.
func Settings(ctx context.Context, s *snapshot.Snapshot) error {
	p, err := readPlanned(ctx, s)
	if err != nil {
		return err
	}
	f, err := readFacts(ctx, s)
	if err != nil {
		return err
	}
	needs := f.needs(p.setup, p.plane)
	if p.Chosen && !p.hasPlane {
		// The command is for another stage, and cannot take the control plane's flags.
		needs = slices.DeleteFunc(needs, func(n need) bool { return n.stage != p.Stage })
	}
	problems := []error{f.summary(), autopilot(s, f, p)}
	commands := installCommands(s, needs)
	for _, n := range needs {
		problem := finding.Warnf
		if n.certain && p.Chosen {
			problem = finding.Failf
		}
		problems = append(problems, problem("%s; give the %s stage %s", n.reason, n.stage, remedy.Set(n.set).CLI).FixedBy(commands...))
	}
	if f.isEKS() && p.setup.Scope != config.ScopeCluster {
		problems = append(problems, finding.Notef("a scoped install verifies tokens with the keys that the API server publishes, "+
			"which has not been tried on EKS; see docs/platforms.md"))
	}
	return finding.All(problems...)
}

// installCommands returns a command for each stage that is missing or has a need.
func installCommands(s *snapshot.Snapshot, needs []need) (commands []remedy.Command) {
	_, setupErr := s.Setup()
	_, planeErr := s.ControlPlane()
	for _, stage := range []struct {
		name      names.Stage
		installed bool
	}{{names.StageSetup, setupErr == nil}, {names.StageControlPlane, planeErr == nil}} {
		var flags []remedy.Flag
		for _, n := range needs {
			if n.stage == stage.name {
				flags = append(flags, remedy.Set(n.set))
			}
		}
		// The control plane follows a change to the setup stage only once it is rendered again.
		if !stage.installed {
			commands = append(commands, remedy.Install(stage.name, s.Namespace, flags...))
		} else if len(flags) > 0 || len(commands) > 0 {
			commands = append(commands, s.Repair(stage.name, flags...))
		}
	}
	return commands
}

// autopilot reports the two ways to redirect traffic that Autopilot refuses. The cluster can be changed to allow one of them.
func autopilot(s *snapshot.Snapshot, f *facts, p *planned) error {
	allow := remedy.Program("gcloud", "container", "clusters", "update", "CLUSTER", "--workload-policies=allow-net-admin")
	switch {
	case !f.isAutopilot():
	case p.plane.CNIEnabled || p.Stage == names.StageCNI:
		return finding.Failf("Autopilot lets no DaemonSet write to a node, so the CNI stage cannot run; install without it").
			FixedBy(allow, remedy.Install(names.StageSetup, s.Namespace, remedy.Flag{CLI: "--linkerd-cni-enabled=false"}))
	case f.refusesNetAdmin:
		return finding.Failf("Autopilot refuses the capability NET_ADMIN, which the init container of every meshed pod needs").FixedBy(allow)
	}
	return nil
}

// Cilium checks the two settings of Cilium's that take traffic, or the CNI stage, away from the mesh.
func Cilium(ctx context.Context, s *snapshot.Snapshot) error {
	p, err := readPlanned(ctx, s)
	if err != nil {
		return err
	}
	f, err := readFacts(ctx, s)
	if err != nil {
		return finding.Skipf("%s could not read the cluster", SettingsID)
	}
	return f.ciliumFits(p.plane.CNIEnabled || p.Stage == names.StageCNI)
}

// RunningCilium is Cilium for a mesh that is installed, since Cilium may come or change later.
func RunningCilium(ctx context.Context, s *snapshot.Snapshot) error {
	mesh, err := s.Mesh()
	f := &facts{}
	if err == nil {
		err = f.readNetworkAgents(ctx, s)
	}
	if apierrors.IsForbidden(err) {
		return finding.Skipf("only a cluster admin can look for Cilium")
	} else if err != nil {
		return finding.SkipIfMissing(err)
	}
	return f.ciliumFits(mesh.CNIEnabled)
}

func (f *facts) ciliumFits(cniStage bool) error {
	if f.cilium == nil {
		return finding.Skipf("no Cilium was found")
	}
	set := func(key, value string) []remedy.Command {
		return []remedy.Command{
			remedy.On("patch", "ConfigMap", f.cilium.Namespace, f.cilium.Name).With("-p", `{"data":{"`+key+`":"`+value+`"}}`),
			remedy.On("rollout restart", "DaemonSet", f.cilium.Namespace, "cilium"),
		}
	}
	data := f.cilium.Data
	var problems []error
	balancesSockets := data["kube-proxy-replacement"] == "true" || data["kube-proxy-replacement"] == "strict" || data["bpf-lb-sock"] == "true"
	if balancesSockets && data["bpf-lb-sock-hostns-only"] != "true" {
		problems = append(problems, finding.Warnf("Cilium replaces a Service's address before a proxy sees it, so the Service's balancing, "+
			"routes and opaque ports would not apply; set its Helm value socketLB.hostNamespaceOnly=true").
			FixedBy(set("bpf-lb-sock-hostns-only", "true")...))
	}
	if cniStage && data["cni-exclusive"] == "true" {
		problems = append(problems, finding.Warnf("Cilium removes other plugins from each node's CNI configuration, that of the CNI stage too; "+
			"set its Helm value cni.exclusive=false").FixedBy(set("cni-exclusive", "false")...))
	}
	return finding.All(problems...)
}
