package tap

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.com/linkerd/controller/internal/apiext"
	"example.com/linkerd/controller/internal/app"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/viz/metricsapi"
	"example.com/linkerd/internal/viz/tapapi"
)

const (
	// These limits bound a replica's memory, and what taps can cost a proxy.
	maxTaps        = 32
	maxTapsPerUser = 8
	// reviewInterval is how long a tap outlives its permission, or an opt-out of its namespace.
	reviewInterval = 5 * time.Second
	reviewTimeout  = 20 * time.Second
)

// An environment is what the server knows of the cluster.
type environment struct {
	// extension says that this replica serves the API server, for which it may be on its node's network.
	extension bool
	setup     func() *config.Setup
	settings  func() *config.Mesh
	// ready returns why nothing can be tapped yet, or nil.
	ready     func() error
	namespace func(ctx context.Context, name string) (*corev1.Namespace, error)
	pods      podFinder
	dial      func(addr, identity string) (*grpc.ClientConn, error)
}

type server struct {
	environment
	app     *app.App
	api     schema.GroupVersion
	dropped prometheus.Counter

	mu sync.Mutex
	// users has an entry for each open tap.
	users []string
}

// A caller is who asks for a tap.
type caller struct {
	// name is empty for a port-forward, which only the API server's audit log can trace to a user.
	name   string
	groups []string
	allow  func(context.Context, tapapi.Query) error
}

func newServer(a *app.App, env environment) *server {
	s := &server{environment: env, app: a, api: schema.GroupVersion{Group: names.TapGroup(a.Namespace), Version: names.TapVersion}}
	s.dropped = prometheus.NewCounter(prometheus.CounterOpts{Name: "linkerd_tap_dropped_events_total", Help: "Events that slow readers lost."})
	a.Metrics.MustRegister(s.dropped, prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "linkerd_tap_open", Help: "Taps that are open."}, func() float64 {
		s.mu.Lock()
		defer s.mu.Unlock()
		return float64(len(s.users))
	}))
	return s
}

// extensionHandler serves the API server. That has checked the resource itself, but knows nothing of the detail or of a later revocation.
func (s *server) extensionHandler(callers *apiext.Gatekeeper) http.Handler {
	mux := s.mux(func(r *http.Request) (caller, error) {
		user, err := callers.Authenticate(r)
		return caller{user.User, user.Groups, func(ctx context.Context, q tapapi.Query) error {
			for _, level := range q.Detail.Levels() {
				action := authorizationv1.ResourceAttributes{
					Verb: "watch", Group: s.api.Group, Version: s.api.Version, Resource: tapapi.Resource, Namespace: q.Target.Namespace,
				}
				if level != tapapi.Requests {
					action.Subresource = string(level)
				}
				if err := callers.Authorize(ctx, user, action); err != nil {
					return err
				}
			}
			return nil
		}}, err
	})
	resources := []metav1.APIResource{{Name: tapapi.Resource, Kind: "Tap", Namespaced: true, Verbs: []string{"watch"}}}
	apiext.Describe(mux, s.api, resources, func(r *http.Request) error {
		_, err := callers.Authenticate(r)
		return err
	})
	return mux
}

func (s *server) localHandler() http.Handler {
	mux := s.mux(func(*http.Request) (caller, error) { return caller{allow: s.allowPortForward}, nil })
	mux.HandleFunc("GET "+tapapi.HealthPath, func(w http.ResponseWriter, r *http.Request) {
		metricsapi.WriteJSON(w, http.StatusOK, s.health(r.Context()))
	})
	return mux
}

func (s *server) allowPortForward(_ context.Context, q tapapi.Query) error {
	most := cmp.Or(tapapi.Detail(s.settings().TapServer.PortForward), tapapi.Requests)
	switch taps := s.api.WithResource(tapapi.Resource).GroupResource(); {
	case s.setup().HasTapExtension():
		return apierrors.NewForbidden(taps, "", fmt.Errorf("this install serves them only through APIService %s, where RBAC decides; "+
			"if that is missing, 'linkerd check' says how to restore it", names.TapAPIService(s.app.Namespace)))
	case s.extension:
		return apierrors.NewBadRequest(s.mismatch().Error())
	case !slices.Contains(most.Levels(), q.Detail):
		return apierrors.NewForbidden(taps, "", fmt.Errorf("a port-forward is not shown %s; "+
			"the control plane's owner can allow that with --set tapServer.portForward=%[1]s", q.Detail))
	}
	return nil
}

// mismatch finds a replica that was rendered for another scope. One that is an extension takes no taps on its loopback address,
// which on the host network is open to every process of the node.
func (s *server) mismatch() error {
	if s.extension == s.setup().HasTapExtension() {
		return nil
	}
	return fmt.Errorf("the setup stage has changed since linkerd-tap was installed; upgrade the control-plane stage (under Helm, with apiExtension=%t)",
		!s.extension)
}

