package cni

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/inventory"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/stage"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/internal/meshpod/workload"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/pkg/inject"
)

// guardOtherCNI refuses to act beside another copy of the plugin, as both would write the same files on each node.
func guardOtherCNI(ctx context.Context, r stage.Request) error {
	role, err := r.State.Get(ctx, objects.Reference(rbacv1.SchemeGroupVersion.WithKind("ClusterRole"), "", RoleName))
	switch {
	case apierrors.IsNotFound(err):
		return nil
	case apierrors.IsForbidden(err):
		return fmt.Errorf("%w\nThe CNI stage needs a cluster admin", err)
	case err != nil:
		return fmt.Errorf("reading ClusterRole %s: %w", RoleName, err)
	case role.GetLabels()[names.LabelStage] != string(names.StageCNI):
		return fmt.Errorf("another tool has installed the CNI plugin (ClusterRole %s is not ours), and a cluster has room for one; "+
			"keep using that one, or remove it with that tool", RoleName)
	}
	if namespace := role.GetLabels()[names.LabelNamespace]; namespace != r.Namespace {
		return fmt.Errorf("the CNI stage is in namespace %q, and a cluster has room for one; pass --cni-namespace %[1]s", namespace)
	}
	return nil
}

// guardCNINamespace keeps privileged pods, and an account that reads every pod, out of a namespace that a team owns.
func guardCNINamespace(ctx context.Context, r stage.Request) error {
	const advice = "whoever can write the CNI stage's namespace is root on every node, so give it one of its own with --cni-namespace"
	if r.Namespace == metav1.NamespaceDefault || r.Namespace == names.PublicNamespace {
		return fmt.Errorf("namespace %q is shared; %s", r.Namespace, advice)
	}
	if r.Client == nil {
		return nil
	}
	switch _, err := stored.SetupCopy(ctx, r.State, r.Namespace); {
	case stored.Unknown(err):
		return err
	case !apierrors.IsNotFound(err):
		return fmt.Errorf("namespace %q holds a control plane; %s", r.Namespace, advice)
	}
	planes, err := stored.Planes(ctx, r.Client)
	for _, plane := range planes {
		if plane.Namespace == r.Namespace || plane.Record != nil && slices.Contains(plane.Record.DataPlaneNamespaces, r.Namespace) {
			return fmt.Errorf("namespace %q belongs to the control plane in %q; %s", r.Namespace, plane.Namespace, advice)
		}
		if plane.Err != nil && !r.Force {
			return fmt.Errorf("cannot tell whether namespace %q belongs to the control plane in %q: %w\n"+
				"If it does not, go ahead with --force",
				r.Namespace, plane.Namespace, plane.Err)
		}
	}
	return err
}

// guardCNIUsers refuses while a pod has a proxy and no init container to redirect its traffic.
func guardCNIUsers(ctx context.Context, r stage.Request, plan *stage.Plan) error {
	if r.Force {
		return nil
	}
	list, err := r.Client.CoreV1().Pods("").List(ctx, metav1.ListOptions{
		LabelSelector: names.LabelNamespace + ",!" + names.LabelComponent,
		FieldSelector: workload.Unfinished,
	})
	if err != nil {
		return fmt.Errorf("cannot tell whether pods depend on the CNI plugin: %w; or go ahead with --force", err)
	}
	pods := slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool {
		return pod.DeletionTimestamp != nil || cluster.Finished(&pod) || inject.ProxyContainer(&pod.Spec) == nil ||
			slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == names.InitContainer })
	})
	if len(pods) > 0 {
		return fmt.Errorf("%d meshed pods depend on the CNI plugin, and could not start again without it. "+
			"Upgrade both stages of their control plane with --linkerd-cni-enabled=false, then restart them; or go ahead with --force:\n%s",
			len(pods), inventory.RestartCommands(pods, inventory.RenewCommand))
	}
	records, err := stored.Records(ctx, r.Client)
	for _, record := range records {
		if record.CNIEnabled {
			plan.Notef("The control plane in namespace %q expects the plugin: its new meshed pods will not start until both its "+
				"stages have --linkerd-cni-enabled=false.", record.Namespace)
		}
	}
	return err
}

// guardLostCNIChoices refuses an install that would silently change the plugin of a CNI stage whose record is missing or corrupt.
func guardLostCNIChoices(ctx context.Context, r stage.Request, plan *stage.Plan) error {
	planned := plan.Objects.Find("DaemonSet", RoleName)
	live, err := r.State.Get(ctx, planned)
	if r.Force || stored.StateOf(err) == stored.Missing {
		return nil
	} else if err != nil {
		return fmt.Errorf("reading %s: %w", objects.Describe(planned), err)
	}
	before, beforeErr := objects.As[appsv1.DaemonSet](live)
	after, afterErr := objects.As[appsv1.DaemonSet](planned)
	if err := errors.Join(beforeErr, afterErr); err != nil {
		return err
	}
	if !reflect.DeepEqual(variables(before), variables(after)) {
		return fmt.Errorf("the CNI stage's stored choices are lost, and these flags would change the plugin's settings on every node; "+
			"they are in the variables of %s. Add the flags of the first install, or go ahead with --force", objects.Describe(planned))
	}
	return nil
}

func variables(daemonSet *appsv1.DaemonSet) (all []corev1.EnvVar) {
	for _, container := range daemonSet.Spec.Template.Spec.Containers {
		all = append(all, container.Env...)
	}
	return all
}
