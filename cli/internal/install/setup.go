package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/cli/internal/values"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/version"
)

// A SetupRequest asks for the setup stage. The namespace kube-public stands for the self-service note.
type SetupRequest struct {
	Request

	RotateCA, RetireCA bool
}

// Setup returns the setup stage, without the shared objects, and the record that it holds.
func Setup(ctx context.Context, r SetupRequest) (*Plan, *config.Setup, error) {
	plan := &Plan{}
	previous, err := r.previous(ctx)
	if err != nil {
		return nil, nil, err
	}
	choices, err := r.setupChoices(previous, plan)
	if err != nil {
		return nil, nil, err
	}
	mode, err := r.caMode(ctx, previous, choices)
	if err != nil {
		return nil, nil, err
	}
	var material values.SetupPKI
	switch {
	case mode == config.CAGenerated && r.Namespace != names.PublicNamespace:
		if material, err = r.webhookCA(ctx, previous, plan); err != nil {
			return nil, nil, err
		}
	case r.CA != nil || r.RotateCA || r.RetireCA:
		return nil, nil, fmt.Errorf("the CLI does not hold the webhook CA of this install (mode %s), so --ca-cert-file, --rotate-ca and --retire-ca do not apply", mode)
	}
	if plan.Objects, err = renderSetup(r.Namespace, config.Stored{}, choices, mode, material); err != nil {
		return nil, nil, err
	}
	record, err := stored.SetupCopy(ctx, stored.Manifests(plan.Objects), r.Namespace)
	if err != nil {
		return nil, nil, err
	}
	if err := r.guardCNIStage(ctx, record); err != nil {
		return nil, nil, err
	}
	if err := r.guardScope(ctx, previous, record, plan); err != nil {
		return nil, nil, err
	}
	r.describeScope(previous, record, plan)
	return plan, record, nil
}

func renderSetup(namespace string, as config.Stored, choices values.Tree, mode config.CAMode, material values.SetupPKI) (objects.List, error) {
	keys, err := values.ToTree(material)
	if err != nil {
		return nil, err
	}
	derived := values.Tree{"namespace": namespace, "webhookCA": string(mode), "pki": keys}
	return release{chart: setupChart, namespace: namespace, stored: as, choices: choices, derived: derived}.render()
}

// adminRecord reads the one copy of the admin's choices that no namespace's owner can edit.
func adminRecord(ctx context.Context, state stored.Source, namespace string) (*config.Setup, error) {
	if namespace == names.PublicNamespace {
		return stored.SetupCopy(ctx, state, namespace)
	}
	return stored.Record(ctx, state, namespace)
}

// previous returns the stored record, or nil for a first install.
func (r SetupRequest) previous(ctx context.Context) (*config.Setup, error) {
	record, err := adminRecord(ctx, r.State, r.Namespace)
	switch state := stored.StateOf(err); {
	case state == stored.Found:
		return record, r.guardStored(names.StageSetup, record.Stored)
	case state == stored.Forbidden:
		return nil, r.needsAdmin(err)
	case state == stored.TooNew || state == stored.Failed:
		return nil, err
	case r.Upgrade:
		return nil, r.noRecord(err)
	}
	return nil, r.guardLostRecord(ctx, err)
}

func (r Request) needsAdmin(cause error) error {
	verb := "install"
	if r.Upgrade {
		verb = "upgrade"
	}
	return fmt.Errorf("%w\nThe setup stage needs a cluster admin. Ask one to run:\n  %s\nYour own stage is '%s'", cause, r.apply(verb+" setup"), Command(verb+" control-plane", r.Namespace))
}

func (r Request) noRecord(cause error) error {
	return fmt.Errorf("there is no usable record of a setup stage for namespace %q (%w)\n"+
		"If it is in another namespace, pass -l. Otherwise run this, which "+
		"keeps a CA that is in use and names any flag that it still needs:\n  %s",
		r.Namespace, cause, r.apply("install setup"))
}

