package pre

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/migrate/move"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
)

func preOverlap(ctx context.Context, s *snapshot.Snapshot) error {
	var ours []*config.Setup
	var assumed bool
	if plan, err := s.Plan(); err == nil {
		if plan.Stage == names.StageCNI {
			return finding.Skipf("the CNI stage serves every control plane")
		}
		ours, assumed = plan.Records(), plan.Assumed
	}
	if setup, err := s.Setup(); len(ours) == 0 && err == nil && !s.Installing() {
		ours = []*config.Setup{setup}
	}
	if len(ours) == 0 {
		return foreignInNamespace(ctx, s, s.Namespace)
	}
	planes, err := stored.Planes(ctx, s.Client)
	var others []*config.Setup
	var unreadable []stored.Plane
	for _, plane := range planes {
		switch {
		case hasRecord(ours, plane.Namespace):
			// The plan replaces what is recorded for its own namespaces.
		case plane.Err != nil:
			unreadable = append(unreadable, plane)
		default:
			others = append(others, plane.Record)
		}
	}
	known := slices.Concat(ours, others)
	return finding.All(err, finding.Each(ours, func(record *config.Setup) error {
		// The advice to share the cluster with that Linkerd would only get in the way of taking it over.
		occupied := foreignInNamespace(ctx, s, record.Namespace)
		if finding.Failed(occupied) {
			return occupied
		}
		foreign := foreignInjectors(ctx, s, record, known)
		problems := []error{occupied, foreign, unknownScopes(record, unreadable)}
		for _, other := range others {
			shared := sharedScope(record, other)
			if shared == "" {
				continue
			}
			cause := fmt.Sprintf("the control plane in namespace %s already covers %s", other.Namespace, shared)
			advice, fix := separate(ctx, s, record, other, others, finding.Failed(foreign))
			problem := finding.Failf
			if assumed && other.Scope != config.ScopeCluster {
				problem = finding.Warnf // the user may mean to give a scope
			}
			problems = append(problems, problem("%s; %s", cause, advice).FixedBy(fix...))
		}
		return finding.All(problems...)
	}))
}

// unknownScopes reports the control planes whose records cannot be read. The overlap is certain only if ours covers their own namespace.
func unknownScopes(ours *config.Setup, planes []stored.Plane) error {
	return finding.Each(planes, func(plane stored.Plane) error {
		problem := finding.Warnf
		if ours.Covers(plane.Namespace) {
			problem = finding.Failf
		}
		return problem("the control plane in namespace %s may cover the same namespaces, as its scope is unknown: %v",
			plane.Namespace, plane.Err).FixedBy(remedy.Linkerd("check", "setup", "-l", plane.Namespace))
	})
}

// separate returns how two overlapping control planes can both run. The other is likely another team's, so it is never removed.
// foreign says that a Linkerd with no record is in the way too.
func separate(
	ctx context.Context, s *snapshot.Snapshot, ours, other *config.Setup, others []*config.Setup, foreign bool,
) (string, []remedy.Command) {
	// The fixes for all neighbours run as one sequence, so they must agree on whether this one stays cluster-wide.
	staysWide := !foreign && !slices.ContainsFunc(others, func(neighbour *config.Setup) bool {
		return neighbour.Scope == config.ScopeCluster
	})
	switch {
	case other.Scope == config.ScopeCluster && ours.Scope == config.ScopeCluster:
		return "give this one namespaces of its own, and have that one leave them out", []remedy.Command{
			s.ForNamespace(ctx, other.Namespace).Repair(names.StageSetup, exclude(other, ours.Namespace, snapshot.AnyNamespaces)),
			setUp(ctx, s, ours, remedy.DataPlaneNamespaces(snapshot.AnyNamespaces)),
		}
	case other.Scope == config.ScopeCluster:
		return "have it leave out this one's namespaces", []remedy.Command{
			s.ForNamespace(ctx, other.Namespace).Repair(names.StageSetup, exclude(other, namespacesOf(ours)...)),
		}
	case ours.Scope == config.ScopeCluster && staysWide:
		// Each use of the flag replaces the list, so one command must name the namespaces of every scoped neighbour.
		var taken []string
		for _, neighbour := range others {
			taken = append(taken, namespacesOf(neighbour)...)
		}
		return "leave its namespaces out of this one", []remedy.Command{setUp(ctx, s, ours, exclude(ours, taken...))}
	}
	return "give this one namespaces of its own, or narrow that one",
		[]remedy.Command{setUp(ctx, s, ours, remedy.DataPlaneNamespaces(snapshot.AnyNamespaces))}
}

