package status

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"example.com/linkerd/controller/internal/destination/catalog"
	"example.com/linkerd/internal/authz"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/meshpod"
	"example.com/linkerd/internal/policy"
	"example.com/linkerd/internal/routing"
)

// The types of the conditions. Any other type in a status belongs to someone else.
const (
	conditionAccepted     = "Accepted"
	conditionResolvedRefs = "ResolvedRefs"
	conditionWarning      = "Warning"
)

const (
	reasonNoWarnings = "NoWarnings"
	reasonUnreadable = "PolicyUnreadable"
	reasonRestart    = "ClientsMayNeedRestart"
	// maxMessage is in bytes. A message quotes what the user wrote, which has no limit of its own.
	maxMessage = 2048
)

// A report is this control plane's part of an object's status. Its conditions have no times yet.
type report struct {
	// A route has parents, and any other kind has conditions.
	isRoute    bool
	parents    []gatewayv1.RouteParentStatus
	conditions []metav1.Condition
	targetRef  *policy.Reference
}

// fingerprint is the same for equal reports.
func (r report) fingerprint() (sum [sha256.Size]byte) {
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode([]any{r.isRoute, r.parents, r.conditions, r.targetRef}) // These are API types, and a hash takes any write.
	hash.Sum(sum[:0])
	return sum
}

// A reported object has the status that it should have beside the one that is stored.
type reported struct {
	*catalog.Stored
	report report
}

// review returns a report for each of a namespace's policy objects.
func review(view catalog.View, memo *facts, namespace, controller string) (all []reported) {
	setup := view.Cluster().Setup
	// A namespace that is excluded may belong to another control plane. Only a route's status says whose each part is.
	ours := setup.Covers(namespace) || namespace == view.Settings.Namespace
	var findings map[*kinds.Object][]authz.Finding
	if ours {
		findings = findingsIn(view, memo, namespace)
	}
	for _, kind := range authz.Kinds() {
		for _, object := range view.Objects(kind, namespace) {
			var r report
			switch route, isRoute := object.Spec.(policy.Route); {
			case isRoute && ours:
				r = routeReport(view, object, route, findings[object], controller)
			case isRoute:
				r.isRoute = true
			case ours:
				r = objectReport(object, findings[object])
			default:
				continue
			}
			all = append(all, reported{view.Stored(kind, object.NamespacedName), r})
		}
	}
	return all
}

func findingsIn(view catalog.View, memo *facts, namespace string) map[*kinds.Object][]authz.Finding {
	findings := map[*kinds.Object][]authz.Finding{}
	var refused []string
	for _, kind := range authz.Kinds() {
		if view.Refused(kind, namespace) {
			refused = append(refused, string(kind))
		}
	}
	if len(refused) > 0 {
		message := fmt.Sprintf("the control plane cannot read %s in this namespace, so calls may be refused; run `linkerd check setup`",
			strings.Join(refused, ", "))
		for _, kind := range authz.Kinds() {
			for _, object := range view.Objects(kind, namespace) {
				findings[object] = []authz.Finding{{Object: object, Reason: reasonUnreadable, Message: message}}
			}
		}
	}
	// Only the findings about Servers depend on pods, so other namespaces are not reviewed again when a workload changes.
	var pods []*meshpod.Pod
	if len(view.Objects(kinds.Server, namespace)) > 0 {
		pods = view.PodTemplates(namespace)
	}
	cluster, mesh := reviewers(view, memo)
	for _, finding := range slices.Concat(cluster.Review(namespace, pods), mesh.Review(namespace)) {
		findings[finding.Object] = append(findings[finding.Object], finding)
	}
	return findings
}

func objectReport(object *kinds.Object, findings []authz.Finding) report {
	r := report{conditions: conditionsOf(object, findings)}
	if limit, ok := object.Spec.(*policy.HTTPLocalRateLimitPolicy); ok {
		target := limit.Spec.TargetRef
		r.targetRef = &policy.Reference{Group: target.Group, Kind: target.Kind, Name: target.Name}
	}
	return r
}

