package install

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/cli/internal/values"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/version"
)

const (
	cniChart = "cni"
	cniRole  = "linkerd-cni"
)

// CNICommand returns a command line of this CLI for the CNI stage in a namespace.
func CNICommand(verb, namespace string) string {
	if namespace == names.DefaultCNINamespace {
		return "linkerd " + verb + " cni"
	}
	return "linkerd " + verb + " cni --cni-namespace " + namespace
}

// CNI returns the CNI stage, in the request's namespace.
func CNI(ctx context.Context, r Request) (*Plan, error) {
	if err := r.guardOtherCNI(ctx); err != nil {
		return nil, err
	}
	if err := r.guardCNINamespace(ctx); err != nil {
		return nil, err
	}
	plan := &Plan{}
	previous, err := cniRecord(ctx, r.State, r.Namespace)
	switch {
	case err == nil:
		if err := r.guardStored(names.StageCNI, *previous); err != nil {
			return nil, err
		}
		if !r.Upgrade {
			plan.notef("Namespace %q already holds the CNI stage; its stored choices are kept.", r.Namespace)
		}
	case !stored.Absent(err):
		return nil, err
	case r.Upgrade:
		return nil, r.noCNIRecord(err)
	default:
		plan.notef("Pods use the plugin once their control plane has --linkerd-cni-enabled. First wait for: %s", CNICommand("check", r.Namespace))
	}
	choices, err := r.choices(values.SchemaOf[values.CNI](), previous, []string{"createNamespace", "destCNINetDir", "destCNIBinDir", "proxy.ports"}, plan)
	if err != nil {
		return nil, err
	}
	stage := cniRelease(r.Namespace, config.Stored{}, choices)
	settings, err := resolve[values.CNI](stage)
	if err != nil {
		return nil, err
	}
	ports := settings.Proxy.Ports
	if listeners := []int32{ports.Inbound, ports.Outbound, ports.Control, ports.Admin}; len(slices.Compact(slices.Sorted(slices.Values(listeners)))) < len(listeners) {
		return nil, fmt.Errorf("proxy.ports: two listeners share a port in %+v; give each its own", ports)
	}
	if plan.Objects, err = stage.render(); err == nil && previous == nil {
		err = r.guardLostCNIChoices(ctx, plan)
	}
	return plan, err
}

func cniRelease(namespace string, as config.Stored, choices values.Tree) release {
	return release{chart: cniChart, namespace: namespace, stored: as, choices: choices, derived: values.Tree{"namespace": namespace}}
}

// cniRecord reads the stage's stored choices. Only admins can write its namespace, so they are believed.
func cniRecord(ctx context.Context, state stored.Source, namespace string) (*config.Stored, error) {
	record, err := stored.CNI(ctx, state, namespace)
	if err != nil {
		return nil, err
	}
	return &record.Stored, nil
}

func (r Request) noCNIRecord(cause error) error {
	return fmt.Errorf("there is no usable record of a CNI stage in namespace %q (%w)\nRun this with the flags of the first install:\n  %s | kubectl apply -f -",
		r.Namespace, cause, CNICommand("install", r.Namespace))
}

// guardOtherCNI refuses to act beside another copy of the plugin, as both would write the same files on each node.
func (r Request) guardOtherCNI(ctx context.Context) error {
	role, err := r.State.Get(ctx, objects.Reference(kinds(rbacGroup, "ClusterRole")[0], "", cniRole))
	switch {
	case apierrors.IsNotFound(err):
		return nil
	case apierrors.IsForbidden(err):
		return fmt.Errorf("%w\nThe CNI stage needs a cluster admin", err)
	case err != nil:
		return fmt.Errorf("reading ClusterRole %s: %w", cniRole, err)
	case role.GetLabels()[names.LabelStage] != string(names.StageCNI):
		return fmt.Errorf("another tool has installed the CNI plugin (ClusterRole %s is not ours), and a cluster has room for one; keep using that one, or remove it with that tool", cniRole)
	}
	if namespace := role.GetLabels()[names.LabelNamespace]; namespace != r.Namespace {
		return fmt.Errorf("the CNI stage is in namespace %q, and a cluster has room for one; pass --cni-namespace %[1]s", namespace)
	}
	return nil
}

