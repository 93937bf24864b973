package takeover

import (
	"strings"
	"testing"

	"example.com/linkerd/test/checktest"
)

// MoveBackAndForth takes over, goes back, and takes over for good.
func (s *Shop) MoveBackAndForth(t *testing.T) {
	t.Helper()
	trust := s.trust(t)
	phase := func(name string, run func(*testing.T)) {
		if !t.Run(name, run) {
			s.close(t)
			t.FailNow()
		}
	}
	phase("take over", func(t *testing.T) {
		report := s.Admin.Linkerd(t, "migrate")
		t.Log(report.Stderr)
		report.OK()
		s.takeOver(t)
		s.prove(t, true)
		if log := s.Admin.Kubectl(t, "-n", plane, "logs", "--tail=-1", "-l", "linkerd.io/control-plane-component=identity-bridge").OK(); !strings.Contains(
			log, "identity=web.shop.") {
			t.Errorf("the certificate of web is not from this control plane:\n%s", log)
		}
	})
	phase("go back", func(t *testing.T) {
		s.Admin.Shell(t, "linkerd migrate --back | sh").OK()
		s.prove(t, true)
	})
	phase("take over for good", func(t *testing.T) {
		s.takeOver(t)
		s.expectInjectorWatched(t)
		// The first phase has shown that certificates renew.
		s.Admin.Shell(t, "linkerd migrate finish --accept soak | sh").OK()
		for _, release := range s.helmReleases {
			s.Admin.Helm(t, "uninstall", "-n", plane, release).Fails("not found")
		}
		s.prove(t, false)
		s.expectHealthy(t).Expect(t, "migration-leftovers", "warning", "linkerd-policy can go once")
	})
	s.close(t)
	if s.trust(t) != trust {
		t.Error("the move changed the trust anchors or the issuer")
	}
	t.Run("remove the leftovers", func(t *testing.T) {
		s.Admin.Kubectl(t, "-n", shop, "delete", "httproutes.policy.linkerd.io,servers.policy.linkerd.io,authorizationpolicies,pods", "--all").OK()
		checktest.Follow(t, s.Admin, checktest.Await(t, s.Admin, "migration-leftovers", "warning", "linkerd-policy can go now").Find("migration-leftovers"))
		s.Admin.LinkerdApply(t, "upgrade")
		checktest.Green(t, s.Admin)
	})
}

func (s *Shop) takeOver(t *testing.T) {
	t.Helper()
	// The test cluster's DNS answers last five seconds.
	s.Admin.Shell(t, "linkerd migrate start --dns-wait 15s | sh").OK()
	s.expectHealthy(t).Expect(t, "migration-step", "warning", "linkerd migrate switch | sh")
	s.Admin.Shell(t, "linkerd migrate switch | sh").OK()
	s.expectHealthy(t).Expect(t, "migration-step", "warning", "linkerd migrate finish | sh")
}

// expectInjectorWatched hides new pods from upstream's injector for a moment, which check must notice.
func (s *Shop) expectInjectorWatched(t *testing.T) {
	t.Helper()
	const label = "config.linkerd.io/admission-webhooks"
	s.Admin.Kubectl(t, "label", "namespace", shop, label+"=disabled").OK()
	checktest.Await(t, s.Admin, "migration-bridge", "error", "gave no proxy")
	s.Admin.Kubectl(t, "label", "namespace", shop, label+"-").OK()
}

func (s *Shop) expectHealthy(t *testing.T) checktest.Report {
	t.Helper()
	report := checktest.Run(t, s.Admin, "--wait", "2m")
	t.Logf("check:\n%s", report)
	if !report.Success {
		t.Error("check failed")
	}
	return report
}

// trust returns the anchors, and the issuer's certificate under whichever key it has.
func (s *Shop) trust(t *testing.T) string {
	t.Helper()
	anchors := s.Admin.Kubectl(t, "-n", plane, "get", "cm/linkerd-identity-trust-roots", "-o", `jsonpath={.data.ca-bundle\.crt}`).OK()
	issuer := s.Admin.Shell(t, `kubectl -n linkerd get secret linkerd-identity-issuer -o 'jsonpath={.data.crt\.pem}{.data.tls\.crt}' | base64 -d`).OK()
	return strings.TrimSpace(anchors) + strings.TrimSpace(issuer)
}
