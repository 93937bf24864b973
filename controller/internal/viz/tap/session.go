package tap

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	pb "github.com/linkerd/linkerd2-proxy-api/go/tap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	"example.com/linkerd/controller/internal/live"
	"example.com/linkerd/internal/viz/tapapi"
)

const (
	// maxPods bounds the connections of one tap.
	maxPods = 200
	// followInterval is how soon a tap finds a new pod in the cache, which is well before the pod is ready.
	followInterval = 250 * time.Millisecond
	// namedPods is how many pods a notice names.
	namedPods = 3
	// quietAfter is how long a tap shows nothing before it says why that may be.
	quietAfter = 10 * time.Second
)

// A session is one user's tap. It keeps an observer on each pod of the target, as pods come and go.
type session struct {
	server    *server
	query     tapapi.Query
	selector  labels.Selector
	match     *pb.ObserveRequest_Match
	converter converter
	out       *queue

	// sharers is the number of pods among which the rate is divided.
	sharers atomic.Int64
	// bases numbers the calls to proxies. Each proxy numbers its own from zero, so theirs would collide.
	bases atomic.Uint32
	// limited tells the reader, once, that the rate limit was reached.
	limited func()

	// Only run uses the rest.
	observers map[proxy]*observer
	tapped    int
	// began is when the first pod was tapped, and quiet says that the reader has been told that no request has shown since.
	began time.Time
	quiet bool
	// reported holds the pods that the reader knows to be skipped, each with its reason.
	reported map[string]string
}

// newSession refuses a query that can show nothing now, which is more likely a mistake than a wish to wait.
func newSession(s *server, q tapapi.Query, out *queue) (*session, error) {
	selector, err := labels.Parse(q.Selector)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	t := &session{
		server: s, query: q, selector: selector, match: matchFor(q), out: out, observers: map[proxy]*observer{},
		converter: converter{pods: s.pods, detail: q.Detail, alsoRedact: s.settings().TapServer.RedactHeaders},
	}
	t.limited = sync.OnceFunc(func() {
		out.notice(tapapi.NoticeSampled, 0, fmt.Sprintf("A pod has reached its share of the limit of %v requests a second, "+
			"so this is a sample. Add a filter, or raise --max-rps.", q.MaxRPS))
	})
	open, skipped := t.choose()
	switch {
	case len(open) > 0:
		t.checkDestination()
		return t, nil
	case len(skipped) > 0:
		return nil, apierrors.NewBadRequest(fmt.Sprintf("no pod of %s can be tapped:\n%s", q.Target, strings.Join(summarize(skipped), "\n")))
	case q.Selector != "":
		return nil, apierrors.NewBadRequest(fmt.Sprintf("no pod of %s has the labels %s; check them, the name and -n", q.Target, selector))
	}
	return nil, apierrors.NewBadRequest(fmt.Sprintf("found no pod of %s; check its kind, its name and -n", q.Target))
}

// checkDestination warns of a misspelt destination, which would look like silence. It says nothing of another namespace,
// where the user may have no rights, or of a Service, which is not in the cache.
func (t *session) checkDestination() {
	to := t.query.To
	if to.Namespace != t.query.Target.Namespace || to.Kind == tapapi.KindService {
		return
	}
	pods := t.server.pods.in(to.Namespace)
	switch i := slices.IndexFunc(pods, func(p *pod) bool { return p.belongsTo(to) }); {
	case i < 0:
		t.out.notice(tapapi.NoticeSkipped, 0, fmt.Sprintf("Found no pod of %s, so nothing will show until there is one. Check --to.", to))
	case to.Name != "" && to.Kind == pods[i].controller.Kind && to.Kind != pods[i].OwnerKind:
		// A caller's proxy is told a pod's Deployment or CronJob, and not the ReplicaSet or Job in between.
		t.out.notice(tapapi.NoticeSkipped, 0, fmt.Sprintf("Proxies do not know the pods of %s by that name, so nothing will show. Use --to %s/%s, or name a pod.",
			to, pods[i].OwnerKind, pods[i].OwnerName))
	}
}

