package check

import (
	"slices"

	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/remedy"
)

// authorityChecks are the control plane's checks that hold a certificate to --min-cert-lifetime.
func authorityChecks() []string { return []string{"webhook-ca", "identity-anchors", "identity-issuer"} }

// requireEvidence returns the failure of a check that could not be verified, if without it the run would pass having proved nothing
// of what the user asked. It returns nil for the rest, since few users may read every part of a mesh.
func requireEvidence(s *snapshot.Snapshot, id, reason string) *finding.Finding {
	rights := remedy.Kubectl("auth", "can-i", "--list", "-n")
	switch {
	case meshIsUnseen(s, id):
		problem := finding.Failf("nothing that you may read shows a mesh in namespace %s; check -l, "+
			"or ask someone who may read that namespace\n%s",
			s.Namespace, reason)
		if s.DataPlaneNamespace == "" && s.Includes(DataPlane) {
			return problem.FixedBy(remedy.Linkerd("check", "data-plane", "-l", s.Namespace, "-n", "YOUR_NAMESPACE"))
		}
		return problem.FixedBy(rights.With(s.Namespace))
	case s.MinCertLifetime > 0 && holdsAuthority(s, id):
		return finding.Failf("--min-cert-lifetime needs a user who may read this certificate\n%s", reason).FixedBy(rights.With(s.Namespace))
	case s.ExpectedVersion != "" && (id == "setup-version" || id == "control-plane-version"):
		return finding.Failf("--expected-version needs a user who may read the install's records\n%s", reason).
			FixedBy(rights.With(s.Namespace))
	case id == "cni-pods" && slices.Contains(s.Categories, CNI):
		return finding.Failf("you may not read the CNI stage; ask a cluster admin to check it\n%s", reason).
			FixedBy(rights.With(s.CNINamespace))
	case id != "data-plane-scope" || len(s.DataPlane().Meshed)+len(s.DataPlane().Plain) > 0:
		return nil
	case s.DataPlaneNamespace != "":
		return finding.Failf("no pod in namespace %s could be checked\n%s", s.DataPlaneNamespace, reason).
			FixedBy(rights.With(s.DataPlaneNamespace))
	case slices.Equal(s.Categories, []Category{DataPlane}):
		return finding.Failf("no pod could be checked; name a namespace that you may read\n%s", reason).
			FixedBy(remedy.Linkerd("check", "data-plane", "-l", s.Namespace, "-n", "YOUR_NAMESPACE"))
	}
	return nil
}

// meshIsUnseen reports that the record which a check reads is hidden, and that no proxy of the mesh stands in for it.
func meshIsUnseen(s *snapshot.Snapshot, id string) bool {
	var err error
	switch id {
	case "setup-record":
		_, err = s.Setup()
	case "control-plane-record":
		_, err = s.ControlPlane()
	}
	return err != nil && (!s.Includes(DataPlane) || len(s.DataPlane().Meshed) == 0)
}

// holdsAuthority reports a check that is the run's only look at a CA. The bundle's CA is also in a Secret of the control plane.
func holdsAuthority(s *snapshot.Snapshot, id string) bool {
	return slices.Contains(authorityChecks(), id) || id == "setup-ca-bundle" && !s.Includes(ControlPlane)
}
