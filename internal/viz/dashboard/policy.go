package dashboard

import (
	"context"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"example.com/linkerd/internal/viz/metricsapi"
)

// Policies answers what `linkerd authz` and `linkerd authz explain` do.
type Policies interface {
	List(ctx context.Context, target metricsapi.Object) (Policy, error)
	Explain(ctx context.Context, call Call) (Explanation, error)
}

// A Policy says who may call the pods of a workload or a Service.
type Policy struct {
	Rules []Rule   `json:"rules"`
	Notes []string `json:"notes,omitempty"`
	// Workloads own those pods.
	Workloads []metricsapi.Object `json:"workloads"`
}

// A Rule is one authorization of a port, or of a route on it. Its references spell their kinds as Kubernetes does.
type Rule struct {
	Port          int                   `json:"port"`
	Server        *metricsapi.PolicyRef `json:"server"`
	Route         *metricsapi.PolicyRef `json:"route,omitempty"`
	Authorization *metricsapi.PolicyRef `json:"authorization,omitempty"`
	RateLimit     *metricsapi.PolicyRef `json:"rateLimit,omitempty"`
	// Admits describes the clients, in words.
	Admits string `json:"admits"`
}

// A Call is as the user typed it, apart from To, which is valid. Its fields are the flags of `linkerd authz explain`.
type Call struct {
	To                                                metricsapi.Object
	From, FromNamespace, Port, Protocol, Method, Path string
}

// An Explanation says whether a call is allowed, and why.
type Explanation struct {
	Allowed bool `json:"allowed"`
	// Results has one item, unless the pods differ.
	Results []Verdict `json:"results"`
	Notes   []string  `json:"notes,omitempty"`
	// Policy is the YAML that would allow a refused call, and Effects say what else it would change.
	Policy  string   `json:"policy,omitempty"`
	Effects []string `json:"effects,omitempty"`
}

// A Verdict explains what some pods do with a call.
type Verdict struct {
	Pods   []string `json:"pods"`
	Reason string   `json:"reason"`
	// Tried describes the authorizations that did not admit the caller.
	Tried []string `json:"tried,omitempty"`
	Notes []string `json:"notes,omitempty"`
}

// target returns the one object that a request names.
func target(r *http.Request) (metricsapi.Object, error) {
	parameters := r.URL.Query()
	o := metricsapi.Object{Namespace: parameters.Get("namespace"), Kind: parameters.Get("kind"), Name: parameters.Get("name")}
	if o.Namespace == "" || o.Kind == "" || o.Name == "" {
		return o, apierrors.NewBadRequest("name one object, with the parameters namespace, kind and name")
	}
	if err := (metricsapi.Query{Namespace: o.Namespace, Kind: o.Kind, Names: []string{o.Name}, Window: metricsapi.DefaultWindow}).Validate(); err != nil {
		return o, apierrors.NewBadRequest(err.Error())
	}
	return o, nil
}

func (s Sources) policy(r *http.Request) (any, error) {
	object, err := target(r)
	if err != nil {
		return nil, err
	}
	return s.Policies.List(r.Context(), object)
}

func (s Sources) explanation(r *http.Request) (any, error) {
	object, err := target(r)
	if err != nil {
		return nil, err
	}
	field := func(name string) string { return r.URL.Query().Get("call." + name) }
	return s.Policies.Explain(r.Context(), Call{
		To: object, From: field("from"), FromNamespace: field("namespace"), Port: field("port"),
		Protocol: field("protocol"), Method: field("method"), Path: field("path"),
	})
}
