package generate

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/meshpod"
	"example.com/linkerd/internal/policy"
)

// aDay is how long a proxy must have run to have met a nightly job.
const aDay = 24 * time.Hour

func (p *planner) notef(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(p.notes, note) {
		p.notes = append(p.notes, note)
	}
}

// describe names callers in a sentence.
func (p *planner) describe(callers []string) string {
	var described []string
	for _, identity := range callers {
		if account, ok := p.account(identity); ok {
			identity = "ServiceAccount " + account.Namespace + "/" + account.Name
		} else if identity == "" {
			identity = "clients with no proxy"
		}
		described = append(described, identity)
	}
	return strings.Join(described, ", ")
}

// noteObservation says for how long each workload's callers have been counted, which is the age of its oldest proxy.
func (p *planner) noteObservation(unread []*pod) {
	var spans []string
	young := false
	for _, g := range p.groups {
		var ages []time.Duration
		for _, pod := range g.pods {
			if pod.unread == nil && !pod.Since.IsZero() {
				ages = append(ages, max(p.Now.Sub(pod.Since), 0))
			}
		}
		if len(ages) > 0 {
			spans = append(spans, g.String()+" for "+duration.HumanDuration(slices.Max(ages)))
			young = young || slices.Max(ages) < aDay
		}
	}
	p.notef("Observed %s. A proxy counts from its own start, so calls to pods that are gone are not known.", strings.Join(spans, ", "))
	if young {
		p.notef("Less than a day can miss a caller that comes seldom, such as a nightly job.")
	}
	for _, pod := range unread {
		p.notef("Could not read pod %s, so its callers may be missing: %v", pod.Name, pod.unread)
	}
	if assumed := p.current.Settings.Assumed; assumed != "" {
		p.notef("%s", assumed)
	}
}

// unsafeToEnforce leaves it to the user whether a caller that is neither reviewed nor refused gets in.
func (p *planner) unsafeToEnforce() error {
	if len(p.unauthorized) == 0 {
		return nil
	}
	var lines []string
	for _, server := range slices.Sorted(maps.Keys(p.unauthorized)) {
		lines = append(lines, "Server "+server+": "+p.describe(p.unauthorized[server]))
	}
	return fmt.Errorf("enforcing would refuse callers that have been seen:\n  %s\nTo authorize them, apply this command's output without "+
		"--enforce first. To refuse them, set that Server's accessPolicy to deny", strings.Join(lines, "\n  "))
}

// noteNextStep says what to review, and how to enforce.
func (p *planner) noteNextStep() {
	var pods []*meshpod.Pod
	for _, pod := range p.pods {
		pods = append(pods, pod.Pod)
	}
	added := slices.DeleteFunc(slices.Clone(p.objects), func(object *kinds.Object) bool { return slices.Contains(p.current.All, object) })
	for _, finding := range p.current.With(added...).Review(p.Namespace, pods) {
		if slices.Contains(p.objects, finding.Object) {
			p.notef("%s %s: %s.", kinds.Get(finding.Object.Kind).Name, finding.Object.Name, finding.Message)
		}
	}
	trial := false
	for _, object := range p.objects {
		if needsReview(object) {
			p.notef("Review NetworkAuthentication %s: clients with no proxy called, so it admits every client in its networks.", object.Name)
		}
		server, ok := object.Spec.(*policy.Server)
		trial = trial || ok && server.Spec.AccessPolicy != deny && server.Spec.AccessPolicy != ""
	}
	switch {
	case len(p.objects) == 0:
		p.notef("There is no policy to print.")
	case trial && !p.Enforce:
		p.notef("Applying this refuses no caller that is admitted today. When it has met every caller, run the command again with --enforce.")
	}
}
