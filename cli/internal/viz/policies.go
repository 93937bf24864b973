package viz

import (
	"cmp"
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"example.com/linkerd/cli/internal/authzreport"
	"example.com/linkerd/cli/internal/inspect"
	"example.com/linkerd/cli/internal/policies"
	"example.com/linkerd/internal/meshpod/workload"
	"example.com/linkerd/internal/viz/dashboard"
	"example.com/linkerd/internal/viz/metricsapi"
)

// pagePolicies gives the dashboard the answers of `linkerd authz`. A Source gathers notes, so each answer opens its own.
type pagePolicies struct{ open func() policies.Source }

// List implements dashboard.Policies.
func (p pagePolicies) List(ctx context.Context, object metricsapi.Object) (dashboard.Policy, error) {
	policy := dashboard.Policy{Rules: []dashboard.Rule{}, Workloads: []metricsapi.Object{}}
	target, err := inspect.ParseTarget(object.Kind+"/"+object.Name, object.Namespace)
	if err != nil {
		return policy, apierrors.NewBadRequest("Policy cannot be looked up for the kind " + object.Kind + ". Open the page of one of its pods.")
	}
	source := p.open()
	rows, notes, err := authzreport.List(ctx, source, target)
	if err != nil {
		return policy, err
	}
	policy.Notes = notes
	for _, row := range rows {
		policy.Rules = append(policy.Rules, dashboard.Rule{
			Port: int(row.Port), Server: pageRef(row.Server), Route: pageRef(row.Route), Authorization: pageRef(row.Authorization),
			RateLimit: pageRef(row.RateLimit), Admits: row.Admitted(),
		})
	}
	if target.Kind != inspect.KindService {
		return policy, nil
	}
	pods, err := source.Pods(ctx, target)
	for i := range pods {
		kind, name := workload.InMetrics(&pods[i])
		if owner := (metricsapi.Object{Namespace: object.Namespace, Kind: kind, Name: name}); !slices.Contains(policy.Workloads, owner) {
			policy.Workloads = append(policy.Workloads, owner)
		}
	}
	return policy, err
}

func pageRef(ref *authzreport.Ref) *metricsapi.PolicyRef {
	if ref == nil {
		return nil
	}
	return &metricsapi.PolicyRef{Kind: ref.Kind, Name: ref.Name}
}

// Explain implements dashboard.Policies.
func (p pagePolicies) Explain(ctx context.Context, call dashboard.Call) (dashboard.Explanation, error) {
	flags := authzreport.Flags{
		From: call.From, FromNamespace: cmp.Or(call.FromNamespace, call.To.Namespace),
		To: call.To.Kind + "/" + call.To.Name, ToNamespace: call.To.Namespace,
		Port: call.Port, Protocol: call.Protocol, Method: call.Method, Path: call.Path,
	}
	if err := cmp.Or(flags.Check(), metricsapi.Query{Namespace: flags.FromNamespace, Window: metricsapi.DefaultWindow}.Validate()); err != nil {
		return dashboard.Explanation{}, apierrors.NewBadRequest(err.Error())
	}
	answer, err := authzreport.Explain(ctx, p.open(), flags)
	if err != nil {
		return dashboard.Explanation{}, err
	}
	manifest, err := answer.Policy.YAML()
	explanation := dashboard.Explanation{Allowed: answer.Allowed, Notes: answer.Notes, Policy: string(manifest), Effects: answer.Effects}
	for _, result := range answer.Results {
		explanation.Results = append(explanation.Results, dashboard.Verdict{Pods: result.Pods, Reason: result.Reason, Tried: result.Admits, Notes: result.Notes})
	}
	return explanation, err
}
