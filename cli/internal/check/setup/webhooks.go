package setup

import (
	"context"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.com/linkerd/cli/internal/check/drift"
	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/check/stages"
	"example.com/linkerd/cli/internal/check/trust"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/internal/names"
)

// setupSelectors tolerates the exclusions that others add to a webhook, up to the point where they defeat it.
func setupSelectors(ctx context.Context, s *snapshot.Snapshot) error {
	callers, err := trust.Callers(s)
	if err != nil {
		return err
	}
	setup, _ := s.Setup()
	existing, err := s.AllNamespaces()
	if err != nil {
		return err
	}
	covered, _ := s.CoveredBy(setup)
	namespaces := slices.Concat(existing, covered)
	return finding.Each(callers, func(object *unstructured.Unstructured) error {
		want, err := objects.As[trust.Caller](object)
		if err != nil {
			return err
		}
		live, err := snapshot.LiveAs[trust.Caller](ctx, s, object)
		if err != nil {
			return err
		}
		liveObject, _ := s.Get(ctx, object)
		fix := append(remedy.RemoveFields(object, stages.Pointers(object, liveObject, drift.Narrowed)), s.Repair(names.StageSetup))
		return finding.Each(want.Webhooks, func(wanted admissionv1.MutatingWebhook) error {
			i := slices.IndexFunc(live.Webhooks, func(w admissionv1.MutatingWebhook) bool { return w.Name == wanted.Name })
			if i < 0 {
				return nil
			}
			if problem := compareSelectors(wanted, live.Webhooks[i], namespaces); problem != nil {
				problem.Text = "webhook " + wanted.Name + " of " + objects.Describe(object) + " " + problem.Text
				return problem.FixedBy(fix...)
			}
			return nil
		})
	})
}

func compareSelectors(want, live admissionv1.MutatingWebhook, namespaces []metav1.ObjectMeta) *finding.Finding {
	var plain map[string]string
	if want.ObjectSelector != nil {
		plain = want.ObjectSelector.MatchLabels
	}
	if snapshot.Selects(want.ObjectSelector, plain) && !snapshot.Selects(live.ObjectSelector, plain) {
		return finding.Failf("has an objectSelector that leaves out ordinary objects")
	}
	var wanted, kept int
	var asking []string
	for _, namespace := range namespaces {
		if !snapshot.Selects(want.NamespaceSelector, namespace.Labels) {
			continue
		}
		wanted++
		if snapshot.Selects(live.NamespaceSelector, namespace.Labels) {
			kept++
		} else if snapshot.NamespaceAsks(namespace) {
			asking = finding.AppendNew(asking, namespace.Name)
		}
	}
	switch {
	case wanted > 0 && kept == 0:
		return finding.Failf("has a namespaceSelector that matches no namespace in its scope")
	case len(asking) > 0:
		return finding.Warnf("has a namespaceSelector that leaves out %s, where pods ask for a proxy", strings.Join(asking, ", "))
	}
	return nil
}

const policyBindings = "validatingadmissionpolicybindings"

// setupOrphans looks at every install's callers, since one that has lost its namespace hurts the whole cluster.
func setupOrphans(ctx context.Context, s *snapshot.Snapshot) error {
	return finding.Each([]schema.GroupVersionResource{
		admissionv1.SchemeGroupVersion.WithResource("mutatingwebhookconfigurations"),
		admissionv1.SchemeGroupVersion.WithResource("validatingwebhookconfigurations"),
		admissionv1.SchemeGroupVersion.WithResource(policyBindings),
		{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"},
	}, func(resource schema.GroupVersionResource) error {
		callers, err := s.ListMetadata(ctx, resource, "",
			metav1.ListOptions{LabelSelector: names.LabelStage + "=" + string(names.StageSetup) + "," + names.LabelNamespace})
		return finding.All(err, finding.Each(callers, func(caller metav1.ObjectMeta) error {
			home := caller.Labels[names.LabelNamespace]
			// The install's other policies refuse no pod, so they do no harm once it is gone.
			if resource.Resource == policyBindings && caller.Name != "linkerd-"+home+"-proxy-required" {
				return nil
			}
			namespace, err := s.Get(ctx, snapshot.CoreObject("Namespace", "", home))
			if !apierrors.IsNotFound(err) && (err != nil || namespace.GetDeletionTimestamp() == nil) {
				return err
			}
			orphan := fmt.Sprintf("%s/%s is an orphan: the API server still calls it, but its namespace %s is gone",
				strings.TrimSuffix(resource.Resource, "s"), caller.Name, home)
			uninstall := remedy.Linkerd("uninstall", "-l", home, "--force").Delete()
			// Only the caller does harm. The record beside it is all that is left of the admin's choices, so the fix keeps that.
			disconnect := remedy.On("delete", strings.TrimSuffix(resource.Resource, "s"), "", caller.Name)
			if home != s.Namespace {
				return finding.All(finding.Warnf("%s", orphan).FixedBy(disconnect),
					finding.Instead("to remove all that is left of that install", uninstall))
			}
			setup, err := s.Setup()
			if err != nil {
				return finding.All(finding.Failf("%s", orphan).FixedBy(disconnect),
					finding.Instead("to remove all that is left of the install", uninstall))
			}
			return finding.All(finding.Failf("%s", orphan).FixedBy(s.RestoreNamespace(setup)...),
				finding.Instead("that brings the install back; to finish removing it instead", uninstall))
		}))
	})
}
