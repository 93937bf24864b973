package policies

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/metadata"

	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/inspect"
	"example.com/linkerd/cli/internal/lookup"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/pkg/inject"
)

// A Source is a cluster, or files that stand for one.
type Source interface {
	// Pods returns a target's pods, at least one.
	Pods(ctx context.Context, target inspect.Target) ([]corev1.Pod, error)
	// Workload returns a target with all that bears on its policy. It is an error if any of that may not be read.
	Workload(ctx context.Context, target inspect.Target) (*Workload, error)
	// Notes returns, as sentences for the user, what the answers so far have assumed.
	Notes() []string
}

// A Workload is the pods of a target, with the policy of their namespace.
type Workload struct {
	inspect.Target

	Pods   []corev1.Pod
	Policy *Policy
	Around Surroundings

	// metadata looks up the callers that the policy names. It is nil for files, which have accounts in its place.
	metadata metadata.Interface
	accounts lookup.FileAccounts
}

// checkMembers refuses pods with a proxy whose policy does not come from this control plane, so that they are not taken for unguarded.
func (s *Settings) checkMembers(pods []corev1.Pod) error {
	for i := range pods {
		switch pod, plane := &pods[i], pods[i].Labels[names.LabelNamespace]; {
		case inject.ProxyContainer(&pod.Spec) == nil:
		case plane != s.Mesh.Namespace:
			return fmt.Errorf("the proxy of pod %s belongs to the control plane in the namespace %q; name that with --linkerd-namespace",
				pod.Name, plane)
		case s.Setup != nil && !s.Setup.Covers(pod.Namespace):
			return fmt.Errorf("pod %s has a proxy, but its control plane does not cover the namespace %s; see 'linkerd check data-plane'",
				pod.Name, pod.Namespace)
		}
	}
	return nil
}

// Live is the Source for a cluster.
type Live struct {
	Client *cluster.Client
	// Plane is the control plane's namespace.
	Plane string

	notes []string
}

// Pods implements Source.
func (l *Live) Pods(ctx context.Context, target inspect.Target) ([]corev1.Pod, error) {
	pods, err := target.Pods(ctx, l.Client)
	if !apierrors.IsNotFound(err) {
		return pods, err
	}
	// The API server says the same of a misspelt namespace as of a misspelt name.
	named := lookup.Object(target)
	if missing, _ := lookup.Find(ctx, l.Client.Metadata, named); missing != nil && (missing.Object != named || missing.Nearest != "") {
		err = fmt.Errorf("%w; %s", err, missing)
	}
	return nil, err
}

// Notes implements Source.
func (l *Live) Notes() []string { return l.notes }

// Workload implements Source.
func (l *Live) Workload(ctx context.Context, target inspect.Target) (*Workload, error) {
	pods, err := l.Pods(ctx, target)
	if err != nil {
		return nil, err
	}
	settings, err := ReadSettings(ctx, l.Client, l.Plane, pods)
	if err != nil {
		return nil, err
	}
	if settings.Assumed != "" {
		l.notes = append(l.notes, settings.Assumed)
	}
	if err := settings.checkMembers(pods); err != nil {
		return nil, err
	}
	workload := &Workload{Target: target, Pods: pods, metadata: l.Client.Metadata}
	if workload.Policy, err = settings.Read(ctx, l.Client, target.Namespace); err != nil {
		return nil, err
	}
	if err := workload.Policy.Err(); err != nil {
		return nil, err
	}
	workload.Around, err = settings.ReadSurroundings(ctx, l.Client, target.Namespace)
	return workload, err
}
