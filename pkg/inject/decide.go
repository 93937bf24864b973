package inject

import (
	"fmt"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"example.com/linkerd/internal/names"
)

const (
	enabled  = "enabled"
	disabled = "disabled"
	ingress  = "ingress"

	labelAdmissionWebhooks = prefix + "admission-webhooks"
)

var injectValue = oneOf(enabled, ingress, disabled)

// A Skip says why a pod gets no proxy.
type Skip string

// The reasons for a skip.
const (
	NotSkipped Skip = ""
	// SkipNotRequested is for a pod that neither asks for a proxy nor has a namespace that does.
	SkipNotRequested Skip = "not-requested"
	SkipDisabled     Skip = "disabled"
	// SkipInjected is for a pod that has its proxy already.
	SkipInjected     Skip = "already-injected"
	SkipInvalidValue Skip = "invalid-value"
	SkipNamespace    Skip = "excluded-namespace"
	SkipControlPlane Skip = "control-plane"
	SkipHostNetwork  Skip = "host-network"
	// SkipOtherSidecar is for a pod with another mesh's proxy, or with part of this one's.
	SkipOtherSidecar Skip = "other-sidecar"
	// SkipUnsupported is for a pod that would be invalid with a proxy, or whose proxy could not start.
	SkipUnsupported Skip = "unsupported"
)

// A Decision says whether a pod gets a proxy.
type Decision struct {
	// Requested says that the pod or its namespace asks for a proxy, or tries to with an invalid value.
	Requested bool
	Skip      Skip
	// Reason explains a skip, as a clause that starts in lower case.
	Reason string
}

// Refused reports whether the pod asks for a proxy and will run without one.
func (d Decision) Refused() bool {
	return d.Requested && d.Skip != NotSkipped && d.Skip != SkipInjected
}

// Decide says whether a pod asks for a proxy, and why it would not get one.
func Decide(pod *corev1.Pod, namespace metav1.ObjectMeta) Decision {
	if namespace.Name == "" {
		namespace.Name = pod.Namespace
	}
	decision, _ := decide(viewOf(pod), &Request{Namespace: namespace})
	return decision
}

// wish returns an object's linkerd.io/inject. The annotation outranks the label.
func wish(annotations, labels map[string]string) (value string, set bool) {
	if value, set = annotations[names.Inject]; !set {
		value, set = labels[names.Inject]
	}
	return value, set
}

// decide also returns the value of linkerd.io/inject that is in force.
func decide(p *pod, request *Request) (Decision, string) {
	own, ownSet := wish(p.Metadata.Annotations, p.Metadata.Labels)
	inherited, inheritedSet := wish(request.Namespace.Annotations, request.Namespace.Labels)
	mode := own
	if !ownSet {
		mode = inherited
	}
	decision := Decision{Requested: mode != disabled && (ownSet || inheritedSet || request.Manual)}
	switch {
	case p.Spec.has(ProxyContainerName):
		decision.Skip, decision.Reason = SkipInjected, "it has a proxy already"
	case mode == disabled:
		decision.Skip, decision.Reason = SkipDisabled, names.Inject+" is disabled"
	case !decision.Requested:
		decision.Skip, decision.Reason = SkipNotRequested, "neither it nor its namespace has "+names.Inject
	case ownSet && injectValue.check(own) != nil:
		decision.Skip, decision.Reason = SkipInvalidValue, fmt.Sprintf("%s: %v", names.Inject, injectValue.check(own))
	case inheritedSet && injectValue.check(inherited) != nil:
		decision.Skip, decision.Reason = SkipInvalidValue, fmt.Sprintf("%s on the namespace: %v", names.Inject, injectValue.check(inherited))
	case !request.Probe:
		decision.Skip, decision.Reason = obstacle(p, &request.Namespace)
	}
	return decision, mode
}

// obstacle returns what keeps a proxy out of a pod that asks for one.
func obstacle(p *pod, namespace *metav1.ObjectMeta) (Skip, string) {
	_, component := p.Metadata.Labels[names.LabelComponent]
	_, cni := p.Metadata.Labels[names.LabelCNI]
	_, mirror := p.Metadata.Annotations[corev1.MirrorPodAnnotationKey]
	account := p.Spec.ServiceAccountName
	switch {
	case namespace.Name == metav1.NamespaceSystem || namespace.Name == "cert-manager":
		return SkipNamespace, "the namespace " + namespace.Name + " is never injected"
	case namespace.Labels[labelAdmissionWebhooks] == disabled:
		return SkipNamespace, "its namespace is labelled " + labelAdmissionWebhooks + "=disabled"
	case component || cni:
		return SkipControlPlane, "its labels make it part of the control plane"
	case p.Spec.HostNetwork:
		return SkipHostNetwork, "it uses hostNetwork, where a proxy would capture the node's traffic"
	case mirror:
		return SkipUnsupported, "it is a static pod, which has no ServiceAccount token"
	case p.Spec.OS.Name == string(corev1.Windows) || p.Spec.NodeSelector[corev1.LabelOSStable] == string(corev1.Windows):
		return SkipUnsupported, "it runs on Windows, and the proxy needs Linux"
	case !every(strings.ReplaceAll(account, ".", ","), func(label string) bool { return len(label) <= validation.DNS1123LabelMaxLength }):
		return SkipUnsupported, tooLongAccount(account)
	}
	for c := range p.Spec.all {
		if c.Name == names.InitContainer || c.Name == names.ValidatorContainer || c.Name == "istio-proxy" || c.Name == "istio-init" || isMeshImage(c.Image) {
			return SkipOtherSidecar, fmt.Sprintf("its container %s is a mesh's proxy or init container", quote(c.Name))
		}
	}
	for _, volume := range p.Spec.Volumes {
		if isOurVolume(volume.Name) {
			return SkipUnsupported, fmt.Sprintf("the proxy needs the name of its volume %s; rename that", quote(volume.Name))
		}
	}
	return NotSkipped, ""
}

func tooLongAccount(account string) string {
	return fmt.Sprintf("the name of its ServiceAccount %s is too long for a mesh identity, which is a DNS name; use at most 63 characters", quote(account))
}

var meshImage = regexp.MustCompile(`(^|/)(linkerd(-io)?/proxy(-init)?|istio(-release)?/proxy(v2|_init)?)($|[:@])`)

func isMeshImage(image string) bool {
	return strings.Contains(image, "/proxy") && meshImage.MatchString(image)
}

func isOurVolume(name string) bool {
	return name == lockVolume || name == identityVolume || name == tokenVolume
}