// setUp returns the command for a planned or installed setup stage, with one flag changed.
func setUp(ctx context.Context, s *snapshot.Snapshot, record *config.Setup, flag remedy.Flag) remedy.Command {
	own := s.ForNamespace(ctx, record.Namespace)
	if installed, err := own.Setup(); err == nil && installed.HasWebhook() {
		return own.Repair(names.StageSetup, flag)
	}
	kept, _ := snapshot.SetupFlags(record) // the plan was rendered from these choices
	kept = slices.DeleteFunc(kept, flag.Replaces)
	return remedy.Install(names.StageSetup, record.Namespace, append(kept, flag)...)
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
func foreignInNamespace(ctx context.Context, s *snapshot.Snapshot, namespace string) error {
	configMap, err := stored.ConfigMap(ctx, s.Client, namespace, names.ChoicesConfigMap)
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil || configMap.Labels[names.LabelStage] != "" || configMap.Data[names.ChoicesKey] != "" {
		return err
	}
	return finding.Failf("namespace %s holds another Linkerd, such as upstream's (ConfigMap %s is not ours); "+
		"take it over, or choose another namespace with -l", namespace, configMap.Name).FixedBy(move.Command(namespace))
}

// foreignInjectors finds Linkerd webhooks that no known record accounts for, and that see pods in record's scope.
func foreignInjectors(ctx context.Context, s *snapshot.Snapshot, record *config.Setup, known []*config.Setup) error {
	configurations, err := s.MutatingWebhooks()
	if err != nil {
		return err
	}
	return finding.Each(configurations, func(configuration admissionv1.MutatingWebhookConfiguration) error {
		if slices.ContainsFunc(known, func(r *config.Setup) bool { return names.MutatingWebhook(r.Namespace) == configuration.Name }) {
			return nil
		}
		var problems []error
		for position, webhook := range configuration.Webhooks {
			service := webhook.ClientConfig.Service
			if service == nil || service.Name != names.Workload(names.Injector) && webhook.Name != "linkerd-proxy-injector.linkerd.io" {
				continue
			}
			covered, err := s.CoveredBy(record)
			if err != nil {
				return err
			}
			i := slices.IndexFunc(covered, func(n metav1.ObjectMeta) bool { return snapshot.Selects(webhook.NamespaceSelector, n.Labels) })
			if i < 0 {
				continue
			}
			if configuration.Labels[names.LabelStage] != "" {
				// It is one of ours, so the reason why its record is not known is what the user needs.
				if _, err := stored.Record(ctx, s, service.Namespace); err != nil {
					return finding.Failf("the control plane in namespace %s injects pods in namespace %s, and its scope is unknown: %v",
						service.Namespace, covered[i].Name, err).FixedBy(remedy.Linkerd("check", "setup", "-l", service.Namespace))
				}
			}
			fix := []remedy.Command{leaveOut(configuration, position, namespacesOf(record))}
			if record.Scope == config.ScopeCluster {
				fix = []remedy.Command{leaveOut(configuration, position, []string{record.Namespace, snapshot.AnyNamespaces}),
					setUp(ctx, s, record, remedy.DataPlaneNamespaces(snapshot.AnyNamespaces))}
			}
			problems = append(problems,
				finding.Failf("another Linkerd, in namespace %s, injects pods in namespace %s through MutatingWebhookConfiguration %s; "+
					"give each its own namespaces", service.Namespace, covered[i].Name, configuration.Name).FixedBy(fix...),
				finding.Notef("new pods in the namespaces that the patch names get no proxy from the other Linkerd; "+
					"put the same selector in its Helm values (proxyInjector.namespaceSelector), or its next upgrade undoes the patch"))
		}
		return finding.All(problems...)
	})
}

// leaveOut returns the command that hides namespaces from one entry of another's webhook configuration, and changes nothing else.
func leaveOut(configuration admissionv1.MutatingWebhookConfiguration, position int, namespaces []string) remedy.Command {
	webhook := configuration.Webhooks[position]
	selector := ptr.Deref(webhook.NamespaceSelector.DeepCopy(), metav1.LabelSelector{})
	selector.MatchExpressions = append(selector.MatchExpressions,
		metav1.LabelSelectorRequirement{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpNotIn, Values: namespaces})
	patch, _ := json.Marshal(map[string]any{"webhooks": []map[string]any{{"name": webhook.Name, "namespaceSelector": selector}}})
	return remedy.On("patch", "MutatingWebhookConfiguration", "", configuration.Name).With("-p", string(patch))
}

// exclude returns the flag that adds to a record's exclusions. The flag replaces the list, so it repeats those.
func exclude(record *config.Setup, namespaces ...string) remedy.Flag {
	return remedy.ExcludeNamespaces(finding.AppendNew(nil, append(snapshot.ChosenExclusions(record), namespaces...)...)...)
}

// namespacesOf returns the namespaces that a scoped control plane needs to itself.
func namespacesOf(record *config.Setup) []string {
	return finding.AppendNew([]string{record.Namespace}, record.DataPlaneNamespaces...)
}