func routeReport(view catalog.View, object *kinds.Object, route policy.Route, findings []authz.Finding, controller string) report {
	r := report{isRoute: true}
	for _, parent := range authz.MeshParents(route) {
		if slices.ContainsFunc(r.parents, func(entry gatewayv1.RouteParentStatus) bool { return reflect.DeepEqual(entry.ParentRef, parent) }) {
			continue
		}
		relevant := slices.DeleteFunc(slices.Clone(findings), func(finding authz.Finding) bool {
			return finding.Parent != nil && !reflect.DeepEqual(*finding.Parent, parent)
		})
		var unresolved, others []authz.Finding
		for _, finding := range relevant {
			if routing.IsUnresolved(finding) {
				unresolved = append(unresolved, finding)
			} else {
				others = append(others, finding)
			}
		}
		if !slices.ContainsFunc(others, func(finding authz.Finding) bool { return finding.Rejected }) {
			others = append(others, restartWarning(view, object, parent)...)
		}
		r.parents = append(r.parents, gatewayv1.RouteParentStatus{
			ParentRef: parent, ControllerName: gatewayv1.GatewayController(controller),
			Conditions: append(conditionsOf(object, others), resolvedRefs(object, unresolved)),
		})
	}
	return r
}

// conditionsOf gives each condition the reason of its first finding, and the messages of them all.
func conditionsOf(object *kinds.Object, findings []authz.Finding) []metav1.Condition {
	accepted := condition(object, conditionAccepted, metav1.ConditionTrue, conditionAccepted, "")
	if reason, message := summarize(findings, true); reason != "" {
		accepted = condition(object, conditionAccepted, metav1.ConditionFalse, reason, message)
	}
	warning := condition(object, conditionWarning, metav1.ConditionFalse, reasonNoWarnings, "")
	if reason, message := summarize(findings, false); reason != "" {
		warning = condition(object, conditionWarning, metav1.ConditionTrue, reason, message)
	}
	return []metav1.Condition{accepted, warning}
}

func summarize(findings []authz.Finding, rejected bool) (reason, message string) {
	var messages []string
	for _, finding := range findings {
		if finding.Rejected != rejected || slices.Contains(messages, finding.Message) {
			continue
		}
		if messages = append(messages, finding.Message); reason == "" {
			reason = finding.Reason
		}
	}
	return reason, strings.Join(messages, "\n")
}

func condition(object *kinds.Object, kind string, status metav1.ConditionStatus, reason, message string) metav1.Condition {
	if len(message) > maxMessage {
		const cut = "... (`linkerd check` shows the rest)"
		message = strings.ToValidUTF8(message[:maxMessage-len(cut)], "") + cut
	}
	return metav1.Condition{Type: kind, Status: status, Reason: reason, Message: message, ObservedGeneration: object.Generation}
}

// resolvedRefs says whether a route's backends exist.
func resolvedRefs(object *kinds.Object, unresolved []authz.Finding) metav1.Condition {
	if reason, message := summarize(unresolved, false); reason != "" {
		return condition(object, conditionResolvedRefs, metav1.ConditionFalse, reason, message)
	}
	return condition(object, conditionResolvedRefs, metav1.ConditionTrue, conditionResolvedRefs, "")
}

// restartWarning says that some clients may not follow a route on a Service. Only the proxies know, so it sends the reader to check.
func restartWarning(view catalog.View, object *kinds.Object, ref gatewayv1.ParentReference) []authz.Finding {
	parent, ok := routing.ParentOf(ref, object.Namespace)
	if !ok || parent.Egress {
		return nil
	}
	var clients, who string
	if parent.Namespace != object.Namespace {
		clients = object.Namespace
	}
	switch {
	case view.HasBoundClients(parent.Key, clients):
		who = "some pods were calling %s under its ServiceProfile"
	case view.HasEarlierProxies(clients):
		who = "some pods are older than the upgrade from release 0.1, and may have been calling %s since then"
	default:
		return nil
	}
	return []authz.Finding{{Object: object, Reason: reasonRestart, Message: fmt.Sprintf(who, parent) +
		". Each follows this route only after a restart, or five seconds with no connection to the Service; `linkerd check data-plane` names them"}}
}
