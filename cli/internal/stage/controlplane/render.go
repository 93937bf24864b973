package controlplane

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/render"
	"example.com/linkerd/cli/internal/rotation"
	"example.com/linkerd/cli/internal/stage"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/cli/internal/values"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
	"example.com/linkerd/internal/version"
)

// A Request asks for the control-plane stage.
type Request struct {
	stage.Request
	rotation.MeshOptions

	// Setup holds the setup stage if it is not in State: saved YAML, or the first half of a bare install.
	Setup stored.Source
	// WithSetup says that both stages will be applied at once.
	WithSetup bool
}

// Render returns the control-plane stage.
func Render(ctx context.Context, r Request) (*stage.Plan, error) {
	plan := &stage.Plan{}
	setup, err := r.setup(ctx)
	if err != nil {
		return nil, err
	}
	if stage.Newer(version.String(), setup.Version) && !r.Force {
		return nil, fmt.Errorf("this CLI (%s) is newer than the setup stage (%s), which must be upgraded first. "+
			"With this CLI, a cluster admin runs:\n  %s\nOr go ahead with --force",
			version.String(), setup.Version, r.ApplyCommand(upgradeSetup(setup)))
	}
	previous, running, err := r.installed(ctx, setup, plan)
	if err != nil {
		return nil, err
	}
	choices, err := r.MergeChoices(values.SchemaOf[values.ControlPlane](), previous,
		[]string{"clusterDomain", "identityTrustDomain", "identity.issuerSource", "identity.externalIssuer", "identity.externalCA",
			"identity.trustAnchorsPEM", "certManager"}, plan)
	if err != nil {
		return nil, err
	}
	release := render.ControlPlane(setup, choices)
	release.Namespace, release.Derived["profilesByJob"] = r.Namespace, r.WithSetup
	settings, err := render.Resolve[values.ControlPlane](release)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(settings.Validate(r.Namespace), r.guardTrustDomain(running, settings),
		r.checkProduction(setup, settings, plan),
		r.checkViz(setup, settings, plan), r.checkTap(setup, running, settings, plan)); err != nil {
		return nil, err
	}

	mesh := rotation.Mesh{Request: r.Request, MeshOptions: r.MeshOptions}
	material, err := mesh.Material(ctx, setup, running, settings, choices, plan)
	if err != nil {
		return nil, err
	}
	if setup.CAMode == config.CAGenerated && setup.HasWebhook() {
		webhook := rotation.Webhook{Request: r.Request}
		if material.WebhookCA, err = webhook.ServingCA(ctx, setup, r.Setup, r.WithSetup, plan); err != nil {
			return nil, err
		}
	}
	if err := r.guardSharedKey(material); err != nil {
		return nil, err
	}
	if release.Derived["pki"], err = values.ToTree(material); err != nil {
		return nil, err
	}
	if !setup.HasWebhook() {
		plan.Notef("This mesh is confined to namespace %q and has no webhook: add workloads with '%s FILE'.", r.Namespace,
			stage.Command("inject --manual", r.Namespace))
	}
	if plan.Objects, err = release.Render(); err != nil {
		return nil, err
	}
	planned, err := stored.Mesh(ctx, stored.Manifests(plan.Objects), r.Namespace)
	if err == nil {
		err = mesh.GuardCertManager(ctx, setup, running, planned, plan)
	}
	if err != nil || running == nil {
		return plan, err
	}
	r.warnOfLiveChanges(ctx, setup, running, planned, plan)
	// A setup stage in the same command has given this warning.
	if !r.WithSetup {
		if err := r.WarnOfUnenforcedServers(ctx, setup, plan); err != nil {
			return nil, err
		}
	}
	if previous == nil {
		err = r.guardLostChoices(running, planned, plan)
	}
	return plan, err
}

func upgradeSetup(setup *config.Setup) string {
	if setup.HasWebhook() {
		return "upgrade setup"
	}
	return `upgrade setup --control-plane-namespaces ""`
}

