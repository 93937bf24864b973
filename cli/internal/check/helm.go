package check

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
)

const annotationRelease = "meta.helm.sh/release-name"

// underHelm tells from one of a stage's objects who manages it, for when the stage's record is lost.
func (s *subject) underHelm(ctx context.Context, object *unstructured.Unstructured) bool {
	live, err := s.Get(ctx, object)
	return err == nil && live.GetAnnotations()[annotationRelease] != ""
}

// helmUpgrade returns the Helm form of a repair, for the release that owns record.
func (s *subject) helmUpgrade(stage names.Stage, record *unstructured.Unstructured, flags []string) string {
	var owner map[string]string
	// The record has been read already, so this makes no request.
	if live, err := s.Get(context.Background(), record); err == nil {
		owner = live.GetAnnotations()
	}
	words := []string{fmt.Sprintf("helm upgrade %s charts/%s -n %s --reuse-values",
		quote(cmp.Or(owner[annotationRelease], "RELEASE")), stage, quote(cmp.Or(owner["meta.helm.sh/release-namespace"], "NAMESPACE")))}
	for _, flag := range flags {
		words = append(words, s.helmFlag(flag))
	}
	return strings.Join(words, " ")
}

// helmFlag returns what does a CLI flag's work under Helm. Helm makes no keys, so the user brings those.
func (s *subject) helmFlag(flag string) string {
	switch name, list, _ := strings.Cut(flag, " "); name {
	case dataPlaneFlag:
		return "--set " + quote("scope=namespaces,dataPlaneNamespaces={"+list+"}")
	case excludeFlag:
		return "--set " + quote("excludeNamespaces={"+list+"}")
	}
	switch flag {
	case noExclusionsFlag:
		return "--set-json 'excludeNamespaces=[]'"
	case ownRootFlag:
		return "--set-file pki.trustAnchors=NEW_ROOT"
	case "--fail-closed":
		return "--set failClosed=true"
	case "--linkerd-cni-enabled":
		return "--set cniEnabled=true"
	case "--rotate-ca":
		return "--set-file pki.caBundle=NEW_AND_OLD_CAS,pki.handOff.crt=NEW_CA_CERT,pki.handOff.key=NEW_CA_KEY"
	case "--retire-ca":
		return "--set-file pki.caBundle=NEW_CA_CERT"
	case "--rotate-anchor":
		return "--set-file pki.trustAnchors=OLD_AND_NEW_ROOTS,pki.issuer.crt=PRESENT_ISSUER_CERT,pki.issuer.key=PRESENT_ISSUER_KEY"
	case ownAnchorsFlag:
		if mesh, err := s.mesh(); err == nil && mesh.Identity.Issuer == config.IssuerExternal {
			return "--set-file identity.trustAnchorsPEM=OLD_AND_NEW_ROOTS"
		}
		return "--set-file pki.trustAnchors=OLD_AND_NEW_ROOTS"
	case "--switch-anchor", ownIssuerFlags:
		return "--set-file pki.issuer.crt=NEW_ISSUER_CERT,pki.issuer.key=NEW_ISSUER_KEY"
	case "--retire-anchor":
		return "--set-file pki.trustAnchors=NEW_ROOT"
	}
	return flag
}

// switchCA returns the command that moves the control plane to the setup stage's newest CA. Only the CLI reads the hand-off.
func (s *subject) switchCA() string {
	if plane, err := s.plane(); err == nil && plane.Helm {
		return s.repair(names.StageControlPlane, "--set-file pki.webhookCA.crt=NEW_CA_CERT,pki.webhookCA.key=NEW_CA_KEY")
	}
	return s.repair(names.StageControlPlane)
}
