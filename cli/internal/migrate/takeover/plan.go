package takeover

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	checktrust "example.com/linkerd/cli/internal/check/trust"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/render"
	"example.com/linkerd/cli/internal/stage"
	"example.com/linkerd/cli/internal/stage/controlplane"
	"example.com/linkerd/cli/internal/stage/setup"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/cli/internal/values"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
)

// A plan is the ordinary install that the move ends with.
type plan struct {
	trust

	// objects are those of the setup stage and the control-plane stage.
	objects objects.List
	setup   *config.Setup
	mesh    *config.Mesh
}

// plan renders both stages. A stage starts from upstream's values the first time, and afterwards from its own record, as in an upgrade.
func (in *Install) plan(ctx context.Context) (*plan, error) {
	p := &plan{}
	var err error
	if p.trust, err = in.readTrust(ctx); err != nil {
		return nil, err
	}
	admin, owner, err := in.choices(ctx, p.trust)
	if err != nil {
		return nil, err
	}
	request := stage.Request{Namespace: in.Namespace, State: in.Client, Client: in.Client, Now: in.Now, Choices: admin}
	first, record, err := setup.Render(ctx, setup.Request{Request: request})
	if err != nil {
		return nil, err
	}
	if record.Scope != config.ScopeCluster || record.CAMode != config.CAGenerated || record.NoRBAC || record.Viz || record.Tap || record.WebhookHostNetwork {
		return nil, errors.New("a move ends with a cluster-wide install that has the CLI's webhook CA and its own RBAC; " +
			"change scope, webhookCA, createRBAC, webhookHostNetwork, viz and tap afterwards, with 'linkerd upgrade'")
	}
	request.Choices = owner
	second, err := controlplane.Render(ctx, controlplane.Request{Request: request, Setup: stored.Manifests(first.Objects), WithSetup: true})
	if err != nil {
		return nil, err
	}
	p.objects, p.setup = slices.Concat(first.Objects, second.Objects), record
	if p.mesh, err = stored.Mesh(ctx, stored.Manifests(p.objects), in.Namespace); err != nil {
		return nil, err
	}
	return p, p.keepsTrust(ctx, in)
}

func (in *Install) choices(ctx context.Context, t trust) (admin, owner values.Tree, err error) {
	admin, owner = values.Tree{}, values.Tree{}
	_, adminErr := stored.Record(ctx, in.Client, in.Namespace)
	record, ownerErr := stored.ControlPlane(ctx, in.Client, in.Namespace)
	if stored.Unknown(adminErr) || stored.Unknown(ownerErr) {
		return nil, nil, errors.Join(adminErr, ownerErr)
	}
	if in.converted != nil {
		parts, err := in.converted.Stages()
		if err != nil {
			return nil, nil, err
		}
		if adminErr != nil {
			// The Namespace is the user's or has upstream's labels, and ours would keep upstream's pods from starting.
			admin = values.Merge(parts[0], values.Tree{"createNamespace": false})
		}
		if ownerErr != nil {
			owner = parts[1]
		}
	} else if err := errors.Join(adminErr, ownerErr); err != nil {
		return nil, nil, fmt.Errorf("the choices that 'migrate start' stored are lost; restore them from a backup: %w", err)
	}
	admin, owner = values.Merge(admin, in.Setup), values.Merge(owner, in.ControlPlane)

	effective, err := overStored(record, owner)
	if err != nil {
		return nil, nil, err
	}
	isSet := func(path string) bool { value, _ := values.Get(effective, path); return value == true }
	// The proxies trust what is in the ConfigMap, whatever upstream's values say.
	values.Unset(owner, "identity.trustAnchorsPEM")
	switch external := isSet("identity.externalIssuer"); {
	case external && !isSet("identity.externalCA"):
		values.Set(owner, "identity.trustAnchorsPEM", t.rootsPEM)
	case !external && (!pki.Contains(t.roots, t.issuer.Cert) || isSet("identity.externalCA")):
		// An issuer that is its own anchor is one that upstream's CLI made, and that --rotate-anchor may replace.
		values.Set(owner, "identity.issuerSource", values.IssuerOwn)
	}
	return admin, owner, nil
}

// overStored lays choices over those of the control plane's record, which is nil until a step has stored it.
func overStored(record *config.ControlPlane, choices values.Tree) (values.Tree, error) {
	if record == nil {
		return choices, nil
	}
	kept, err := values.ToTree(record.Choices)
	return values.Merge(kept, choices), err
}

// keepsTrust is the last defence against values under which the install would not be the same mesh.
func (p *plan) keepsTrust(ctx context.Context, in *Install) error {
	if p.objects.Find("ConfigMap", names.TrustRootsConfigMap) != nil {
		configMap, err := stored.ConfigMap(ctx, stored.Manifests(p.objects), in.Namespace, names.TrustRootsConfigMap)
		if err != nil {
			return err
		}
		roots, _ := pki.ParseCerts([]byte(configMap.Data[names.TrustRootsKey])) // An empty list fails the comparison.
		if !checktrust.ContainsAll(roots, p.roots) || !checktrust.ContainsAll(p.roots, roots) {
			return errors.New("these values would change the trust anchors; leave out those of identity and certManager until the move is finished")
		}
	}
	if domain := in.setting("identityTrustDomain"); domain != "" && domain != p.mesh.IdentityTrustDomain {
		return fmt.Errorf("the running proxies have the trust domain %q, so identityTrustDomain cannot change", domain)
	}
	if _, err := p.issuer.MeshPath(names.IdentityService(in.Namespace, p.mesh.IdentityTrustDomain), p.roots, in.Now); err != nil {
		return fmt.Errorf("the issuer in Secret %s/%s cannot sign for this mesh: %w; replace it with upstream's tools first", in.Namespace, names.IssuerSecret, err)
	}
	return nil
}

// shared returns the CRDs and their roles that the move brings. It takes over a CRD of upstream's unless that has a version which ours lacks.
func (in *Install) shared(ctx context.Context) (objects.List, error) {
	all, err := render.Release{Chart: render.SharedChart}.Render()
	if err != nil {
		return nil, err
	}
	var list objects.List
	for _, object := range all {
		live, err := in.Client.Get(ctx, object)
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, fmt.Errorf("reading %s: %w", objects.Describe(object), err)
		}
		lacking := func(version string) bool { return !slices.Contains(versionsOf(object), version) }
		if err != nil || live.GetLabels()[names.LabelNamespace] == in.Namespace && !slices.ContainsFunc(versionsOf(live), lacking) {
			list = append(list, object)
		}
	}
	return list, nil
}

func versionsOf(crd *unstructured.Unstructured) (found []string) {
	versions, _, _ := unstructured.NestedFieldNoCopy(crd.Object, "spec", "versions")
	list, _ := versions.([]any)
	for _, version := range list {
		fields, _ := version.(map[string]any)
		found = append(found, fmt.Sprint(fields["name"]))
	}
	return found
}
