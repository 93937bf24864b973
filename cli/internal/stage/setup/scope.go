package setup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/inventory"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/stage"
	"example.com/linkerd/cli/internal/stage/cni"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/cli/internal/values"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/pkg/inject"
)

const leftOutside = "A proxy outside the scope gets no new certificate, and its requests fail once the present one expires"

// dropsNamespaces reports whether before covers any namespace that after does not.
func dropsNamespaces(before, after *config.Setup) bool {
	if before.Scope == config.ScopeCluster && after.Scope != config.ScopeCluster {
		return true
	}
	return slices.ContainsFunc(slices.Concat(before.DataPlaneNamespaces, after.ExcludedNamespaces), func(name string) bool {
		return before.Covers(name) && !after.Covers(name)
	})
}

// guardScope refuses a scope that leaves running proxies outside it. Without a previous record, any scope might.
func (r Request) guardScope(ctx context.Context, previous, record *config.Setup, plan *stage.Plan) error {
	if !record.HasWebhook() {
		return nil
	}
	if previous != nil && dropsNamespaces(record, previous) {
		plan.Warnf("this widens the scope, so whoever owns namespace %q can read and change pods in more namespaces than before.",
			r.Namespace)
	}
	if previous == nil {
		// No proxy can be running unless a control plane has been.
		if _, err := stored.Mesh(ctx, r.State, r.Namespace); stored.Unknown(err) {
			return err
		} else if stored.StateOf(err) == stored.Missing || r.Client == nil {
			return nil
		}
	} else if !dropsNamespaces(previous, record) {
		return nil
	}
	problem := r.strandedProxies(ctx, previous, record)
	if problem != nil && r.Force {
		plan.Warnf("this scope may leave running proxies outside it. %s.", leftOutside)
		return nil
	}
	return problem
}

// strandedProxies describes the proxies that the new record would drop from the scope.
func (r Request) strandedProxies(ctx context.Context, previous, record *config.Setup) error {
	if r.Client == nil {
		return errors.New("this narrows the scope, and without the cluster there is no telling whether a running proxy " +
			"would be left outside it; use the cluster, or --force")
	}
	searched := previous
	if previous == nil {
		searched = &config.Setup{Namespace: r.Namespace, Scope: config.ScopeCluster}
	}
	pods, err := inventory.MeshedPods(ctx, r.Client, searched)
	if err != nil {
		return fmt.Errorf("cannot tell whether a running proxy would be left outside the scope: %w\n"+
			"Ask someone who may list the meshed pods to run this, or go ahead with --force", err)
	}
	pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool {
		dropped := !record.Covers(pod.Namespace) && (previous == nil || previous.Covers(pod.Namespace))
		return !dropped || pod.DeletionTimestamp != nil || inject.ProxyContainer(&pod.Spec) == nil
	})
	if len(pods) == 0 {
		return nil
	}
	namespaces := map[string]bool{}
	for i := range pods {
		namespaces[pods[i].Namespace] = true
	}
	return fmt.Errorf("this scope leaves out %s, where %d meshed pods run. %s.\n"+
		"Take their workloads out of the mesh ('linkerd uninject', and any namespace's %s), then restart them; "+
		"or go ahead with --force:\n%s",
		inventory.Summarize(slices.Sorted(maps.Keys(namespaces))), len(pods), leftOutside, names.Inject, inventory.RestartCommands(pods,
			cluster.UnmeshCommand))
}

// guardCNIStage refuses a control plane or a scope that includes the CNI stage's namespace.
func (r Request) guardCNIStage(ctx context.Context, record *config.Setup) error {
	role, err := r.State.Get(ctx, objects.Reference(rbacv1.SchemeGroupVersion.WithKind("ClusterRole"), "", cni.RoleName))
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("reading ClusterRole %s: %w", cni.RoleName, err)
	}
	namespace := role.GetLabels()[names.LabelNamespace]
	if role.GetLabels()[names.LabelStage] == string(names.StageCNI) &&
		(record.Namespace == namespace || slices.Contains(record.DataPlaneNamespaces, namespace)) {
		return fmt.Errorf("namespace %q holds the CNI stage, and whoever can write it is root on every node; "+
			"name another for the control plane and its mesh", namespace)
	}
	return nil
}

