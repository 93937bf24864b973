package check

import (
	"context"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.com/linkerd/cli/internal/check/drift"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/internal/names"
)

// A caller is what makes the API server call a Service: a webhook configuration of either kind, or an APIService.
type caller struct {
	Webhooks []admissionv1.MutatingWebhook `json:"webhooks"`
	Spec     struct {
		Service  *admissionv1.ServiceReference `json:"service"`
		CABundle []byte                        `json:"caBundle"`
	} `json:"spec"`
}

func (c *caller) targets() []admissionv1.WebhookClientConfig {
	var targets []admissionv1.WebhookClientConfig
	for _, webhook := range c.Webhooks {
		targets = append(targets, webhook.ClientConfig)
	}
	if c.Spec.Service != nil {
		targets = append(targets, admissionv1.WebhookClientConfig{Service: c.Spec.Service, CABundle: c.Spec.CABundle})
	}
	return targets
}

// callers returns the setup stage's callers, as rendered.
func (s *subject) callers() (objects.List, error) {
	if _, err := s.withWebhook(); err != nil {
		return nil, err
	}
	expected, err := s.expectedSetup()
	return expected.Filter(func(object *unstructured.Unstructured) bool {
		return strings.HasSuffix(object.GetKind(), "WebhookConfiguration") || object.GetKind() == "APIService"
	}), err
}

// setupSelectors tolerates the exclusions that others add to a webhook, up to the point where they defeat it.
func (s *subject) setupSelectors(ctx context.Context) error {
	callers, err := s.callers()
	if err != nil {
		return err
	}
	setup, _ := s.setup()
	existing, err := s.allNamespaces()
	if err != nil {
		return err
	}
	covered, _ := s.coveredBy(setup)
	namespaces := slices.Concat(existing, covered)
	return each(callers, func(object *unstructured.Unstructured) error {
		want, err := objects.As[caller](object)
		if err != nil {
			return err
		}
		live, err := liveAs[caller](ctx, s, object)
		if err != nil {
			return err
		}
		liveObject, _ := s.Get(ctx, object)
		fix := append(removeFields(object, pointers(object, liveObject, drift.Narrowed)), s.repair(names.StageSetup))
		return each(want.Webhooks, func(wanted admissionv1.MutatingWebhook) error {
			i := slices.IndexFunc(live.Webhooks, func(w admissionv1.MutatingWebhook) bool { return w.Name == wanted.Name })
			if i < 0 {
				return nil
			}
			if problem := compareSelectors(wanted, live.Webhooks[i], namespaces); problem != nil {
				problem.text = "webhook " + wanted.Name + " of " + objects.Describe(object) + " " + problem.text
				return problem.fixedBy(fix...)
			}
			return nil
		})
	})
}

func compareSelectors(want, live admissionv1.MutatingWebhook, namespaces []metav1.ObjectMeta) *finding {
	var plain map[string]string
	if want.ObjectSelector != nil {
		plain = want.ObjectSelector.MatchLabels
	}
	if selects(want.ObjectSelector, plain) && !selects(live.ObjectSelector, plain) {
		return failf("has an objectSelector that leaves out ordinary objects")
	}
	var wanted, kept int
	var asking []string
	for _, namespace := range namespaces {
		if !selects(want.NamespaceSelector, namespace.Labels) {
			continue
		}
		wanted++
		if selects(live.NamespaceSelector, namespace.Labels) {
			kept++
		} else if namespaceAsks(namespace) {
			asking = appendNew(asking, namespace.Name)
		}
	}
	switch {
	case wanted > 0 && kept == 0:
		return failf("has a namespaceSelector that matches no namespace in its scope")
	case len(asking) > 0:
		return warnf("has a namespaceSelector that leaves out %s, where pods ask for a proxy", strings.Join(asking, ", "))
	}
	return nil
}

// setupOrphans looks at every install's callers, since one that has lost its namespace hurts the whole cluster.
func (s *subject) setupOrphans(ctx context.Context) error {
	return each([]schema.GroupVersionResource{
		admissionv1.SchemeGroupVersion.WithResource("mutatingwebhookconfigurations"),
		admissionv1.SchemeGroupVersion.WithResource("validatingwebhookconfigurations"),
		{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"},
	}, func(resource schema.GroupVersionResource) error {
		callers, err := s.listMetadata(ctx, resource, "", metav1.ListOptions{LabelSelector: names.LabelStage + "=" + string(names.StageSetup) + "," + names.LabelNamespace})
		return all(err, each(callers, func(caller metav1.ObjectMeta) error {
			home := caller.Labels[names.LabelNamespace]
			namespace, err := s.Get(ctx, objects.Reference(corev1.SchemeGroupVersion.WithKind("Namespace"), "", home))
			if !apierrors.IsNotFound(err) && (err != nil || namespace.GetDeletionTimestamp() == nil) {
				return err
			}
			orphan := fmt.Sprintf("%s/%s is an orphan: the API server still calls it, but its namespace %s is gone", strings.TrimSuffix(resource.Resource, "s"), caller.Name, home)
			uninstall := remove("uninstall", home, "--force")
			// Only the caller does harm. The record beside it is all that is left of the admin's choices, so the fix keeps that.
			disconnect := kubectl("delete", strings.TrimSuffix(resource.Resource, "s"), "", caller.Name)
			if home != s.Namespace {
				return all(warnf("%s", orphan).fixedBy(disconnect), s.instead("to remove all that is left of that install", uninstall))
			}
			setup, err := s.setup()
			if err != nil {
				return all(failf("%s", orphan).fixedBy(disconnect), s.instead("to remove all that is left of the install", uninstall))
			}
			return all(failf("%s", orphan).fixedBy(s.restoreNamespace(setup)...),
				s.instead("that brings the install back; to finish removing it instead", uninstall))
		}))
	})
}

// apiExtension finds an APIService with nothing behind it, which slows discovery and stops namespaces from being deleted.
func (s *subject) apiExtension(ctx context.Context) error {
	expected, err := s.expectedSetup()
	if err != nil {
		return err
	}
	extensions := ofKind(expected, "APIService")
	if len(extensions) == 0 {
		return skipf("the install registers no API extension")
	}
	return each(extensions, func(object *unstructured.Unstructured) error {
		group, _, _ := unstructured.NestedString(object.Object, "spec", "group")
		version, _, _ := unstructured.NestedString(object.Object, "spec", "version")
		// Every user may read discovery, and the API server passes this request on to the extension.
		err := s.client.Discovery().RESTClient().Get().AbsPath("/apis", group, version).MaxRetries(0).Do(ctx).Error()
		if err == nil || apierrors.IsForbidden(err) {
			return err
		}
		cause := "does not answer: " + err.Error()
		if live, err := liveAs[withConditions](ctx, s, object); err == nil && live.unmet("Available") != "" {
			cause = live.unmet("Available")
		}
		fix := s.repairBoth()
		if _, err := s.plane(); apierrors.IsNotFound(err) {
			fix = []string{apply("install control-plane", s.Namespace, "--viz")}
		} else if has, err := s.hasViz(); err == nil && !has {
			fix = []string{apply("upgrade control-plane", s.Namespace, "--viz")}
		}
		return failf("%s %s; while it is registered but absent, discovery fails for every client and no namespace finishes deleting", objects.Describe(object), cause).
			fixedBy(fix...).waiting(briefly)
	})
}
