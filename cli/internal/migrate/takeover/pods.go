package takeover

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/migrate/move"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/policies"
	"example.com/linkerd/internal/authz"
	"example.com/linkerd/internal/meshpod"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
	"example.com/linkerd/internal/version"
	"example.com/linkerd/pkg/inject"
)

const projectedToken = "/var/run/secrets/tokens/linkerd-identity-token" //nolint:gosec // This is a path.

func isTested(release string) bool {
	return release == version.Proxy || strings.HasPrefix(release, "stable-2.14.")
}

func (r *Report) examineControlPlane(ctx context.Context) error {
	if release := r.in.setting("linkerdVersion"); !isTested(release) {
		r.riskf(riskVersion, "The move has been tested from %s and stable-2.14, and not from %s. Upgrade upstream first, if you can.", version.Proxy, release)
	}
	for _, service := range move.ProxyServices() {
		selected, err := service.Selected(ctx, r.in.Client, r.in.Namespace)
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		if selected != service.Component && selected != move.Bridge(service.Component) {
			r.blockf("Service %s/%s is missing, or does not select by %s=%s. Restore it from upstream's manifests.",
				r.in.Namespace, service.Name, names.LabelComponent, service.Component)
		}
	}
	_, foreign, err := r.in.upstreamOnly(ctx)
	for _, object := range foreign {
		switch what := objects.Describe(object); {
		case object.GetKind() == "Deployment" || isWebhookConfiguration(object):
			r.blockf("%s lacks upstream's label %s=%s, so it would not be removed. Restore the label.", what, names.LabelNamespace, r.in.Namespace)
		case r.plan.objects.Has(object):
			r.riskf(riskCluster, "%s is not upstream's, and one of ours would overwrite it. Give it another name.", what)
		default:
			r.notef("%s is not upstream's own, so it stays. Remove it after the last step if it was only for upstream's control plane.", what)
		}
	}
	return err
}

// examineInjection finds the labels that would start to decide which pods get a proxy. Upstream reads only the annotation.
func (r *Report) examineInjection(context.Context) error {
	plane := r.cluster.DataPlane()
	if plane.Unread != nil {
		return fmt.Errorf("the report would be incomplete without every pod: %w", plane.Unread)
	}
	compare := func(what string, pod, namespace metav1.ObjectMeta) {
		ours := inject.Decide(&corev1.Pod{ObjectMeta: pod}, namespace).Requested
		pod.Labels, namespace.Labels = nil, nil
		if theirs := inject.Decide(&corev1.Pod{ObjectMeta: pod}, namespace).Requested; ours != theirs {
			r.riskf(riskInjection, "New pods of %s would %s a proxy, because the label %s counts here. Remove the label, or make the annotation agree.",
				what, map[bool]string{true: "start to get", false: "no longer get"}[ours], names.Inject)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(plane.Namespaces)) {
		if r.plan.setup.Covers(name) {
			compare("Namespace "+name, metav1.ObjectMeta{}, plane.Namespaces[name])
		}
	}
	for _, pod := range slices.Concat(plane.Meshed, plane.Plain) {
		if _, labelled := pod.Labels[names.Inject]; labelled {
			compare(snapshot.WorkloadOf(*pod).String(), *pod, plane.Namespaces[pod.Namespace])
		}
	}
	return nil
}

func (r *Report) examinePods(context.Context) error {
	settings, err := policies.NewSettings(r.plan.mesh, r.plan.setup)
	if err != nil {
		return err
	}
	trusting := map[string]bool{}
	for i := range r.pods {
		pod := &r.pods[i]
		owner := snapshot.WorkloadOf(pod.ObjectMeta)
		if !r.plan.setup.Covers(pod.Namespace) {
			r.blockf("%s is meshed in a namespace that this control plane leaves out, so its certificate would not be renewed. "+
				"Take it out of the mesh, or move it to another namespace.", owner)
		}
		if meshpod.Setting(pod, "IDENTITY_TOKEN_FILE") != projectedToken {
			r.blockf("%s has no projected token, so its certificate would not be renewed. "+
				"Restart it while upstream has identity.serviceAccountTokenProjection: true.", owner)
		}
		anchors := meshpod.Setting(pod, "IDENTITY_TRUST_ANCHORS")
		if _, known := trusting[anchors]; !known {
			roots, err := pki.ParseCerts([]byte(anchors))
			trusting[anchors] = err == nil && r.plan.issuer.Verify(roots, r.in.Now) == nil
		}
		if !trusting[anchors] {
			r.blockf("%s does not trust the present issuer. Restart it, so that it gets the present trust anchors.", owner)
		}
		if release := pod.Annotations["linkerd.io/proxy-version"]; !isTested(release) {
			r.riskf(riskVersion, "Some pods run the proxy %q, with which the move has not been tested. Restart them first, if you can.", release)
		}
		r.examineDefaultPolicy(settings, pod)
	}
	return nil
}

// examineDefaultPolicy compares two rules. Upstream follows the pod's annotation and its own setting as they are now.
// This control plane never goes below what the proxy started with, and does not follow an edited annotation.
func (r *Report) examineDefaultPolicy(settings *policies.Settings, pod *corev1.Pod) {
	read := meshpod.Read(pod, settings.Defaults)
	if !read.Meshed() {
		return
	}
	theirs := cmp.Or(pod.Annotations[inject.AnnotationDefaultInboundPolicy], r.in.setting("proxy.defaultInboundPolicy"))
	// No port is meant here, and this one is the least likely to have a setting of its own.
	ours := settings.Of(nil).Inbound(authz.Port{Pod: read, Number: math.MaxUint16}).GetLabels()["name"]
	if theirs != "" && ours != theirs {
		r.riskf(riskDefaultPolicy, "%s has the default policy %s now, and would have %s. Restart it first, with the policy that you mean in its annotation "+
			"or in upstream's values.", snapshot.WorkloadOf(pod.ObjectMeta), theirs, ours)
	}
}
