package controlplane

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/cli/internal/viz"
	"example.com/linkerd/internal/names"
)

// tapWorks has linkerd-tap open a tap that matches nothing on a few proxies, which proves its certificate, its grants and the network.
func tapWorks(ctx context.Context, s *snapshot.Snapshot) error {
	if has, err := s.HasComponent(names.Tap); err != nil {
		return err
	} else if !has {
		return finding.Skipf("the install has no --tap")
	}
	setup, err := s.Setup()
	if err != nil {
		return err
	}
	if !setup.Tap {
		return finding.Warnf("the control plane has --tap and its setup stage has not, so linkerd-tap refuses every tap").
			FixedBy(s.Repair(names.StageControlPlane, remedy.Flag{CLI: "--tap=false", Helm: "--set tap=false"}))
	}
	client, err := viz.NewClient(s.Client, s.Namespace)
	if err != nil {
		return err
	}
	logs := remedy.Kubectl("logs", "-n", s.Namespace, "deployment/"+names.Workload(names.Tap))
	health, err := client.TapHealth(ctx)
	switch {
	case apierrors.IsForbidden(err):
		return err
	case err != nil:
		return finding.Failf("linkerd-tap does not answer: %v", err).FixedBy(logs).Retried(finding.RetryBriefly)
	case health.Problem != "":
		return finding.Failf("linkerd-tap can tap nothing: %s", health.Problem).FixedBy(s.RepairBoth()...).Retried(finding.RetryBriefly)
	}
	return finding.Each(health.Unreachable, func(problem string) error {
		return finding.Warnf("%s", problem).FixedBy(remedy.Kubectl("get", "networkpolicies", "--all-namespaces")).Retried(finding.RetryBriefly)
	})
}