// setup finds the setup record that this stage builds on: in a file, in the namespace, or in the self-service ConfigMap in kube-public.
func (r Request) setup(ctx context.Context) (*config.Setup, error) {
	source := cmp.Or(r.Setup, r.State)
	setup, err := stored.SetupCopy(ctx, source, r.Namespace)
	switch {
	case err == nil && setup.HasWebhook():
		return setup, r.guardStaleSetup(ctx, setup)
	case stored.StateOf(err) == stored.Forbidden:
		steps := "kubectl create rolebinding linkerd-owner -n " + r.Namespace + " --clusterrole admin --user YOU"
		if note, _ := stored.SelfService(ctx, source, r.Namespace); note == nil {
			steps = r.ApplyCommand("install setup") + "\n  " + steps
		}
		return nil, fmt.Errorf("%w\nThe control-plane stage needs the admin role in namespace %q. If yours is another, pass -l. "+
			"Otherwise ask a cluster admin to run:\n  %s",
			err, r.Namespace, steps)
	case stored.Unknown(err):
		return nil, err
	}
	// A namespace that has had an injector has a setup stage of its own, even if self-service installs are allowed.
	_, injectorErr := stored.Secret(ctx, r.State, r.Namespace, names.WebhookCASecret)
	note, noteErr := stored.SelfService(ctx, source, r.Namespace)
	if err := stored.Unread(injectorErr, noteErr); err != nil {
		return nil, err
	}
	if note != nil && apierrors.IsNotFound(injectorErr) {
		return note, nil
	}
	switch {
	case err == nil:
		return setup, nil
	case stored.StateOf(err) == stored.Corrupt || r.Upgrade && r.Client != nil:
		return nil, fmt.Errorf("%w\nIf the control plane is in another namespace, pass -l. "+
			"Otherwise a cluster admin can restore its setup stage:\n  %s", err, r.ApplyCommand("upgrade setup"))
	}
	if saved, ok := r.Setup.(stored.Manifests); ok {
		if record := objects.List(saved).Find("ConfigMap", names.SetupConfigMap); record != nil && record.GetNamespace() != r.Namespace {
			return nil, fmt.Errorf("the file given to --from-setup is for namespace %q, not %q; pass -l %[1]s", record.GetNamespace(),
				r.Namespace)
		}
	}
	setupCommand := "linkerd install setup -l " + r.Namespace
	return nil, fmt.Errorf("found no setup stage for namespace %q. "+
		"Either have a cluster admin apply it, and run this again:\n  %s | kubectl apply -f -\n"+
		"or read it from the YAML that the admin saved and applied:\n  %[2]s > setup.yaml\n  linkerd install control-plane -l %[1]s "+
		"--from-setup setup.yaml", r.Namespace, setupCommand)
}

// guardStaleSetup refuses a saved setup whose CA the cluster does not trust.
func (r Request) guardStaleSetup(ctx context.Context, saved *config.Setup) error {
	if r.Setup == nil || r.WithSetup {
		return nil
	}
	live, err := stored.SetupCopy(ctx, r.State, r.Namespace)
	if stored.Unknown(err) {
		return err
	}
	if err == nil && (live.CAMode != saved.CAMode || live.CABundle != saved.CABundle) {
		return fmt.Errorf("the file given to --from-setup has another webhook CA than the setup stage in namespace %q; "+
			"apply that file first, or leave the flag out", r.Namespace)
	}
	return nil
}

// installed returns the owner's stored record and the settings that the mesh runs with. Both are nil on a first install.
func (r Request) installed(ctx context.Context, setup *config.Setup, plan *stage.Plan) (*config.Stored, *config.Mesh, error) {
	record, recordErr := stored.ControlPlane(ctx, r.State, r.Namespace)
	if stored.Unknown(recordErr) {
		return nil, nil, recordErr
	}
	running, meshErr := stored.Mesh(ctx, r.State, r.Namespace)
	corrupt := stored.StateOf(recordErr) == stored.Corrupt || stored.StateOf(meshErr) == stored.Corrupt
	switch {
	case stored.Unknown(meshErr):
		return nil, nil, meshErr
	case recordErr == nil:
		if !r.Upgrade {
			plan.Notef("Namespace %q already holds a control plane; its keys and stored choices are kept.", r.Namespace)
		}
		if running == nil {
			running = recordedMesh(ctx, setup, record)
		}
		return &record.Stored, running, r.GuardStored(names.StageControlPlane, record.Stored)
	case r.Upgrade && !r.Reset:
		return nil, nil, fmt.Errorf("the control plane's stored choices cannot be kept (%w)\n"+
			"Run this with the flags of the first install; it keeps every key:\n  %s", recordErr, r.ApplyCommand("install control-plane"))
	case running == nil && corrupt && !r.Force && !r.Reset && !r.holdsAnotherLinkerd(ctx):
		return nil, nil, fmt.Errorf("this is not a first install, and nothing is left to compare these flags with:\n%w\n"+
			"Give the flags of the first install, and go ahead with --force; it keeps every key", errors.Join(recordErr, meshErr))
	}
	return nil, running, nil
}

