package values

import (
	"cmp"
	"time"

	"example.com/linkerd/internal/config"
)

// CertManagerGroup is the API group of cert-manager's own kinds.
const CertManagerGroup = "cert-manager.io"

// CertManager names the user's own cert-manager issuers.
type CertManager struct {
	IdentityIssuerRef IssuerRef `json:"identityIssuerRef"`
	WebhookIssuerRef  IssuerRef `json:"webhookIssuerRef"`
}

// An IssuerRef is the issuerRef of a Certificate. With no name, it is not set.
type IssuerRef struct {
	Name  string `json:"name" format:"domain,optional"`
	Kind  string `json:"kind" format:"label,optional"`
	Group string `json:"group" format:"domain,optional"`
}

// WithDefaults returns the reference as cert-manager reads it.
func (r IssuerRef) WithDefaults() IssuerRef {
	return IssuerRef{Name: r.Name, Kind: cmp.Or(r.Kind, "Issuer"), Group: cmp.Or(r.Group, CertManagerGroup)}
}

func (r IssuerRef) String() string { return r.WithDefaults().Kind + " " + r.Name }

func (r IssuerRef) validate(path string, refuseIf func(bad bool, format string, args ...any)) {
	r = r.WithDefaults()
	refuseIf(r.Name == "" && r != IssuerRef{}.WithDefaults(), "%s: has a kind or a group, and needs a name", path)
	refuseIf(r.Group == CertManagerGroup && r.Kind != "Issuer" && r.Kind != "ClusterIssuer",
		"%s.kind: use Issuer or ClusterIssuer, or give the group of that kind", path)
}

func (c *ControlPlane) validateCertManager(refuseIf func(bad bool, format string, args ...any)) {
	mesh, webhook := c.CertManager.IdentityIssuerRef, c.CertManager.WebhookIssuerRef
	mesh.validate("certManager.identityIssuerRef", refuseIf)
	webhook.validate("certManager.webhookIssuerRef", refuseIf)
	makesWebhookCA := c.WebhookCA == config.CACertManager && !c.SelfService
	refuseIf(webhook.Name != "" && !makesWebhookCA, "certManager.webhookIssuerRef: needs a webhook in the CA mode cert-manager; "+
		"give --webhook-ca cert-manager to the setup stage, or drop it (--unset certManager.webhookIssuerRef, if it is stored)")
	refuseIf(mesh.Name != "" && c.Identity.ExternalIssuer,
		"certManager.identityIssuerRef and identity.externalIssuer exclude each other; drop one")
	refuseIf(makesWebhookCA && c.Webhook.CALifetime.Duration < time.Hour, "webhook.caLifetime: cert-manager needs 1h or more")
}
