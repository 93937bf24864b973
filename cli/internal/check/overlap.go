package check

import (
	"context"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"example.com/linkerd/cli/internal/install"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/serviceprofile"
	"example.com/linkerd/internal/version"
)

// futureNamespace stands for any namespace that is yet to be made. No real one can have this name.
const futureNamespace = "(any new one)"

func (s *subject) preOverlap(ctx context.Context) error {
	var ours []*config.Setup
	var assumed bool
	if plan, err := s.plan(); err == nil {
		if plan.stage == names.StageCNI {
			return skipf("the CNI stage serves every control plane")
		}
		ours, assumed = plan.records(), plan.assumed
	}
	if setup, err := s.setup(); len(ours) == 0 && err == nil && !s.installing() {
		ours = []*config.Setup{setup}
	}
	if len(ours) == 0 {
		return s.foreignInNamespace(ctx, s.Namespace)
	}
	others, err := stored.Records(ctx, s.client)
	// The plan replaces what is recorded for its own namespaces.
	others = slices.DeleteFunc(others, func(other *config.Setup) bool { return hasRecord(ours, other.Namespace) })
	known := slices.Concat(ours, others)
	return all(err, each(ours, func(record *config.Setup) error {
		problems := []error{s.foreignInNamespace(ctx, record.Namespace), s.foreignInjectors(record, known)}
		for _, other := range others {
			switch shared := sharedScope(record, other); {
			case shared == "":
			case assumed && other.Scope != config.ScopeCluster:
				problems = append(problems, warnf("the control plane in namespace %s covers %s, so this one cannot have the whole cluster", other.Namespace, shared).
					fixedBy(apply("install setup", s.Namespace, "--data-plane-namespaces NAMESPACES")))
			case other.Scope != config.ScopeCluster:
				// The other mesh is likely another team's, so removing it is not the step to offer.
				problems = append(problems, failf("the control plane in namespace %s already covers %s; give this one namespaces of its own, or narrow that one", other.Namespace, shared).
					fixedBy(apply("install setup", record.Namespace, "--data-plane-namespaces NAMESPACES")))
			default:
				problems = append(problems, failf("the control plane in namespace %s already covers %s; give each its own --data-plane-namespaces, or remove that one", other.Namespace, shared).
					fixedBy(remove("uninstall", other.Namespace)))
			}
		}
		return all(problems...)
	}))
}

func hasRecord(records []*config.Setup, namespace string) bool {
	return slices.ContainsFunc(records, func(record *config.Setup) bool { return record.Namespace == namespace })
}

// sharedScope describes the namespaces that both control planes cover, or returns "".
func sharedScope(a, b *config.Setup) string {
	switch namespace, overlaps := a.Overlap(b); {
	case !overlaps:
		return ""
	case namespace == "*":
		return "the whole cluster"
	default:
		return "namespace " + namespace
	}
}

// foreignInNamespace finds upstream's control plane, whose objects have the same names as ours.
func (s *subject) foreignInNamespace(ctx context.Context, namespace string) error {
	configMap, err := stored.ConfigMap(ctx, s.client, namespace, names.ChoicesConfigMap)
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil || configMap.Labels[names.LabelStage] != "" || configMap.Data[names.ChoicesKey] != "" {
		return err
	}
	return failf("namespace %s holds another Linkerd, such as upstream's (ConfigMap %s is not ours); remove it with its own tools, or choose another namespace with -l", namespace, configMap.Name).
		fixedBy("kubectl get all -n " + namespace)
}

// foreignInjectors finds Linkerd webhooks that no known record accounts for, and that see pods in record's scope.
func (s *subject) foreignInjectors(record *config.Setup, known []*config.Setup) error {
	configurations, err := s.mutatingWebhooks()
	if err != nil {
		return err
	}
	return each(configurations, func(configuration admissionv1.MutatingWebhookConfiguration) error {
		if slices.ContainsFunc(known, func(r *config.Setup) bool { return names.MutatingWebhook(r.Namespace) == configuration.Name }) {
			return nil
		}
		for _, webhook := range configuration.Webhooks {
			service := webhook.ClientConfig.Service
			if service == nil || service.Name != names.Workload(names.Injector) && webhook.Name != "linkerd-proxy-injector.linkerd.io" {
				continue
			}
			covered, err := s.coveredBy(record)
			if err != nil {
				return err
			}
			if i := slices.IndexFunc(covered, func(n metav1.ObjectMeta) bool { return selects(webhook.NamespaceSelector, n.Labels) }); i >= 0 {
				return failf("another Linkerd, in namespace %s, injects pods in namespace %s through MutatingWebhookConfiguration %s; remove it, or keep the two apart with --data-plane-namespaces and its namespaceSelector",
					service.Namespace, covered[i].Name, configuration.Name).fixedBy("kubectl delete mutatingwebhookconfiguration " + configuration.Name)
			}
		}
		return nil
	})
}

// coveredBy returns the namespaces in a control plane's scope, with stand-ins for those that do not exist yet.
func (s *subject) coveredBy(record *config.Setup) ([]metav1.ObjectMeta, error) {
	existing, err := s.allNamespaces()
	if err != nil {
		return nil, err
	}
	covered := slices.DeleteFunc(slices.Clone(existing), func(n metav1.ObjectMeta) bool { return !record.Covers(n.Name) })
	expected := record.DataPlaneNamespaces
	if record.Scope == config.ScopeCluster {
		expected = []string{futureNamespace}
	}
	for _, name := range expected {
		if !slices.ContainsFunc(covered, func(n metav1.ObjectMeta) bool { return n.Name == name }) {
			covered = append(covered, metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelMetadataName: name}})
		}
	}
	return covered, nil
}

// selects evaluates a webhook's selector, for which nil means everything.
func selects(selector *metav1.LabelSelector, set map[string]string) bool {
	if selector == nil {
		return true
	}
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(labels.Set(set))
}

func (s *subject) preCRDs(ctx context.Context) error {
	live, err := s.Get(ctx, profileCRD())
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil || otherOwner(live) == "" {
		return err
	}
	if served, err := s.servesProfiles(ctx); err != nil || served {
		return all(err, notef("%s %s, and is left as it is", objects.Describe(live), otherOwner(live)))
	}
	return failf("%s %s, and does not serve %s; have its owner upgrade it, or delete it along with every ServiceProfile",
		objects.Describe(live), otherOwner(live), serviceprofile.Version).fixedBy(deleteCommand(live))
}

// otherOwner says why a shared object is not this release's to change, or returns "".
func otherOwner(live *unstructured.Unstructured) string {
	if live.GetLabels()[names.LabelStage] != string(names.StageShared) {
		return "belongs to another tool"
	}
	if theirs := live.GetAnnotations()[names.AnnotationVersion]; install.Newer(theirs, version.String()) {
		return fmt.Sprintf("comes from the newer release %s", theirs)
	}
	return ""
}