// holdsAnotherLinkerd reports a ConfigMap with our record's name that is not ours, such as upstream's. A pre-check explains that one.
func (r Request) holdsAnotherLinkerd(ctx context.Context) bool {
	configMap, err := stored.ConfigMap(ctx, r.State, r.Namespace, names.ChoicesConfigMap)
	return err == nil && configMap.Labels[names.LabelStage] == "" && configMap.Data[names.ChoicesKey] == ""
}

// recordedMesh rebuilds lost settings from the record, as the controllers still use them. It is nil if the stored choices do not render.
func recordedMesh(ctx context.Context, setup *config.Setup, record *config.ControlPlane) *config.Mesh {
	expected, err := render.ExpectedControlPlane(setup, record)
	if err != nil {
		return nil
	}
	mesh, _ := stored.Mesh(ctx, stored.Manifests(expected), setup.Namespace)
	return mesh
}

// guardTrustDomain refuses to rename the identities of a running mesh.
func (r Request) guardTrustDomain(running *config.Mesh, settings *values.ControlPlane) error {
	wanted := cmp.Or(settings.IdentityTrustDomain, settings.ClusterDomain)
	if running != nil && running.IdentityTrustDomain != wanted && !r.Force {
		return fmt.Errorf("the trust domain would change from %q to %q, which cuts off every running proxy; "+
			"keep it with --identity-trust-domain %[1]s, or go ahead with --force and restart them all",
			running.IdentityTrustDomain, wanted)
	}
	return nil
}

// guardSharedKey keeps the webhook CA's key, which the injector holds, from signing for the mesh.
func (r Request) guardSharedKey(material values.ControlPlanePKI) error {
	meshCerts := r.TrustAnchors
	if r.Issuer != nil {
		meshCerts = slices.Concat(meshCerts, r.Issuer.Certs())
	}
	webhook, _ := pki.ParseCerts([]byte(material.WebhookCA.Crt)) // some modes have none
	if len(webhook) > 0 && slices.ContainsFunc(meshCerts, func(cert *x509.Certificate) bool {
		return bytes.Equal(cert.RawSubjectPublicKeyInfo, webhook[0].RawSubjectPublicKeyInfo)
	}) {
		return errors.New("the webhook CA has the key of the mesh's issuer or trust anchor, " +
			"so the injector could sign as any workload; give each a CA of its own")
	}
	return nil
}

// checkViz refuses --viz unless the setup stage has it too, and adds notes on the next steps for metrics.
func (r Request) checkViz(setup *config.Setup, settings *values.ControlPlane, plan *stage.Plan) error {
	switch {
	case settings.Viz && !setup.Viz && setup.HasWebhook():
		return fmt.Errorf("the setup stage of namespace %q does not provide for --viz. "+
			"Either go on without it, with --viz=false, or have a cluster admin run:\n  %s",
			r.Namespace, r.ApplyCommand("upgrade setup --viz"))
	case len(settings.Prometheus.Clients) > 0 && settings.Viz:
		return settings.Prometheus.CheckClients(setup)
	case !settings.Viz && setup.HasAPIExtension():
		plan.Notef("The setup stage has --viz and this stage has not, so %s. "+
			"Add --viz here, or have a cluster admin run:\n  %s\n  %s | kubectl delete -f -",
			stage.ExtensionWarning(names.APIService(r.Namespace)), r.ApplyCommand("upgrade setup --viz=false"),
			stage.Command("prune setup", r.Namespace))
	case settings.Prometheus.URL != "" && !settings.PodMonitor.Enabled:
		plan.Notef("Your Prometheus must scrape the mesh: give it the output of '%s' or '%s'.",
			stage.Command("viz scrape-config", r.Namespace), stage.Command("viz pod-monitors", r.Namespace))
	}
	return nil
}
