package authzreport

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/policies"
	"example.com/linkerd/internal/authz"
)

// An Answer says whether a call is allowed, and why.
type Answer struct {
	// Allowed holds only if every pod of the caller may make the call to every pod of the target.
	Allowed bool `json:"allowed"`
	// Results has one item, unless the pods differ.
	Results []Result `json:"results"`
	// Notes say what was assumed, and which of the names in the question or in the policy do not exist.
	Notes []string `json:"notes,omitempty"`
	// Policy would allow a refused call. It is empty if no added object can, and Effects then says why.
	Policy objects.List `json:"policy,omitempty"`
	// Effects say what else applying Policy changes.
	Effects []string `json:"effects,omitempty"`

	call string
}

// A Result is the verdict for some pods of the caller and of the target.
type Result struct {
	Outcome authz.Outcome `json:"outcome"`
	Reason  string        `json:"reason"`
	// Enforced is false for a port that no proxy guards.
	Enforced bool `json:"enforced"`
	// Audit says that only audit mode allows the call.
	Audit bool   `json:"audit"`
	Port  uint16 `json:"port,omitempty"`
	// Identity is the one that the target's proxy sees.
	Identity      string `json:"identity,omitempty"`
	Server        *Ref   `json:"server,omitempty"`
	Route         *Ref   `json:"route,omitempty"`
	Authorization *Ref   `json:"authorization,omitempty"`
	RateLimit     *Ref   `json:"rateLimit,omitempty"`
	// Admits lists the authorizations that were tried for a denied call.
	Admits []string `json:"admits,omitempty"`
	Notes  []string `json:"notes,omitempty"`

	Pods       []string `json:"pods"`
	CallerPods []string `json:"callerPods,omitempty"`
	// CallerIPs is empty if the caller's address is not known.
	CallerIPs []string `json:"callerIPs,omitempty"`
}

// An explainer answers one question.
type explainer struct {
	question
	*policies.Workload

	findings map[*endpoint][]authz.Finding
	// tried holds the authorizations that did not admit a denied call.
	tried []*Ref
}

// Explain says what the target's proxies do with a call.
func Explain(ctx context.Context, source policies.Source, flags Flags) (*Answer, error) {
	q, err := flags.parse()
	if err != nil {
		return nil, err
	}
	x := &explainer{question: q, findings: map[*endpoint][]authz.Finding{}}
	if x.Workload, err = source.Workload(ctx, q.to); err != nil {
		return nil, err
	}
	endpoints, err := x.endpoints()
	if err != nil {
		return nil, err
	}
	clients, err := x.clients(ctx, source)
	if err != nil {
		return nil, err
	}

	answer := &Answer{call: x.describeCall(endpoints[0])}
	var trials []trial
	for _, to := range endpoints {
		positions := map[string]int{}
		for _, from := range clients {
			t := newTrial(from, to)
			trials = append(trials, t)
			answer.add(x.result(t), t, positions)
		}
	}
	notes := sentences(slices.Clone(source.Notes()))
	x.noteMissingAccount(ctx, &notes)
	noteMissingCallers(ctx, &notes, x.Workload, x.tried)
	answer.Notes = notes
	answer.Allowed = !slices.ContainsFunc(answer.Results, func(r Result) bool { return r.Outcome != authz.Allowed })
	if !answer.Allowed {
		answer.Policy, answer.Effects = x.propose(trials)
	}
	return answer, nil
}

// add merges the results of an endpoint that differ only in the caller's pod.
func (a *Answer) add(result Result, t trial, positions map[string]int) {
	key, _ := json.Marshal(result) // A Result holds only what JSON can.
	if _, seen := positions[string(key)]; !seen {
		result.Pods = t.to.pods
		positions[string(key)], a.Results = len(a.Results), append(a.Results, result)
	}
	kept := &a.Results[positions[string(key)]]
	if t.pod != nil {
		kept.CallerPods = append(kept.CallerPods, t.pod.Name)
	}
	for _, ip := range t.ips {
		if !slices.Contains(kept.CallerIPs, ip.String()) {
			kept.CallerIPs = append(kept.CallerIPs, ip.String())
		}
	}
}

func (x *explainer) describeCall(to *endpoint) string {
	what := "a TCP connection"
	if x.request != nil {
		request := x.requestTo(nil)
		if to.Pod.Meshed() {
			request = x.requestTo(x.Policy.Inbound(to.Port))
		}
		what = request.Method + " " + request.Path
	}
	if to.via != "" {
		return fmt.Sprintf("%s from %s through port %s of %s to port %d of %s", what, x.from, x.port, x.service(to.via), to.Number, x.to)
	}
	return fmt.Sprintf("%s from %s to port %s of %s", what, x.from, x.port, x.to)
}

// WriteText prints all of the answer but its policy.
func (a *Answer) WriteText(out io.Writer) error {
	var text strings.Builder
	verdict := "Refused"
	if a.Allowed {
		verdict = "Allowed"
	}
	fmt.Fprintf(&text, "%s: %s.\n", verdict, a.call)
	for _, result := range a.Results {
		if len(a.Results) > 1 {
			fmt.Fprintf(&text, "\nTo %s from %s (%s):\n", some(result.Pods), cmp.Or(some(result.CallerPods), "the caller"), result.Outcome)
		}
		result.writeText(&text)
	}
	for _, note := range a.Notes {
		fmt.Fprintf(&text, "Note: %s\n", note)
	}
	if len(a.Policy) > 0 {
		text.WriteString("\nThe policy on standard output would allow the call.\n")
	}
	for _, effect := range a.Effects {
		fmt.Fprintln(&text, effect)
	}
	_, err := io.WriteString(out, text.String())
	return err
}

func (r Result) writeText(text *strings.Builder) {
	line := func(label string, value any) { fmt.Fprintf(text, "  %-15s%s\n", label+":", value) }
	line("Why", r.Reason)
	if r.Enforced {
		line("Caller", cmp.Or(r.Identity, "no identity")+", at "+cmp.Or(some(r.CallerIPs), "an unknown address"))
		if r.Server.isObject() {
			line("Server", r.Server.Name)
		} else {
			line("Server", "none, so the default policy "+r.Server.Name+" applies")
		}
	}
	if r.Route != nil && !r.Route.isDefault("default") {
		line("Route", r.Route)
	}
	if r.Authorization != nil {
		line("Authorized by", r.Authorization)
	}
	for _, grant := range r.Admits {
		line("Tried", grant)
	}
	for _, note := range r.Notes {
		line("Note", note)
	}
}
