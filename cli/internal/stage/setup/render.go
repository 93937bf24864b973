package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.com/linkerd/cli/internal/render"
	"example.com/linkerd/cli/internal/rotation"
	"example.com/linkerd/cli/internal/stage"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/cli/internal/values"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
)

// A Request asks for the setup stage. The namespace kube-public asks for the ConfigMap that allows self-service installs.
type Request struct {
	stage.Request

	RotateCA, RetireCA bool
}

// Render returns one control plane's setup stage, without the shared objects, and the record that it holds.
func Render(ctx context.Context, r Request) (*stage.Plan, *config.Setup, error) {
	plan := &stage.Plan{}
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
		webhook := rotation.Webhook(r)
		if material, err = webhook.Material(ctx, previous, plan); err != nil {
			return nil, nil, err
		}
	case r.CA != nil || r.RotateCA || r.RetireCA:
		return nil, nil, fmt.Errorf("the CLI does not hold the webhook CA of this install (mode %s), so --ca-cert-file, "+
			"--rotate-ca and --retire-ca do not apply", mode)
	}
	if plan.Objects, err = render.Setup(r.Namespace, config.Stored{}, choices, mode, material); err != nil {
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
	if record.WebhookHostNetwork && !record.NoNamespace && (previous == nil || !previous.WebhookHostNetwork) {
		plan.Warnf("webhookHostNetwork sets the Pod Security level of namespace %q to privileged, "+
			"so its owner can run pods with full access to the nodes.", r.Namespace)
	}
	leavesHostNetwork := previous != nil && previous.WebhookHostNetwork && !record.WebhookHostNetwork
	if leavesHostNetwork && !record.NoNamespace && !r.BothStages {
		plan.Warnf("namespace %q may no longer admit pods on the host network, so a lost injector is not replaced until the owner runs:\n  %s",
			r.Namespace, r.ApplyCommand("upgrade control-plane --unset webhookHostNetwork"))
	}
	r.describeScope(previous, record, plan)
	if previous != nil && record.HasWebhook() {
		if err := r.WarnOfUnenforcedServers(ctx, record, plan); err != nil {
			return nil, nil, err
		}
	}
	return plan, record, nil
}

func (r Request) setupChoices(previous *config.Setup, plan *stage.Plan) (values.Tree, error) {
	var before *config.Stored
	if previous != nil {
		before = &previous.Stored
	}
	choices, err := r.MergeChoices(values.SchemaOf[values.Setup](), before,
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
		return nil, errors.New(`the self-service note has no control plane, and kube-public holds no other; ` +
			`ask for it with --data-plane-namespaces "" --control-plane-namespaces ""`)
	case !selfService && strings.HasPrefix(r.Namespace, "kube-"):
		return nil, fmt.Errorf("namespace %q belongs to Kubernetes; give the control plane one of its own with -l", r.Namespace)
	}
	return choices, nil
}

func (r Request) caMode(ctx context.Context, previous *config.Setup, choices values.Tree) (config.CAMode, error) {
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
func (r Request) modeChangeSteps(ctx context.Context, previous *config.Setup, choices values.Tree, mode config.CAMode) error {
	// The steps begin by deleting the stage, so they are not offered unless the new one renders.
	list, err := render.Setup(r.Namespace, config.Stored{}, choices, mode, values.SetupPKI{})
	if err != nil {
		return err
	}
	wanted, err := stored.SetupCopy(ctx, stored.Manifests(list), r.Namespace)
	if err != nil {
		return err
	}
	// The scope is judged here, while there is a record to compare it with, and so the install below has --force.
	if err := r.guardScope(ctx, previous, wanted, &stage.Plan{}); err != nil {
		return err
	}
	flags, err := Flags(wanted)
	if err != nil {
		return err
	}
	// An install with --fail-closed is refused while the injector is not ready, which would leave the steps half done.
	flags = slices.DeleteFunc(flags, func(flag string) bool { return flag == "--fail-closed" })
	deleteCA := fmt.Sprintf("kubectl -n %s delete secret %s", r.Namespace, names.WebhookCASecret)
	if previous.CAMode == config.CACertManager {
		// cert-manager would otherwise go on writing both Secrets. The last step brings back any Certificate that is still needed.
		deleteCA = fmt.Sprintf("kubectl -n %s delete certificate -l %s=%s --cascade=orphan\n  %s",
			r.Namespace, names.LabelStage, names.StageControlPlane, deleteCA)
	}
	steps := []string{
		stage.Command("uninstall setup", r.Namespace) + " --force --keep-namespace | kubectl delete --ignore-not-found -f -",
		deleteCA,
		r.ApplyCommand(strings.Join(append([]string{"install setup --force"}, flags...), " ")),
		r.ApplyCommand("upgrade control-plane"),
	}
	if wanted.FailClosed {
		steps = append(steps, fmt.Sprintf("kubectl -n %s rollout status deployment/%s", r.Namespace, names.Workload(names.Injector)),
			r.ApplyCommand("upgrade setup --fail-closed"))
	}
	if wanted.NoRBAC {
		steps = append(steps, stage.Command("check setup", r.Namespace)+
			"   # prints the commands for any of your own bindings that the first step deleted")
	}
	return fmt.Errorf("the webhook CA mode cannot change from %s to %s in place, as the webhooks would trust neither CA for a time.\n"+
		"The safe steps follow. Running proxies keep working, but create no meshed pods until the last is done:\n  %s",
		previous.CAMode, mode, strings.Join(steps, "\n  "))
}
