package check

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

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
		foreign := s.foreignInjectors(ctx, record, known)
		problems := []error{s.foreignInNamespace(ctx, record.Namespace), foreign}
		for _, other := range others {
			shared := sharedScope(record, other)
			if shared == "" {
				continue
			}
			cause := fmt.Sprintf("the control plane in namespace %s already covers %s", other.Namespace, shared)
			advice, fix := s.separate(ctx, record, other, others, failed(foreign))
			problem := failf
			if assumed && other.Scope != config.ScopeCluster {
				problem = warnf // the user may mean to give a scope
			}
			problems = append(problems, problem("%s; %s", cause, advice).fixedBy(fix...))
		}
		return all(problems...)
	}))
}

// separate returns how two overlapping control planes can both run. The other is likely another team's, so it is never removed.
// foreign says that a Linkerd with no record is in the way too.
func (s *subject) separate(ctx context.Context, ours, other *config.Setup, others []*config.Setup, foreign bool) (string, []string) {
	// The fixes for all neighbours run as one sequence, so they must agree on whether this one stays cluster-wide.
	staysWide := !foreign && !slices.ContainsFunc(others, func(neighbour *config.Setup) bool { return neighbour.Scope == config.ScopeCluster })
	switch {
	case other.Scope == config.ScopeCluster && ours.Scope == config.ScopeCluster:
		return "give this one namespaces of its own, and have that one leave them out", []string{
			s.about(ctx, other.Namespace).repair(names.StageSetup, exclude(other, ours.Namespace, anyNamespaces)),
			s.setUp(ctx, ours, scopeFlag),
		}
	case other.Scope == config.ScopeCluster:
		return "have it leave out this one's namespaces", []string{
			s.about(ctx, other.Namespace).repair(names.StageSetup, exclude(other, namespacesOf(ours)...)),
		}
	case ours.Scope == config.ScopeCluster && staysWide:
		// Each use of the flag replaces the list, so one command must name the namespaces of every scoped neighbour.
		var taken []string
		for _, neighbour := range others {
			taken = append(taken, namespacesOf(neighbour)...)
		}
		return "leave its namespaces out of this one", []string{s.setUp(ctx, ours, exclude(ours, taken...))}
	}
	return "give this one namespaces of its own, or narrow that one", []string{s.setUp(ctx, ours, scopeFlag)}
}

// about returns the same cluster as the checks of another control plane see it.
func (s *subject) about(ctx context.Context, namespace string) *subject {
	options := s.Options
	options.Namespace = namespace
	return newSubject(ctx, s.client, options)
}

// setUp returns the command for a planned or installed setup stage, with one flag changed.
func (s *subject) setUp(ctx context.Context, record *config.Setup, flag string) string {
	own := s.about(ctx, record.Namespace)
	if installed, err := own.setup(); err == nil && installed.HasWebhook() {
		return own.repair(names.StageSetup, flag)
	}
	name, _, _ := strings.Cut(flag, " ")
	kept, _ := install.SetupFlags(record) // the plan was rendered from these choices
	kept = slices.DeleteFunc(kept, func(other string) bool { return strings.HasPrefix(other, name+" ") })
	return apply("install setup", record.Namespace, append(kept, flag)...)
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
func (s *subject) foreignInjectors(ctx context.Context, record *config.Setup, known []*config.Setup) error {
	configurations, err := s.mutatingWebhooks()
	if err != nil {
		return err
	}
	return each(configurations, func(configuration admissionv1.MutatingWebhookConfiguration) error {
		if slices.ContainsFunc(known, func(r *config.Setup) bool { return names.MutatingWebhook(r.Namespace) == configuration.Name }) {
			return nil
		}
		var problems []error
		for position, webhook := range configuration.Webhooks {
			service := webhook.ClientConfig.Service
			if service == nil || service.Name != names.Workload(names.Injector) && webhook.Name != "linkerd-proxy-injector.linkerd.io" {
				continue
			}
			covered, err := s.coveredBy(record)
			if err != nil {
				return err
			}
			i := slices.IndexFunc(covered, func(n metav1.ObjectMeta) bool { return selects(webhook.NamespaceSelector, n.Labels) })
			if i < 0 {
				continue
			}
			if configuration.Labels[names.LabelStage] != "" {
				// It is one of ours, so the reason why its record is not known is what the user needs.
				if _, err := stored.Record(ctx, s, service.Namespace); err != nil {
					return failf("the control plane in namespace %s injects pods in namespace %s, and its scope is unknown: %v",
						service.Namespace, covered[i].Name, err).fixedBy(linkerd("check setup", service.Namespace))
				}
			}
			fix := []string{leaveOut(configuration, position, namespacesOf(record))}
			if record.Scope == config.ScopeCluster {
				fix = []string{leaveOut(configuration, position, []string{record.Namespace, anyNamespaces}), s.setUp(ctx, record, scopeFlag)}
			}
			problems = append(problems,
				failf("another Linkerd, in namespace %s, injects pods in namespace %s through MutatingWebhookConfiguration %s; "+
					"give each its own namespaces", service.Namespace, covered[i].Name, configuration.Name).fixedBy(fix...),
				notef("new pods in the namespaces that the patch names get no proxy from the other Linkerd; "+
					"put the same selector in its Helm values (proxyInjector.namespaceSelector), or its next upgrade undoes the patch"))
		}
		return all(problems...)
	})
}

// leaveOut returns the command that hides namespaces from one entry of another's webhook configuration, and changes nothing else.
func leaveOut(configuration admissionv1.MutatingWebhookConfiguration, position int, namespaces []string) string {
	webhook := configuration.Webhooks[position]
	selector := ptr.Deref(webhook.NamespaceSelector.DeepCopy(), metav1.LabelSelector{})
	selector.MatchExpressions = append(selector.MatchExpressions,
		metav1.LabelSelectorRequirement{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpNotIn, Values: namespaces})
	patch, _ := json.Marshal(map[string]any{"webhooks": []map[string]any{{"name": webhook.Name, "namespaceSelector": selector}}}) // plain data
	return kubectl("patch", "MutatingWebhookConfiguration", "", configuration.Name) + " -p " + quote(string(patch))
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
	return failf("%s %s, and does not serve %s; have its owner upgrade it", objects.Describe(live), otherOwner(live), serviceprofile.Version).
		fixedBy(kubectl("get", "crd", "", live.GetName()) + " --show-labels")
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