func (r SetupRequest) setupChoices(previous *config.Setup, plan *Plan) (values.Tree, error) {
	var before *config.Stored
	if previous != nil {
		before = &previous.Stored
	}
	choices, err := r.choices(values.SchemaOf[values.Setup](), before,
		[]string{"scope", "dataPlaneNamespaces", "excludeNamespaces", "webhookCA", "createNamespace", "createRBAC"}, plan)
	if err != nil {
		return nil, err
	}
	// A new scope replaces the old one whole, and a list of namespaces implies its scope.
	_, scopeGiven := r.Choices["scope"]
	if list, listGiven := r.Choices["dataPlaneNamespaces"].([]any); scopeGiven && !listGiven {
		delete(choices, "dataPlaneNamespaces")
	} else if !scopeGiven && len(list) > 0 {
		choices["scope"] = string(config.ScopeNamespaces)
	}
	switch selfService := choices["scope"] == string(config.ScopeSelfService); {
	case selfService != (r.Namespace == names.PublicNamespace):
		return nil, errors.New(`the self-service note has no control plane, and kube-public holds no other; ask for it with --data-plane-namespaces "" --control-plane-namespaces ""`)
	case !selfService && strings.HasPrefix(r.Namespace, "kube-"):
		return nil, fmt.Errorf("namespace %q belongs to Kubernetes; give the control plane one of its own with -l", r.Namespace)
	}
	return choices, nil
}

func (r SetupRequest) caMode(ctx context.Context, previous *config.Setup, choices values.Tree) (config.CAMode, error) {
	chosen, _ := choices["webhookCA"].(string)
	if previous == nil {
		return cmp.Or(config.CAMode(chosen), config.CAGenerated), nil
	}
	if mode := cmp.Or(config.CAMode(chosen), previous.CAMode); mode != previous.CAMode {
		if !previous.HasWebhook() {
			return mode, nil
		}
		return "", r.modeChangeSteps(ctx, previous, choices, mode)
	}
	return previous.CAMode, nil
}

// modeChangeSteps returns the error that tells how to reach another CA mode with every other choice kept.
func (r SetupRequest) modeChangeSteps(ctx context.Context, previous *config.Setup, choices values.Tree, mode config.CAMode) error {
	// The steps begin by deleting the stage, so they are not offered unless the new one renders.
	list, err := renderSetup(r.Namespace, config.Stored{}, choices, mode, values.SetupPKI{})
	if err != nil {
		return err
	}
	wanted, err := stored.SetupCopy(ctx, stored.Manifests(list), r.Namespace)
	if err != nil {
		return err
	}
	// The scope is judged here, while there is a record to compare it with, and so the install below has --force.
	if err := r.guardScope(ctx, previous, wanted, &Plan{}); err != nil {
		return err
	}
	flags, err := SetupFlags(wanted)
	if err != nil {
		return err
	}
	// An install with --fail-closed is refused while the injector is not ready, which would leave the steps half done.
	flags = slices.DeleteFunc(flags, func(flag string) bool { return flag == "--fail-closed" })
	holders := "secret"
	if previous.CAMode == config.CACertManager {
		holders = "certificate,secret"
	}
	steps := []string{
		Command("uninstall setup", r.Namespace) + " --force --keep-namespace | kubectl delete --ignore-not-found -f -",
		fmt.Sprintf("kubectl -n %s delete %s %s", r.Namespace, holders, names.WebhookCASecret),
		r.apply(strings.Join(append([]string{"install setup --force"}, flags...), " ")),
		r.apply("upgrade control-plane"),
	}
	if wanted.FailClosed {
		steps = append(steps, fmt.Sprintf("kubectl -n %s rollout status deployment/%s", r.Namespace, names.Workload(names.Injector)),
			r.apply("upgrade setup --fail-closed"))
	}
	if wanted.NoRBAC {
		steps = append(steps, Command("check setup", r.Namespace)+
			"   # prints the commands for any of your own bindings that the first step deleted")
	}
	return fmt.Errorf("the webhook CA mode cannot change from %s to %s in place, as the webhooks would trust neither CA for a time.\n"+
		"The safe steps follow. Running proxies keep working, but create no meshed pods until the last is done:\n  %s",
		previous.CAMode, mode, strings.Join(steps, "\n  "))
}

