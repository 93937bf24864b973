package check

import (
	"slices"
)

// authorityChecks are the control plane's checks that hold a certificate to --min-cert-lifetime.
func authorityChecks() []string { return []string{"webhook-ca", "identity-anchors", "identity-issuer"} }

// JudgesCertificates reports whether the chosen checks act on MinCertLifetime.
func (o Options) JudgesCertificates() bool {
	return o.includes(Setup) || o.includes(ControlPlane) || o.includes(DataPlane)
}

// unproven returns the failure of a check that could not be verified, if without it the run would pass having proved nothing
// of what the user asked. It returns nil for the rest, since few users may read every part of a mesh.
func (s *subject) unproven(id, reason string) *finding {
	rights := "kubectl auth can-i --list -n "
	switch {
	case s.meshIsUnseen(id):
		problem := failf("nothing that you may read shows a mesh in namespace %s; check -l, or ask someone who may read that namespace\n%s",
			s.Namespace, reason)
		if s.DataPlaneNamespace == "" && s.includes(DataPlane) {
			return problem.fixedBy(linkerd("check data-plane", s.Namespace, "-n YOUR_NAMESPACE"))
		}
		return problem.fixedBy(rights + s.Namespace)
	case s.MinCertLifetime > 0 && s.holdsAuthority(id):
		return failf("--min-cert-lifetime needs a user who may read this certificate\n%s", reason).fixedBy(rights + s.Namespace)
	case s.ExpectedVersion != "" && (id == "setup-version" || id == "control-plane-version"):
		return failf("--expected-version needs a user who may read the install's records\n%s", reason).fixedBy(rights + s.Namespace)
	case id == "cni-pods" && slices.Contains(s.Categories, CNI):
		return failf("you may not read the CNI stage; ask a cluster admin to check it\n%s", reason).fixedBy(rights + s.CNINamespace)
	case id != "data-plane-scope" || len(s.dataPlane().meshed)+len(s.dataPlane().plain) > 0:
		return nil
	case s.DataPlaneNamespace != "":
		return failf("no pod in namespace %s could be checked\n%s", s.DataPlaneNamespace, reason).fixedBy(rights + s.DataPlaneNamespace)
	case slices.Equal(s.Categories, []Category{DataPlane}):
		return failf("no pod could be checked; name a namespace that you may read\n%s", reason).
			fixedBy(linkerd("check data-plane", s.Namespace, "-n YOUR_NAMESPACE"))
	}
	return nil
}

// meshIsUnseen reports that the record which a check reads is hidden, and that no proxy of the mesh stands in for it.
func (s *subject) meshIsUnseen(id string) bool {
	var err error
	switch id {
	case "setup-record":
		_, err = s.setup()
	case "control-plane-record":
		_, err = s.plane()
	}
	return err != nil && (!s.includes(DataPlane) || len(s.dataPlane().meshed) == 0)
}

// holdsAuthority reports a check that is the run's only look at a CA. The bundle's CA is also in a Secret of the control plane.
func (s *subject) holdsAuthority(id string) bool {
	return slices.Contains(authorityChecks(), id) || id == "setup-ca-bundle" && !s.includes(ControlPlane)
}
