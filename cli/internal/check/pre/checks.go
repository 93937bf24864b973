// Package pre checks that a stage can be installed.
package pre

import (
	"context"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/networks"
	"example.com/linkerd/cli/internal/check/platform"
	"example.com/linkerd/cli/internal/check/rule"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/names"
)

// Checks returns the category's checks, each after those that it needs.
func Checks() []rule.Check {
	return []rule.Check{
		rule.AfterMove("pre-permissions", "you may apply the next stage's objects", prePermissions, "api-reachable"),
		rule.AfterMove("pre-overlap", "no other Linkerd covers the same namespaces", preOverlap, "api-reachable"),
		rule.AfterMove("pre-networks", "the flags fit the cluster's IP families and ranges", networks.CheckPlan, "api-reachable"),
		rule.AfterMove("pre-crds", "no incompatible CRD is in the way", preCRDs, "api-reachable"),
		rule.AfterMove(platform.SettingsID, "the install has the settings that this platform needs", platform.Settings, "api-reachable"),
		rule.AfterMove(platform.CiliumID, "Cilium leaves the pods' traffic to the proxies", platform.Cilium, "api-reachable"),
		rule.AfterMove("pre-fail-closed", "an injector runs before the webhook fails closed", preFailClosed, "api-reachable"),
	}
}

func preCRDs(ctx context.Context, s *snapshot.Snapshot) error {
	return finding.Each(kinds.Installed(), func(kind kinds.Kind) error {
		live, err := s.CRD(ctx, kind)
		if apierrors.IsNotFound(err) {
			return nil
		}
		if err != nil || snapshot.OtherOwner(live) == "" {
			return err
		}
		if served, err := s.Serves(ctx, kind); err != nil || served {
			return finding.All(err, finding.Notef("%s %s, and is left as it is", objects.Describe(live), snapshot.OtherOwner(live)))
		}
		return finding.Failf("%s %s, and does not serve %s; have its owner upgrade it", objects.Describe(live), snapshot.OtherOwner(live),
			strings.Join(kind.Versions, " or ")).
			FixedBy(remedy.On("get", "crd", "", live.GetName()).With("--show-labels"))
	})
}

func preFailClosed(ctx context.Context, s *snapshot.Snapshot) error {
	plan, err := s.Plan()
	if err != nil {
		return err
	}
	closed := slices.DeleteFunc(plan.Records(), func(record *config.Setup) bool { return !record.FailClosed })
	if len(closed) == 0 {
		return finding.Skipf("no webhook is about to fail closed")
	}
	return finding.Each(closed, func(record *config.Setup) error {
		name := names.Workload(names.Injector)
		if slices.ContainsFunc(plan.Objects, snapshot.IsObject("Deployment", record.Namespace, name)) {
			return nil // the same apply starts it
		}
		// A repair must go through even while the injector is down.
		if current, err := s.RecordOf(ctx, record.Namespace); stored.Unread(err) != nil || err == nil && current.FailClosed {
			return err
		}
		injector, err := s.Client.AppsV1().Deployments(record.Namespace).Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) || err == nil && injector.Status.ReadyReplicas == 0 {
			return finding.Failf("no injector is running in namespace %s, so --fail-closed would refuse every new pod in its scope; "+
				"leave the flag out until the control plane is up, then run", record.Namespace).
				FixedBy(remedy.Upgrade(names.StageSetup, record.Namespace, remedy.Flag{CLI: "--fail-closed"}))
		}
		return err
	})
}
