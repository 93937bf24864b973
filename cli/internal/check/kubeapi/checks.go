// Package kubeapi checks that the API server answers and is usable.
package kubeapi

import (
	"context"
	"time"

	utilversion "k8s.io/apimachinery/pkg/util/version"

	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/rule"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/internal/pki"
)

// Checks returns the category's checks, each after those that it needs.
func Checks() []rule.Check {
	return []rule.Check{
		rule.New("api-reachable", "the API server answers", apiReachable),
		rule.New("api-version", "Kubernetes is "+oldestKubernetes+" or later", apiVersion, "api-reachable"),
		rule.New("clock-skew", "this machine's clock agrees with the API server's", clockSkew, "api-reachable"),
	}
}

const (
	oldestKubernetes = "1.30"
	// tolerableSkew is far above the error of the measurement.
	tolerableSkew = time.Minute
)

func apiReachable(_ context.Context, s *snapshot.Snapshot) error {
	if s.ClientErr != nil {
		return finding.Failf("%v", s.ClientErr).FixedBy(remedy.Kubectl("config", "get-contexts"))
	}
	if _, err := s.ServerVersion(); err != nil {
		return finding.Failf("%v", err).FixedBy(remedy.Kubectl("cluster-info"))
	}
	return nil
}

func apiVersion(_ context.Context, s *snapshot.Snapshot) error {
	info, err := s.ServerVersion()
	if err != nil {
		return err
	}
	running, err := utilversion.ParseGeneric(info.GitVersion)
	if err != nil {
		return finding.Unverifiedf("the API server calls its version %q", info.GitVersion)
	}
	if running.LessThan(utilversion.MustParseGeneric(oldestKubernetes)) {
		return finding.Failf("the cluster runs %s; upgrade it to %s or later", info.GitVersion, oldestKubernetes).
			FixedBy(remedy.Kubectl("version"))
	}
	return nil
}

func clockSkew(_ context.Context, s *snapshot.Snapshot) error {
	skew, err := s.Skew()
	if err != nil || skew.Abs() <= tolerableSkew {
		return err
	}
	direction := "ahead of"
	if skew < 0 {
		direction = "behind"
	}
	problem := finding.Warnf
	// Only an install makes certificates by this machine's clock.
	if s.Installing() && skew.Abs() > pki.Backdate {
		problem = finding.Failf
	}
	return problem("this machine's clock is %s %s the API server's, so certificates made here would have wrong dates",
		skew.Abs().Round(time.Second), direction).FixedBy(remedy.Sudo("timedatectl", "set-ntp", "true"))
}
