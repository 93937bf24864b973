package rotation

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/inventory"
	"example.com/linkerd/cli/internal/stage"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/meshpod"
	"example.com/linkerd/internal/pki"
	"example.com/linkerd/pkg/inject"
)

// parallelTunnels bounds the port-forwards that are open at once.
const parallelTunnels = 16

// holdsNoCertificate reports a pod whose proxy does not run, and so will get a new certificate if it ever does.
func holdsNoCertificate(pod *corev1.Pod) bool {
	proxy := inject.ProxyContainer(&pod.Spec)
	statuses := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	return pod.Status.PodIP == "" || proxy == nil || slices.ContainsFunc(statuses, func(status corev1.ContainerStatus) bool {
		return status.Name == proxy.Name && (status.State.Waiting != nil || status.State.Terminated != nil)
	})
}

// guardProxies refuses a change of roots or issuer that a running proxy would not survive.
func (r Mesh) guardProxies(ctx context.Context, setup *config.Setup, before, after trust) error {
	newIssuer := before.issuer != nil && !before.issuer.Cert.Equal(after.issuer.Cert)
	dropsRoot := slices.ContainsFunc(before.roots, func(root *x509.Certificate) bool { return !pki.Contains(after.roots, root) })
	if r.Force || !newIssuer && !dropsRoot {
		return nil
	}
	if r.Client == nil {
		return errors.New("this changes the mesh's issuer or drops a trust anchor, " +
			"and without the cluster there is no telling whether a running proxy would be cut off; use the cluster, or --force")
	}
	pods, err := r.meshedPods(ctx, setup)
	if err != nil {
		return err
	}
	problems := make([]error, len(pods))
	var group errgroup.Group
	group.SetLimit(parallelTunnels)
	for i := range pods {
		group.Go(func() error {
			problems[i] = r.checkProxy(ctx, &pods[i], after, dropsRoot)
			return nil
		})
	}
	_ = group.Wait() // the results are in problems
	return r.refuseCutOff(pods, problems)
}

func (r Mesh) meshedPods(ctx context.Context, setup *config.Setup) ([]corev1.Pod, error) {
	pods, err := inventory.MeshedPods(ctx, r.Client, setup)
	if err != nil {
		return nil, fmt.Errorf("cannot tell whether a running proxy would be cut off: %w\n"+
			"Ask someone who may list the meshed pods to run this, or go ahead with --force", err)
	}
	return pods, nil
}

// refuseCutOff returns an error with the restarts to do first, if any pod has a problem at its own index in problems.
func (r Mesh) refuseCutOff(pods []corev1.Pod, problems []error) error {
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
		len(cutOff), first, inventory.RestartCommands(cutOff, inventory.RenewCommand), stage.Command("inject --manual", r.Namespace)+
			" - | kubectl apply -f -")
}

// checkProxy reports why a pod's proxy could not work with the new roots and issuer.
func (r Mesh) checkProxy(ctx context.Context, pod *corev1.Pod, after trust, dropsRoot bool) error {
	if inject.ProxyContainer(&pod.Spec) == nil {
		return nil
	}
	anchors, err := pki.ParseCerts([]byte(meshpod.Setting(pod, "IDENTITY_TRUST_ANCHORS")))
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
		if apierrors.IsNotFound(readErr) ||
			readErr == nil && latest.UID == pod.UID && (cluster.Finished(latest) || holdsNoCertificate(latest)) {
			return nil
		}
		return fmt.Errorf("did not show its certificate: %w", err)
	}
	if _, err := chain[0].Verify(x509.VerifyOptions{Roots: pki.Pool(after.roots...), Intermediates: pki.Pool(chain[1:]...),
		CurrentTime: r.Now}); err != nil {
		return errors.New("still holds a certificate from the old trust anchor")
	}
	return nil
}
