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

// An optIn is what the linkerd.io/inject of a pod and its namespace come to.
type optIn struct {
	// mode is the most specific valid value, if there is one.
	mode string
	// invalid holds the values that are not valid, and invalidFirst says that the most specific value is one of them.
	invalid      []Problem
	invalidFirst bool
}

// readOptIn passes over a value that is not valid, so that a slip on a pod never takes it out of its namespace's mesh.
func readOptIn(pod *metadata, namespace *metav1.ObjectMeta) (o optIn) {
	places := [...]Place{OnPod, OnPod, OnNamespace, OnNamespace}
	for i, values := range [...]map[string]string{pod.Annotations, pod.Labels, namespace.Annotations, namespace.Labels} {
		value, set := values[names.Inject]
		if !set {
			continue
		}
		if err := injectValue.check(value); err != nil {
			o.invalid = append(o.invalid, Problem{Key: names.Inject, Place: places[i], Message: err.Error()})
			o.invalidFirst = o.invalidFirst || o.mode == ""
		} else if o.mode == "" {
			o.mode = value
		}
	}
	return o
}

func decide(p *pod, request *Request) (Decision, optIn) {
	choice := readOptIn(p.Metadata, &request.Namespace)
	asks := choice.mode == enabled || choice.mode == ingress
	decision := Decision{Requested: asks || choice.invalidFirst || request.Manual && choice.mode == ""}
	switch {
	case p.Spec.has(ProxyContainerName):
		decision.Skip, decision.Reason = SkipInjected, "it has a proxy already"
	case choice.invalidFirst && !asks:
		decision.Skip, decision.Reason = SkipInvalidValue, choice.invalid[0].String()
	case choice.mode == disabled:
		decision.Skip, decision.Reason = SkipDisabled, names.Inject+" is disabled"
	case !decision.Requested:
		decision.Skip, decision.Reason = SkipNotRequested, "neither it nor its namespace has "+names.Inject
	case !request.Probe:
		decision.Skip, decision.Reason = obstacle(p, &request.Namespace)
	}
	return decision, choice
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
		if c.Name == names.InitContainer || c.Name == names.ValidatorContainer {
			return SkipOtherSidecar, fmt.Sprintf("its container %s is left from an earlier proxy; run linkerd uninject", quote(c.Name))
		}
		if c.Name == "istio-proxy" || c.Name == "istio-init" || isMeshImage(c.Image) {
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
	return name == lockVolume || name == identityVolume || name == tokenVolume || name == podInfoVolume
}
