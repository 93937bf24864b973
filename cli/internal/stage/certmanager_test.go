package stage_test

import (
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
)

const (
	ownMeshIssuer    = "--set=certManager.identityIssuerRef.name=corp,certManager.identityIssuerRef.kind=ClusterIssuer"
	ownWebhookIssuer = "--set=certManager.webhookIssuerRef.name=hooks"
)

// certManagerObjects lists the Issuers, and the Certificates with what signs each.
func (r result) certManagerObjects() (list []string) {
	for _, object := range r.objects() {
		if object.GetAPIVersion() == "cert-manager.io/v1" {
			ref, _, _ := unstructured.NestedStringMap(object.Object, "spec", "issuerRef")
			list = append(list, strings.TrimSpace(fmt.Sprintln(object.GetName(), ref["kind"], ref["name"])))
		}
	}
	return list
}

func TestOwnCertManagerIssuers(t *testing.T) {
	t.Parallel()
	const mesh, webhook = "linkerd-identity-issuer ClusterIssuer corp", "linkerd-webhook-ca Issuer hooks"
	for flags, want := range map[string][]string{
		"generated " + ownMeshIssuer:                             {mesh},
		"controller " + ownMeshIssuer:                            {mesh},
		"cert-manager " + ownMeshIssuer:                          {"linkerd-self-signed", "linkerd-webhook-ca Issuer linkerd-self-signed", mesh},
		"cert-manager " + ownMeshIssuer + " " + ownWebhookIssuer: {webhook, mesh},
		"cert-manager " + ownWebhookIssuer: {"linkerd-self-signed", webhook, "linkerd-trust-anchor Issuer linkerd-self-signed",
			"linkerd-trust-anchor", "linkerd-identity-issuer Issuer linkerd-trust-anchor"},
	} {
		installed := linkerd(t, append([]string{"install", "--webhook-ca"}, strings.Fields(flags)...)...)
		if diff := cmp.Diff(want, installed.certManagerObjects()); diff != "" {
			t.Errorf("%s:\n%s", flags, diff)
		}
		if installed.mesh().Identity.Issuer != config.IssuerExternal || installed.objects().Find("Secret", names.IssuerSecret) != nil {
			t.Errorf("%s: the issuer is not left to cert-manager", flags)
		}
		if constrained := strings.Contains(installed.ok(), "nameConstraints"); constrained != slices.Contains(want, webhook) {
			t.Errorf("%s: name constraints: %t", flags, constrained)
		}
		same(t, installed, installed.upgrade("--reset-values"))
	}
	release := helm(t, "control-plane", "{webhookCA: cert-manager, "+
		"certManager: {identityIssuerRef: {name: corp, kind: ClusterIssuer}, webhookIssuerRef: {name: hooks}}}")
	if diff := cmp.Diff([]string{webhook, mesh}, release.certManagerObjects()); diff != "" {
		t.Errorf("Helm:\n%s", diff)
	}
	linkerd(t, append([]string{"install", ownMeshIssuer}, ownCA(t, func(*x509.Certificate) {})...)...).fails("exclude each other")
	linkerd(t, "install", "--webhook-ca=cert-manager", "--set=webhook.caLifetime=59m,webhook.servingLifetime=1m").fails("1h or more")
	helm(t, "control-plane", "{webhookCA: cert-manager, webhook: {caLifetime: 59m, servingLifetime: 1m}}").fails("1h or more")
}

func TestOwnRootsMustHoldCertManagersAnchor(t *testing.T) {
	t.Parallel()
	own, anchor := newRoot("own"), newRoot(names.AnchorSecret)
	both := pki.EncodeCerts(own.Cert, anchor.Cert)
	install := func(roots []byte, args ...string) result {
		return linkerd(t, append([]string{"install", "--webhook-ca=cert-manager", "--identity-trust-anchors-file", write(t, roots)}, args...)...)
	}
	install(own.CertPEM()).fails("the root that cert-manager makes", "certManager.identityIssuerRef")
	install(own.CertPEM(), ownMeshIssuer).ok()
	install(own.CertPEM(), "--identity-external-issuer").ok()
	install(both).ok()

	const chosen = "{webhookCA: cert-manager, identity: {trustAnchorsPEM: %q}}"
	helm(t, "control-plane", fmt.Sprintf(chosen, own.CertPEM())).fails("the root that cert-manager makes")
	helm(t, "control-plane", fmt.Sprintf(chosen, both)).ok()
}

func TestAMoveBetweenIssuersIsGuarded(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"cert-manager", "controller", "generated"} {
		running := linkerd(t, "install", "--webhook-ca", mode)
		running.upgrade(ownMeshIssuer).fails("ClusterIssuer corp", "--identity-trust-anchors-file")
		moved := running.upgrade(ownMeshIssuer, "--force")
		same(t, moved, moved.upgrade())
	}
	own := linkerd(t, "install", "--webhook-ca=cert-manager", ownMeshIssuer)
	own.upgrade("--unset", "certManager.identityIssuerRef").fails("cuts off every running proxy")
	own.upgrade("--set=certManager.identityIssuerRef.name=other", "--identity-trust-anchors-file", write(t, newRoot("r").CertPEM())).
		fails("without the cluster")
}

func TestTakingTheIssuerFromCertManagerNamesItsCertificate(t *testing.T) {
	t.Parallel()
	running, _ := linkerd(t, "install", "--webhook-ca=cert-manager").filled()
	taken := running.upgrade(append(ownCA(t, func(*x509.Certificate) {}), "--force")...)
	taken.says("delete certificate linkerd-identity-issuer --cascade=orphan").ok()
	running.upgrade("setup", "--webhook-ca=controller").fails("delete certificate -l linkerd.io/stage=control-plane --cascade=orphan")
}