// choose returns the target's pods that can be tapped, in order of name, and why each of the others cannot.
func (t *session) choose() (open []*pod, skipped map[string]string) {
	skipped = map[string]string{}
	for _, p := range t.server.pods.in(t.query.Target.Namespace) {
		switch {
		case !p.belongsTo(t.query.Target) || !t.selector.Matches(labels.Set(p.labels)):
		case p.obstacle != "":
			skipped[p.Name] = p.obstacle
		default:
			open = append(open, p)
		}
	}
	slices.SortFunc(open, func(a, b *pod) int { return strings.Compare(a.Name, b.Name) })
	for _, p := range open[min(len(open), maxPods):] {
		skipped[p.Name] = fmt.Sprintf("one tap takes at most %d pods; narrow it with a name or a selector", maxPods)
	}
	return open[:min(len(open), maxPods)], skipped
}

// summarize gives one line for each reason, with the first few of its pods.
func summarize(skipped map[string]string) (lines []string) {
	byReason := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(skipped)) {
		byReason[skipped[name]] = append(byReason[skipped[name]], name)
	}
	for _, reason := range slices.Sorted(maps.Keys(byReason)) {
		pods := byReason[reason]
		list := strings.Join(pods[:min(len(pods), namedPods)], ", ")
		if len(pods) > namedPods {
			list += fmt.Sprintf(" and %d more", len(pods)-namedPods)
		}
		lines = append(lines, list+": "+reason)
	}
	return lines
}

// run returns when ctx has ended and every proxy has been let go.
func (t *session) run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	for ctx.Err() == nil {
		open, skipped := t.choose()
		open = slices.DeleteFunc(open, func(p *pod) bool { return !p.proxy.addr.IsValid() })
		t.sharers.Store(int64(len(open)))
		wanted, tapped := make(map[proxy]*observer, len(open)), 0
		for _, p := range open {
			o := t.observers[p.proxy]
			if o == nil {
				observing, stop := context.WithCancel(ctx)
				o = &observer{session: t, proxy: p.proxy, stop: stop}
				running.Go(func() { o.run(observing) })
			}
			wanted[p.proxy] = o
			if connected, problem := o.state(p.serving); connected {
				tapped++
			} else if problem != "" {
				skipped[p.Name] = problem
			}
		}
		for key, o := range t.observers {
			if wanted[key] == nil {
				o.stop()
			}
		}
		t.observers = wanted
		t.report(tapped, skipped)
		live.Sleep(ctx, t.server.app.Clock, followInterval)
	}
}

// report tells the reader what has changed.
func (t *session) report(tapped int, skipped map[string]string) {
	news := maps.Clone(skipped)
	maps.DeleteFunc(news, func(name, reason string) bool { return t.reported[name] == reason })
	for _, line := range summarize(news) {
		t.out.notice(tapapi.NoticeSkipped, len(skipped), "Not tapping "+line+".")
	}
	clock := t.server.app.Clock
	if tapped > 0 && t.began.IsZero() {
		t.began = clock.Now()
	}
	events, _ := t.out.totals()
	quiet := tapped > 0 && events == 0 && clock.Since(t.began) >= quietAfter
	if tapped != t.tapped || quiet != t.quiet {
		text := fmt.Sprintf("Tapping %d pods.", tapped)
		if tapped == 1 {
			text = "Tapping 1 pod."
		}
		if quiet {
			text += " " + whyQuiet(t.query)
		}
		t.out.notice(tapapi.NoticePods, tapped, text)
	}
	t.reported, t.tapped, t.quiet = skipped, tapped, quiet
}

// whyQuiet names the likeliest reason, besides an idle pod, for which a query shows nothing.
func whyQuiet(q tapapi.Query) string {
	switch {
	case q.Scheme+q.Method+q.Authority+q.Path != "":
		return "No request has matched the filters yet."
	case q.To != tapapi.Target{}:
		return fmt.Sprintf("No request yet. Check that %s exists, is ready and is called over HTTP.", q.To)
	}
	return "No request yet. Tap leaves out calls that the tapped pod refuses, and traffic that is not HTTP."
}

// allowance returns one pod's share of the rate, as a number of requests and the period in which it may send them.
func (t *session) allowance() (requests uint32, period time.Duration) {
	rate := t.query.MaxRPS / float64(max(t.sharers.Load(), 1))
	requests = uint32(max(rate, 1))
	return requests, time.Duration(float64(requests) / rate * float64(time.Second))
}