// guardCNINamespace keeps privileged pods, and an account that reads every pod, out of a namespace that a team owns.
func (r Request) guardCNINamespace(ctx context.Context) error {
	const advice = "whoever can write the CNI stage's namespace is root on every node, so give it one of its own with --cni-namespace"
	if r.Namespace == metav1.NamespaceDefault || r.Namespace == names.PublicNamespace {
		return fmt.Errorf("namespace %q is shared; %s", r.Namespace, advice)
	}
	if r.Client == nil {
		return nil
	}
	switch _, err := stored.SetupCopy(ctx, r.State, r.Namespace); {
	case failedRead(err):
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
			return fmt.Errorf("cannot tell whether namespace %q belongs to the control plane in %q: %w\nIf it does not, go ahead with --force",
				r.Namespace, plane.Namespace, plane.Err)
		}
	}
	return err
}

// guardCNIStage is guardCNINamespace for the other order of events, in which the CNI stage came first.
func (r SetupRequest) guardCNIStage(ctx context.Context, record *config.Setup) error {
	role, err := r.State.Get(ctx, objects.Reference(kinds(rbacGroup, "ClusterRole")[0], "", cniRole))
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("reading ClusterRole %s: %w", cniRole, err)
	}
	namespace := role.GetLabels()[names.LabelNamespace]
	if role.GetLabels()[names.LabelStage] == string(names.StageCNI) && (record.Namespace == namespace || slices.Contains(record.DataPlaneNamespaces, namespace)) {
		return fmt.Errorf("namespace %q holds the CNI stage, and whoever can write it is root on every node; name another for the control plane and its mesh", namespace)
	}
	return nil
}

func storedCNI(ctx context.Context, state stored.Source, namespace string) (release, error) {
	record, err := cniRecord(ctx, state, namespace)
	if err != nil {
		return release{}, err
	}
	choices, err := storedChoices(values.SchemaOf[values.CNI](), *record)
	return cniRelease(namespace, *record, choices), err
}

// ExpectedCNI returns the CNI stage that the record in a namespace stands for. With none there, the error is NotFound.
func ExpectedCNI(ctx context.Context, state stored.Source, namespace string) (objects.List, error) {
	stage, err := storedCNI(ctx, state, namespace)
	if err != nil {
		return nil, err
	}
	return stage.render()
}

// CNISettings returns the values that the installed CNI stage runs with, and its record.
func CNISettings(ctx context.Context, state stored.Source, namespace string) (*values.CNI, config.Stored, error) {
	stage, err := storedCNI(ctx, state, namespace)
	if err != nil {
		return nil, config.Stored{}, err
	}
	settings, err := resolve[values.CNI](stage)
	return settings, stage.stored, err
}

// liveCNI returns references to what the cluster holds of the stage, but for the Namespace. The DaemonSet comes
// first: its pods take the plugin off each node as they stop, and a plugin without its role fails every new pod.
func liveCNI(ctx context.Context, client *cluster.Client, namespace string) (objects.List, error) {
	inside, err := listLabelled(ctx, client, slices.Concat(kinds("apps/v1", "DaemonSet"), kinds("v1", "ServiceAccount", "ConfigMap")), namespace, namespace, names.StageCNI)
	if err != nil {
		return nil, err
	}
	outside, err := listLabelled(ctx, client, kinds(rbacGroup, "ClusterRoleBinding", "ClusterRole"), "", namespace, names.StageCNI)
	return append(inside, outside...), err
}

