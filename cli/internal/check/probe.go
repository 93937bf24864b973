package check

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/internal/names"
)

// kubeletPort is the one port that managed clusters leave open from the API server to pods and that needs no root.
const kubeletPort = 10250

// probePod returns a pod that asks for a proxy, and that no Pod Security level or quota rule objects to.
func probePod(namespace string) *corev1.Pod {
	small := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("10m"), corev1.ResourceMemory: resource.MustParse("16Mi")}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "linkerd-probe-", Namespace: namespace, Annotations: map[string]string{names.Inject: "enabled"}},
		Spec: corev1.PodSpec{
			SecurityContext: &corev1.PodSecurityContext{RunAsNonRoot: new(true), SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}},
			Containers: []corev1.Container{{
				Name: "probe", Image: "registry.k8s.io/pause:3.10",
				Resources:       corev1.ResourceRequirements{Requests: small, Limits: small},
				SecurityContext: &corev1.SecurityContext{AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}},
			}},
		},
	}
}

// admit sends a pod through admission as a dry run, and reports whether it came back with a proxy.
func (s *subject) admit(ctx context.Context, pod *corev1.Pod) (injected bool, err error) {
	admitted, err := s.client.CoreV1().Pods(pod.Namespace).Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err == nil && cluster.ProxyContainer(admitted) != nil, err
}

// undecided reports a dry run on which admission gave no verdict. A webhook that fails or refuses is one, whatever its code.
func undecided(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		return err != nil
	}
	code := status.ErrStatus.Code
	return (code == http.StatusTooManyRequests || code >= http.StatusInternalServerError) && !strings.Contains(status.Error(), `webhook "`)
}

func (s *subject) webhookInjects(ctx context.Context) error {
	setup, err := s.setup()
	if err != nil {
		return err
	}
	if !setup.HasWebhook() {
		flags := []string{"--data-plane-namespaces ''", "--no-namespace"}
		if setup.CNIEnabled {
			flags = append(flags, "--linkerd-cni-enabled")
		}
		if setup.Viz {
			flags = append(flags, "--viz")
		}
		return skipf("a self-service install has no webhook, so pods join by 'linkerd inject --manual'; to add one, a cluster admin runs the first command, and you the second").
			fixedBy(apply("install setup", s.Namespace, flags...), s.repair(names.StageControlPlane))
	}
	pod := probePod(s.Namespace)
	pod.Labels = map[string]string{names.LabelProbe: "true"}
	pod.Spec.ServiceAccountName = names.Workload(names.Injector)
	injected, err := s.admit(ctx, pod)
	switch message := fmt.Sprint(err); {
	case injected:
		return nil
	case err == nil:
		return failf("a dry-run pod that asks for a proxy came back without one: the webhook is missing, does not match it, or is set to ignore failures and cannot be reached").
			fixedBy(s.repair(names.StageSetup)).waiting(briefly)
	case !strings.Contains(message, names.Injector+".linkerd.io"):
		if apierrors.IsForbidden(err) || undecided(err) {
			return err
		}
		return unverifiedf("the cluster refuses the dry-run pod for a reason of its own: %v", err)
	case strings.Contains(message, "denied the request"):
		return failf("the injector refuses a plain pod: %v", err).fixedBy(s.repair(names.StageControlPlane)).waiting(briefly)
	case strings.Contains(message, "x509:") || strings.Contains(message, "certificate"):
		return failf("the API server and the injector do not trust each other: %v", err).fixedBy(s.repairBoth()...).waiting(briefly)
	}
	return s.unreachable(ctx, err).waiting(briefly)
}

// unreachable tells an injector that is down from one that the network keeps the API server from.
func (s *subject) unreachable(ctx context.Context, cause error) *finding {
	pods, _ := s.replicasServing("https")
	if len(pods) == 0 || failed(s.planeEndpoints(ctx)) || failed(inStage(names.StageControlPlane, (*subject).objectsUnchanged)(s, ctx)) {
		return failf("the API server finds no injector to call: %v", cause).fixedBy(s.repair(names.StageControlPlane))
	}
	if failed(inStage(names.StageSetup, (*subject).objectsUnchanged)(s, ctx)) {
		return failf("the API server cannot call the injector: %v", cause).fixedBy(s.repair(names.StageSetup))
	}
	port, _ := cluster.NamedPort("https", pods[0].Spec.Containers...)
	problem := failf("the injector is ready, and the API server cannot reach it: %v; open port %d in the firewall or NetworkPolicy between them, or move to a port that is open", cause, port)
	if port == kubeletPort {
		return problem.fixedBy("kubectl get networkpolicy -n " + s.Namespace)
	}
	return problem.fixedBy(s.repair(names.StageControlPlane, fmt.Sprint("--set webhook.port=", kubeletPort)))
}
