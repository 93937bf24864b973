// Package setup checks what the cluster admin installed.
package setup

import (
	"context"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/rule"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/check/stages"
	"example.com/linkerd/cli/internal/check/trust"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/version"
)

// Checks returns the category's checks, each after those that it needs.
func Checks() []rule.Check {
	return []rule.Check{
		rule.New("setup-record", "the setup stage is installed", setupRecord, "migration-step"),
		rule.AfterMove("setup-orphans", "no webhook has outlived its namespace", setupOrphans, "api-reachable"),
		rule.AfterMove("setup-version", "the setup stage is at the CLI's version", setupVersion, "setup-record"),
		rule.AfterMove("setup-objects", "every setup object exists", stages.Check(names.StageSetup, stages.ObjectsExist), "setup-record"),
		rule.AfterMove("setup-drift", "the setup objects are as they were rendered", stages.Check(names.StageSetup, stages.ObjectsUnchanged),
			"setup-record"),
		rule.AfterMove("setup-copy", "the copy of the record matches the admin's", setupCopy, "setup-record"),
		rule.AfterMove(snapshot.CRDs, installedNouns()+" are served", setupCRDs, "api-reachable"),
		rule.AfterMove("setup-surplus", "no binding or other setup object is surplus", stages.Check(names.StageSetup, stages.NoSurplus),
			"setup-record"),
		rule.AfterMove("setup-grants", "the admin's own RBAC grants what the control plane needs", setupGrants, "setup-record"),
		rule.AfterMove("setup-selectors", "the webhooks match their namespaces", setupSelectors, "setup-record"),
		rule.AfterMove("setup-ca-bundle", "the CA bundle is a valid CA", trust.CheckCABundle, "setup-record"),
		rule.AfterMove("setup-hand-off", "the handed-off key belongs to that CA", trust.CheckHandOff, "setup-record"),
	}
}

func setupVersion(_ context.Context, s *snapshot.Snapshot) error {
	setup, err := s.Setup()
	if err != nil {
		return err
	}
	return stages.AgainstCLI(s, names.StageSetup, setup.Version)
}

// installedNouns names the custom resources that the setup stage brings.
func installedNouns() string {
	var nouns []string
	for _, kind := range kinds.Installed() {
		nouns = finding.AppendNew(nouns, kind.Group.Noun)
	}
	return strings.Join(nouns, " and ")
}

func setupCRDs(ctx context.Context, s *snapshot.Snapshot) error {
	return finding.Each(kinds.All(), func(kind kinds.Kind) error { return kindServed(ctx, s, kind) })
}

func kindServed(ctx context.Context, s *snapshot.Snapshot, kind kinds.Kind) error {
	if served, err := s.Serves(ctx, kind); err != nil || served {
		return err
	}
	if !kind.Group.Installed {
		return finding.Notef("only %s need that API's CRDs, which the cluster lacks; to use them, a cluster admin applies "+
			"standard-install.yaml from a Gateway API release with kubectl apply --server-side", kind.Group.Noun)
	}
	problem := finding.Failf("the cluster does not serve %s at %s", kind.ID, strings.Join(kind.Versions, " or "))
	live, err := s.CRD(ctx, kind)
	if !apierrors.IsNotFound(err) {
		problem.Retry = finding.RetryBriefly
	}
	if err == nil && snapshot.OtherOwner(live) != "" {
		// No stage replaces another's CRD.
		problem.Text += "; its CRD " + snapshot.OtherOwner(live) + ", so have its owner upgrade it"
		return problem.FixedBy(remedy.On("get", "crd", "", live.GetName()).With("--show-labels"))
	}
	setup, err := s.Setup()
	if kind.ID != kinds.ServiceProfile && (apierrors.IsForbidden(err) || err == nil && setup.Version != version.String()) {
		// With no CRD there are no objects, so nothing is lost.
		return finding.Notef("the cluster does not serve %s, which come with this release's setup stage", kind.Group.Noun)
	}
	if err != nil {
		return problem.FixedBy(remedy.Install(names.StageSetup, s.Namespace))
	}
	problem = problem.FixedBy(s.Repair(names.StageSetup))
	if _, err := s.ControlPlane(); err == nil && kind.ID == kinds.ServiceProfile {
		// The control plane's own profiles went with the CRD.
		problem = problem.FixedBy(remedy.On("wait --for condition=established", "crd", "", string(kind.ID)),
			s.Repair(names.StageControlPlane))
	}
	return problem
}