// PruneCNI returns references to the objects of the CNI stage that this version no longer renders.
func PruneCNI(ctx context.Context, r Request) (objects.List, error) {
	if err := r.guardOtherCNI(ctx); err != nil {
		return nil, err
	}
	stage, err := storedCNI(ctx, r.State, r.Namespace)
	switch {
	case stored.Absent(err):
		return nil, r.noCNIRecord(err)
	case err != nil:
		return nil, err
	case stage.stored.Version != version.String():
		return nil, fmt.Errorf("the CNI stage is at version %s and this CLI is %s; prune with the CLI of that version, or first run:\n  %s | kubectl apply -f -",
			stage.stored.Version, version.String(), CNICommand("upgrade", r.Namespace))
	}
	expected, err := stage.render()
	if err != nil {
		return nil, err
	}
	live, err := liveCNI(ctx, r.Client, r.Namespace)
	return live.Filter(func(object *unstructured.Unstructured) bool { return !expected.Has(object) }), err
}

// UninstallCNI returns references to delete to remove the CNI stage.
func UninstallCNI(ctx context.Context, r UninstallRequest) (*Plan, error) {
	if err := r.guardOtherCNI(ctx); err != nil {
		return nil, err
	}
	live, err := liveCNI(ctx, r.Client, r.Namespace)
	if err != nil {
		return nil, err
	}
	plan := &Plan{Objects: live}
	if len(live) > 0 {
		if err := r.guardCNIUsers(ctx, plan); err != nil {
			return nil, err
		}
	}
	if record, err := cniRecord(ctx, r.State, r.Namespace); err == nil && record.Helm {
		plan.notef("A Helm release manages this stage; 'helm uninstall' also removes its history.")
	}
	reference := objects.Reference(kinds("v1", "Namespace")[0], "", r.Namespace)
	namespace, err := r.State.Get(ctx, reference)
	switch {
	case apierrors.IsNotFound(err):
		return plan, nil
	case err != nil:
		return nil, fmt.Errorf("reading Namespace %s: %w", r.Namespace, err)
	case r.KeepNamespace || namespace.GetLabels()[names.LabelStage] != string(names.StageCNI):
		return plan, nil
	}
	others, err := r.otherContents(ctx, live)
	if len(others) > 0 {
		plan.notef("Namespace %q is kept, as it still holds %s%s.", r.Namespace, others[0], andMore(len(others)-1))
	} else {
		plan.Objects = append(plan.Objects, reference)
	}
	return plan, err
}

// guardCNIUsers refuses while a pod has a proxy and no init container to redirect its traffic.
func (r UninstallRequest) guardCNIUsers(ctx context.Context, plan *Plan) error {
	if r.Force {
		return nil
	}
	list, err := r.Client.CoreV1().Pods("").List(ctx, metav1.ListOptions{
		LabelSelector: names.LabelNamespace + ",!" + names.LabelComponent,
		FieldSelector: "status.phase!=Succeeded,status.phase!=Failed",
	})
	if err != nil {
		return fmt.Errorf("cannot tell whether pods depend on the CNI plugin: %w; or go ahead with --force", err)
	}
	pods := slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool {
		return pod.DeletionTimestamp != nil || cluster.Finished(&pod) || cluster.ProxyContainer(&pod) == nil ||
			slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == names.InitContainer })
	})
	if len(pods) > 0 {
		return fmt.Errorf("%d meshed pods depend on the CNI plugin, and could not start again without it. Upgrade both stages of their control plane with --linkerd-cni-enabled=false, then restart them; or go ahead with --force:\n%s",
			len(pods), restartCommands(pods, renewCommand))
	}
	records, err := stored.Records(ctx, r.Client)
	for _, record := range records {
		if record.CNIEnabled {
			plan.notef("The control plane in namespace %q expects the plugin: its new meshed pods will not start until both its stages have --linkerd-cni-enabled=false.", record.Namespace)
		}
	}
	return err
}
