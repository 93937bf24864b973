package takeover

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/linkerd/cli/internal/migrate/move"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/internal/names"
)

// Finish returns the script that replaces upstream's control plane, and then the bridge, with an ordinary install.
// After an interruption it prints what is still to do.
func (in *Install) Finish(ctx context.Context, skipChecks bool) (string, error) {
	p, err := in.finalPlan(ctx, skipChecks)
	if err != nil {
		return "", err
	}
	shared, err := in.shared(ctx)
	if err != nil {
		return "", err
	}
	plugin, err := in.readCNI(ctx, p)
	if err != nil {
		return "", err
	}
	releases, _, err := in.helmReleases(ctx, plugin)
	if err != nil {
		return "", err
	}
	theirs, _, err := in.upstreamOnly(ctx)
	if err != nil {
		return "", err
	}

	s := in.newScript("Step 3 of 3: remove upstream's control plane. THERE IS NO WAY BACK. The script holds private keys.", move.Finishing)
	if len(releases) > 0 {
		s.explain("Helm finds a release by this label. Without it, 'helm uninstall' cannot delete what is now ours.")
	}
	for _, release := range releases {
		s.run(remedy.Kubectl("label", "--overwrite", "secrets,configmaps", "-n", release.Namespace, "-l", "owner=helm,name="+release.Name,
			"owner="+move.RetiredOwner))
	}
	if len(theirs) > 0 {
		s.replaceWebhooks(p, theirs)
	}
	s.explain("This is the ordinary install, apart from the objects that direct clients to it.")
	early := slices.Concat(shared, p.objects.Filter(func(object *unstructured.Unstructured) bool { return !directsClients(object) }))
	s.apply(early)
	s.awaitRollout(move.Components()...)
	s.explain("Clients move from the bridge to the ordinary install.")
	s.apply(p.objects.Filter(directsClients))
	kept := slices.Concat(shared, p.objects)
	for _, service := range move.ProxyServices() {
		if p.objects.Find("Service", service.Name) == nil {
			s.point(service.Name, service.Component)
			kept = append(kept, objects.Reference(corev1.SchemeGroupVersion.WithKind("Service"), in.Namespace, service.Name))
		}
	}
	s.explain("The objects that were upstream's lose its marks and keys.")
	if err := s.disown(ctx, kept); err != nil {
		return "", err
	}
	if err := s.replaceCNI(ctx, plugin); err != nil {
		return "", err
	}
	s.awaitDNS()
	s.removeBridge(",!" + names.LabelStage)
	s.run(s.record(move.Finished))
	return s.end("Finished. To see what is left to remove, and when: " + in.checkCommand())
}

// finalPlan asks for no report once the last step has begun, because stopping halfway would be the greater risk.
func (in *Install) finalPlan(ctx context.Context, skipChecks bool) (*plan, error) {
	if err := in.require("finish", move.Switched, move.Finishing); err != nil {
		return nil, err
	}
	if in.committed() {
		return in.plan(ctx)
	}
	in.beforeFinish = true
	p, err := in.safePlan(ctx)
	if err == nil && !skipChecks {
		err = in.requireHealthy(ctx)
	}
	return p, err
}

// replaceWebhooks registers ours before upstream's go, since a pod that is admitted in a gap would have no proxy.
func (s *script) replaceWebhooks(p *plan, theirs objects.List) {
	s.explain("The bridge starts to inject and validate. Its proxies dial a Service that upstream does not have.")
	destination := p.objects.Find("Service", names.Workload(names.Destination)).DeepCopy()
	set(destination, move.Bridge(names.Destination), "spec", "selector", names.LabelComponent)
	s.apply(objects.List{destination})
	var webhooks objects.List
	for _, configuration := range p.objects.Filter(isWebhookConfiguration) {
		webhooks = append(webhooks, callingBridge(configuration))
	}
	s.apply(webhooks)
	s.explain("Upstream's webhooks go, and once every API server has seen that, so does the rest of its control plane.")
	for _, object := range theirs.Filter(isWebhookConfiguration) {
		s.remove(object)
	}
	s.run(remedy.Program("sleep", "5"))
	for _, object := range theirs {
		if object.GetKind() == "Deployment" {
			// Its pods have our labels, so they must be gone before a Service selects those again.
			s.remove(object, "--cascade=foreground", rolloutTimeout)
		} else if !isWebhookConfiguration(object) {
			s.remove(object)
		}
	}
}