// describeScope tells the admin how far they are trusting the namespace's owner.
func (r Request) describeScope(previous, record *config.Setup, plan *stage.Plan) {
	switch record.Scope {
	case config.ScopeCluster:
		plan.Notef("Cluster-wide setup: whoever owns namespace %q can change every new pod in the cluster. "+
			"--data-plane-namespaces sets a boundary.", r.Namespace)
	case config.ScopeNamespaces:
		plan.Notef("Scoped setup: whoever owns namespace %q can read and change pods in %s, and nowhere else.", r.Namespace,
			strings.Join(record.DataPlaneNamespaces, ", "))
	case config.ScopeLockdown:
		plan.Notef("Locked-down setup: the control plane in namespace %q is granted nothing outside it.", r.Namespace)
	case config.ScopeSelfService:
		plan.Notef("Total lockdown: the owner of any namespace can now run 'linkerd install control-plane -l THEIRS' for a mesh " +
			"confined to it.")
		return
	}
	if record.Covers(r.Namespace) && !record.CNIEnabled && !record.NoNamespace {
		plan.Notef("Namespace %q is not labelled Pod Security restricted, as its meshed pods need a privileged init container; "+
			"--linkerd-cni-enabled avoids that.", r.Namespace)
	}
	r.describeExtensions(previous, record, plan)
	if previous == nil {
		return
	}
	if !r.Upgrade {
		plan.Notef("Namespace %q is already set up; its CA and stored choices are kept.", r.Namespace)
	}
	if optInOnly(record) && !optInOnly(previous) {
		plan.Warnf("with optInOnly, a new pod that asks for a proxy only by its namespace's annotation gets none; "+
			"label such namespaces %s=enabled.", names.Inject)
	}
	if previous.ProxyRequired && !record.ProxyRequired {
		plan.Warnf("the admission policy of --ha goes on refusing pods that have no proxy, in the old scope, until you run: "+
			"%s | kubectl delete -f -", stage.Command("prune setup", r.Namespace))
	}
	if previous.FailClosed && !record.FailClosed {
		plan.Warnf("this turns --fail-closed off, so a pod that asks only by its namespace's annotation " +
			"starts with no proxy while the injector is down.")
	}
	if record.Scope != previous.Scope ||
		slices.ContainsFunc(previous.DataPlaneNamespaces, func(name string) bool { return !record.Covers(name) }) {
		plan.Notef("The old scope's bindings stay until you run: %s | kubectl delete -f -", stage.Command("prune setup", r.Namespace))
	}
}

func optInOnly(record *config.Setup) bool {
	choices, err := values.ToTree(record.Choices)
	return err == nil && choices["optInOnly"] == true
}

// describeExtensions warns of each APIService, which harms the cluster while only the setup stage has its flag.
func (r Request) describeExtensions(previous, record *config.Setup, plan *stage.Plan) {
	for _, extension := range record.Extensions() {
		switch harm := stage.ExtensionWarning(extension.APIService); {
		case r.BothStages:
			// The control-plane stage gives this warning itself, if it lacks the flag.
		case previous == nil:
			plan.Notef("Until the control-plane stage runs with %s, %s.", extension.Flag, harm)
		case !slices.Contains(previous.Extensions(), extension):
			plan.Notef("Until the namespace's owner runs this, %s:\n  %s", harm, r.ApplyCommand("upgrade control-plane "+extension.Flag))
		}
	}
	for _, extension := range previous.Extensions() {
		if !slices.Contains(record.Extensions(), extension) {
			plan.Notef("Remove APIService %s before the control plane stops serving it: %s | kubectl delete -f -",
				extension.APIService, stage.Command("prune setup", r.Namespace))
		}
	}
}
