package install

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
)

const (
	// parallelTunnels bounds the port-forwards that are open at once.
	parallelTunnels = 16
	// listedWorkloads bounds a message.
	listedWorkloads = 50
)

// meshedPods returns the pods of a mesh that have not finished. Where some lists are forbidden, it returns the rest with that error.
func meshedPods(ctx context.Context, client *cluster.Client, setup *config.Setup) ([]corev1.Pod, error) {
	var pods []corev1.Pod
	var refusals []error
	for _, namespace := range setup.Watched() {
		list, err := client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{
			LabelSelector: names.LabelNamespace + "=" + setup.Namespace + ",!" + names.LabelComponent,
			FieldSelector: "status.phase!=Succeeded,status.phase!=Failed",
		})
		if apierrors.IsForbidden(err) {
			refusals = append(refusals, err)
			continue
		} else if err != nil {
			return nil, fmt.Errorf("listing the meshed pods: %w", err)
		}
		pods = append(pods, slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return cluster.Finished(&pod) })...)
	}
	return pods, errors.Join(refusals...)
}

// holdsNoCertificate reports a pod whose proxy does not run, and so will get a new certificate if it ever does.
func holdsNoCertificate(pod *corev1.Pod) bool {
	proxy := cluster.ProxyContainer(pod)
	statuses := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	return pod.Status.PodIP == "" || proxy == nil || slices.ContainsFunc(statuses, func(status corev1.ContainerStatus) bool {
		return status.Name == proxy.Name && (status.State.Waiting != nil || status.State.Terminated != nil)
	})
}

// guardProxies refuses a change of roots or issuer that a running proxy would not survive.
func (r ControlPlaneRequest) guardProxies(ctx context.Context, setup *config.Setup, before, after trust) error {
	newIssuer := before.issuer != nil && !before.issuer.Cert.Equal(after.issuer.Cert)
	dropsRoot := slices.ContainsFunc(before.roots, func(root *x509.Certificate) bool { return !pki.Contains(after.roots, root) })
	if r.Force || !newIssuer && !dropsRoot {
		return nil
	}
	if r.Client == nil {
		return errors.New("this changes the mesh's issuer or drops a trust anchor, and without the cluster there is no telling whether a running proxy would be cut off; use the cluster, or --force")
	}
	pods, err := meshedPods(ctx, r.Client, setup)
	if err != nil {
		return fmt.Errorf("cannot tell whether a running proxy would be cut off: %w\nAsk someone who may list the meshed pods to run this, or go ahead with --force", err)
	}
	problems := make([]error, len(pods))
	var group errgroup.Group
	group.SetLimit(parallelTunnels)
	for i := range pods {
		group.Go(func() error {
			problems[i] = r.survives(ctx, &pods[i], after, dropsRoot)
			return nil
		})
	}
	_ = group.Wait() // the results are in problems
	var cutOff []corev1.Pod
	var first error
	for i, problem := range problems {
		if problem != nil {
			if cutOff = append(cutOff, pods[i]); first == nil {
				first = fmt.Errorf("pod %s/%s %w", pods[i].Namespace, pods[i].Name, problem)
			}
		}
	}
	if first == nil {
		return nil
	}
	return fmt.Errorf("this step would cut off %d running proxies: %w\nRestart these first, or go ahead with --force:\n%s\n"+
		"A workload made with 'inject --manual' has its old proxy in its file. For each such file, run:\n  linkerd uninject FILE | %s",
		len(cutOff), first, restartCommands(cutOff, renewCommand), Command("inject --manual", r.Namespace)+" - | kubectl apply -f -")
}

// survives reports why a pod's proxy could not work with the new roots and issuer.
func (r ControlPlaneRequest) survives(ctx context.Context, pod *corev1.Pod, after trust, dropsRoot bool) error {
	if cluster.ProxyContainer(pod) == nil {
		return nil
	}
	anchors, err := pki.ParseCerts([]byte(cluster.ProxyEnv(pod, "LINKERD2_PROXY_IDENTITY_TRUST_ANCHORS")))
	if err != nil {
		return fmt.Errorf("has unreadable trust anchors: %w", err)
	}
	if after.issuer != nil && after.issuer.Verify(anchors, r.Now) != nil {
		return errors.New("does not trust the new issuer")
	}
	// A proxy holds a certificate from one of its own anchors, and one that has not started will get a new one.
	dropped := func(root *x509.Certificate) bool { return !pki.Contains(after.roots, root) }
	if !dropsRoot || holdsNoCertificate(pod) || !slices.ContainsFunc(anchors, dropped) {
		return nil
	}
	chain, err := r.Client.ProxyChain(ctx, pod)
	if err != nil {
		// A short-lived pod, such as a CronJob's, may have ended since it was listed.
		latest, readErr := r.Client.CoreV1().Pods(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(readErr) || readErr == nil && latest.UID == pod.UID && (cluster.Finished(latest) || holdsNoCertificate(latest)) {
			return nil
		}
		return fmt.Errorf("did not show its certificate: %w", err)
	}
	if _, err := chain[0].Verify(x509.VerifyOptions{Roots: pki.Pool(after.roots...), Intermediates: pki.Pool(chain[1:]...), CurrentTime: r.Now}); err != nil {
		return errors.New("still holds a certificate from the old trust anchor")
	}
	return nil
}

// renewCommand gives a pod the proxy that it would get today, which for a manual sidecar takes more than a restart.
func renewCommand(pod *metav1.ObjectMeta) string { return cluster.RenewCommand(pod, nil) }

// restartCommands returns one line for each workload of the pods.
func restartCommands(pods []corev1.Pod, command func(*metav1.ObjectMeta) string) string {
	commands := map[string]bool{}
	for i := range pods {
		commands["  "+command(&pods[i].ObjectMeta)] = true
	}
	lines := slices.Sorted(maps.Keys(commands))
	if len(lines) > listedWorkloads {
		lines = append(lines[:listedWorkloads], fmt.Sprintf("  # and %d more", len(lines)-listedWorkloads))
	}
	return strings.Join(lines, "\n")
}