func (s *server) mux(identify func(*http.Request) (caller, error)) *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+tapapi.Root(s.app.Namespace)+"/namespaces/{namespace}/"+tapapi.Resource, func(w http.ResponseWriter, r *http.Request) {
		who, err := identify(r)
		if err != nil {
			metricsapi.WriteError(w, err)
			return
		}
		log := s.app.Log.With("user", cmp.Or(who.name, "(port-forward)"), "groups", who.groups)
		q, err := tapapi.ParseQuery(r.PathValue("namespace"), r.URL.RawQuery)
		if err != nil {
			err = apierrors.NewBadRequest(err.Error())
		} else {
			log = log.With("namespace", q.Target.Namespace, "kind", q.Target.Kind, "name", q.Target.Name, "detail", q.Detail)
			err = s.serve(r.Context(), w, who, q, log)
		}
		if err != nil {
			audit(r.Context(), log, "tap refused", "reason", err.Error())
			metricsapi.WriteError(w, err)
		}
	})
	return mux
}

// audit writes a record whatever the log level, so that no setting hides who looked at whose traffic.
func audit(ctx context.Context, log *slog.Logger, message string, args ...any) {
	record := slog.NewRecord(time.Now(), slog.LevelInfo, message, 0)
	record.Add(args...)
	_ = log.Handler().Handle(ctx, record) // There is nowhere else to report it.
}

// serve streams a tap. It returns an error only if it has written nothing.
func (s *server) serve(ctx context.Context, w http.ResponseWriter, who caller, q tapapi.Query, log *slog.Logger) error {
	if err := s.review(ctx, who, q); err != nil {
		return err
	}
	if err := s.ready(); err != nil {
		return fmt.Errorf("linkerd-tap is not ready: %s; 'linkerd check' says more", err.Error())
	}
	out := newQueue(s.dropped)
	tap, err := newSession(s, q, out)
	if err != nil {
		return err
	}
	release, err := s.reserve(who.name)
	if err != nil {
		return err
	}
	defer release()

	began := s.app.Clock.Now()
	audit(ctx, log, "tap started", "selector", q.Selector, "to", q.To, "scheme", q.Scheme, "method", q.Method,
		"authority", q.Authority, "path", q.Path, "maxRps", q.MaxRPS)
	// The listener's deadlines are for a single exchange, and a tap lasts until it is closed.
	response := http.NewResponseController(w)
	_, _ = response.SetReadDeadline(time.Time{}), response.SetWriteDeadline(time.Time{})
	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var tasks sync.WaitGroup
	tasks.Go(func() { stop(s.supervise(running, who, q)) })
	tasks.Go(func() { stop(out.send(running, w)) })
	tap.run(running)
	// A reader that has stalled must not hold the tap's place after it has ended.
	_ = response.SetWriteDeadline(time.Now().Add(farewellTimeout))
	tasks.Wait()

	reason := "the reader left"
	if ctx.Err() == nil {
		reason = context.Cause(running).Error()
		out.finish(w, context.Cause(running))
	}
	events, dropped := out.totals()
	audit(ctx, log, "tap ended", "reason", reason, "duration", s.app.Clock.Since(began).Round(time.Millisecond), "events", events, "dropped", dropped)
	return nil
}

// review returns nil if a caller may have a tap now.
func (s *server) review(ctx context.Context, who caller, q tapapi.Query) error {
	ctx, cancel := context.WithTimeout(ctx, reviewTimeout)
	defer cancel()
	if err := who.allow(ctx, q); err != nil {
		return err
	}
	name := q.Target.Namespace
	switch setup := s.setup(); {
	case !setup.Tap || !s.settings().Tap:
		return apierrors.NewBadRequest("tap has been turned off; give --tap to both stages, or remove what is left with 'linkerd prune'")
	case !setup.Covers(name) && setup.Scope == config.ScopeCluster:
		return apierrors.NewBadRequest(fmt.Sprintf("namespace %q is left out of this mesh, so it has no proxies to tap", name))
	case !setup.Covers(name):
		return apierrors.NewBadRequest(fmt.Sprintf("namespace %q is not in this mesh, which covers %s", name, strings.Join(setup.DataPlaneNamespaces, ", ")))
	}
	namespace, err := s.namespace(ctx, name)
	if err == nil && optsOut(namespace.Annotations) {
		return apierrors.NewBadRequest(fmt.Sprintf("namespace %q has %s", name, optedOut))
	}
	return err
}

// supervise returns when a tap must end.
func (s *server) supervise(ctx context.Context, who caller, q tapapi.Query) error {
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-s.app.Draining:
			return errors.New("this replica of linkerd-tap is stopping; run this again")
		case <-s.app.Clock.After(reviewInterval):
			if err := s.review(ctx, who, q); err != nil {
				return err
			}
		}
	}
}

func (s *server) reserve(user string) (release func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	own := len(s.users) - len(slices.DeleteFunc(slices.Clone(s.users), func(other string) bool { return other == user }))
	switch {
	case user != "" && own >= maxTapsPerUser:
		return nil, apierrors.NewTooManyRequests(fmt.Sprintf("you have %d taps open, which is the limit; close one", own), 0)
	case len(s.users) >= maxTaps:
		return nil, apierrors.NewTooManyRequests(fmt.Sprintf("linkerd-tap has %d taps open, which is its limit; its log says whose", maxTaps), 0)
	}
	s.users = append(s.users, user)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		i := slices.Index(s.users, user)
		s.users = slices.Delete(s.users, i, i+1)
	}, nil
}