// describeScope tells the admin how far they are trusting the namespace's owner.
func (r SetupRequest) describeScope(previous, record *config.Setup, plan *Plan) {
	switch record.Scope {
	case config.ScopeCluster:
		plan.notef("Cluster-wide setup: whoever owns namespace %q can change every new pod in the cluster. --data-plane-namespaces sets a boundary.", r.Namespace)
	case config.ScopeNamespaces:
		plan.notef("Scoped setup: whoever owns namespace %q can read and change pods in %s, and nowhere else.", r.Namespace, strings.Join(record.DataPlaneNamespaces, ", "))
	case config.ScopeLockdown:
		plan.notef("Locked-down setup: the control plane in namespace %q is granted nothing outside it.", r.Namespace)
	case config.ScopeSelfService:
		plan.notef("Total lockdown: the owner of any namespace can now run 'linkerd install control-plane -l THEIRS' for a mesh confined to it.")
		return
	}
	if record.Covers(r.Namespace) && !record.CNIEnabled && !record.NoNamespace {
		plan.notef("Namespace %q is not labelled Pod Security restricted, as its meshed pods need a privileged init container; --linkerd-cni-enabled avoids that.", r.Namespace)
	}
	r.describeViz(previous, record, plan)
	if previous == nil {
		return
	}
	if !r.Upgrade {
		plan.notef("Namespace %q is already set up; its CA and stored choices are kept.", r.Namespace)
	}
	if optInOnly(record) && !optInOnly(previous) {
		plan.warnf("with optInOnly, a new pod that asks for a proxy only by its namespace's annotation gets none; "+
			"label such namespaces %s=enabled.", names.Inject)
	}
	if previous.FailClosed && !record.FailClosed {
		plan.warnf("this turns --fail-closed off, so a pod that asks only by its namespace's annotation " +
			"starts with no proxy while the injector is down.")
	}
	if record.Scope != previous.Scope || slices.ContainsFunc(previous.DataPlaneNamespaces, func(name string) bool { return !record.Covers(name) }) {
		plan.notef("The old scope's bindings stay until you run: %s | kubectl delete -f -", Command("prune setup", r.Namespace))
	}
}

func optInOnly(record *config.Setup) bool {
	choices, err := values.ToTree(record.Choices)
	return err == nil && choices["optInOnly"] == true
}

// Shared returns the objects that all control planes share. It leaves out any that is another's, or newer.
func Shared(ctx context.Context, r Request) (*Plan, error) {
	all, err := release{chart: sharedChart}.render()
	if err != nil {
		return nil, err
	}
	plan := &Plan{}
	for _, object := range all {
		live, err := r.State.Get(ctx, object)
		switch {
		case apierrors.IsNotFound(err):
		case apierrors.IsForbidden(err):
			return nil, r.needsAdmin(err)
		case err != nil:
			return nil, fmt.Errorf("reading %s: %w", objects.Describe(object), err)
		case !isShared(live):
			plan.notef("%s belongs to something else, and is left as it is.", objects.Describe(object))
			continue
		case Newer(live.GetAnnotations()[names.AnnotationVersion], version.String()):
			plan.notef("%s is from version %s, and is left as it is.", objects.Describe(object), live.GetAnnotations()[names.AnnotationVersion])
			continue
		}
		plan.Objects = append(plan.Objects, object)
	}
	return plan, nil
}

func isShared(object *unstructured.Unstructured) bool {
	return object.GetLabels()[names.LabelStage] == string(names.StageShared)
}
