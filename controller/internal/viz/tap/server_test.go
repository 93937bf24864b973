package tap

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	httppb "github.com/linkerd/linkerd2-proxy-api/go/http_types"
	pb "github.com/linkerd/linkerd2-proxy-api/go/tap"
	dto "github.com/prometheus/client_model/go"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/clock"

	"example.com/linkerd/controller/internal/app"
	"example.com/linkerd/controller/internal/app/apptest"
	"example.com/linkerd/controller/internal/live"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/viz/tapapi"
)

func started(request *pb.TapEvent_Http_RequestInit) *pb.TapEvent {
	return &pb.TapEvent{Event: &pb.TapEvent_Http_{Http: &pb.TapEvent_Http{Event: &pb.TapEvent_Http_RequestInit_{RequestInit: request}}}}
}

// A fakeProxy always has requests to report, and none of them ever ends.
type fakeProxy struct {
	pb.UnimplementedTapServer
	path       string
	refuses    bool
	sent, open atomic.Int64
}

func (p *fakeProxy) Observe(request *pb.ObserveRequest, stream pb.Tap_ObserveServer) error {
	if p.refuses {
		return status.Error(codes.Unauthenticated, "not this identity")
	}
	p.open.Add(1)
	defer p.open.Add(-1)
	for n := range uint64(request.GetLimit()) {
		start := &pb.TapEvent_Http_RequestInit{Id: &pb.TapEvent_Http_StreamId{Stream: n}, Path: p.path}
		if request.GetExtract() != nil {
			start.Headers = &httppb.Headers{Headers: []*httppb.Headers_Header{{Name: "cookie", Value: []byte("s3cret")}}}
		}
		if err := stream.Send(started(start)); err != nil {
			return err
		}
		p.sent.Add(1)
	}
	<-stream.Context().Done()
	return nil
}

type rig struct {
	*apptest.Process
	server *server
	client tapapi.Client
	pods   live.Value[[]*pod]
}

func (r *rig) at(netip.Addr) *pod { return nil }

func (r *rig) in(string) []*pod {
	pods, _ := r.pods.Get()
	return pods
}

func newRig(t *testing.T, portForward tapapi.Detail) *rig {
	t.Parallel()
	r := &rig{}
	mesh := &config.Mesh{TapServer: config.TapServer{PortForward: string(portForward)}}
	mesh.Tap = true
	r.Process = apptest.Start(t, clock.RealClock{}, func(_ context.Context, a *app.App) error {
		r.server = newServer(a, environment{
			setup: func() *config.Setup {
				return &config.Setup{Tap: true, Scope: config.ScopeNamespaces, DataPlaneNamespaces: []string{"shop"}}
			},
			settings:  func() *config.Mesh { return mesh },
			ready:     func() error { return nil },
			namespace: func(context.Context, string) (*corev1.Namespace, error) { return &corev1.Namespace{}, nil },
			pods:      r,
			dial: func(addr, _ string) (*grpc.ClientConn, error) {
				return grpc.NewClient("passthrough:///"+addr, grpc.WithTransportCredentials(insecure.NewCredentials()))
			},
		})
		return nil
	})
	listener := httptest.NewServer(r.server.localHandler())
	t.Cleanup(listener.Close)
	r.client = tapapi.Client{HTTP: listener.Client(), Server: listener.URL, ControlPlane: "linkerd"}
	return r
}

func podWith(t *testing.T, name string, fake *fakeProxy) *pod {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	pb.RegisterTapServer(server, fake)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	p := &pod{serving: true, proxy: proxy{addr: netip.MustParseAddrPort(listener.Addr().String())}}
	p.Namespace, p.Name = "shop", name
	p.proxy.pod = p.NamespacedName
	return p
}

var errEnough = errors.New("enough")

// until taps the shop until done returns true.
func (r *rig) until(t *testing.T, q tapapi.Query, done func(tapapi.Message) bool) error {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	q.Target.Namespace = "shop"
	err := r.client.Stream(ctx, q, func(message tapapi.Message) error {
		if done(message) {
			return errEnough
		}
		return nil
	})
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

func TestASlowReaderLosesEventsAndHoldsUpNoProxy(t *testing.T) {
	r, fake := newRig(t, ""), &fakeProxy{path: strings.Repeat("a", maxValue)}
	r.pods.Set([]*pod{podWith(t, "web", fake)})
	// This is many times what the queue can hold.
	const events = (16 << 20) / maxValue
	err := r.until(t, tapapi.Query{MaxRPS: events}, func(message tapapi.Message) bool {
		apptest.Eventually(t, "the proxy to send on", func() bool {
			var dropped dto.Metric
			return r.server.dropped.Write(&dropped) == nil && dropped.GetCounter().GetValue() > 0 && fake.sent.Load() >= events
		})
		return message.Notice != nil && message.Notice.Kind == tapapi.NoticeDropped && message.Notice.Count > 0
	})
	if err != nil {
		t.Fatal(err)
	}
	apptest.Eventually(t, "the proxy to be let go", func() bool { return fake.open.Load() == 0 && strings.Contains(r.Log(), "tap ended") })
}

func TestTheQueueIsBoundedAndAccountsForEveryEvent(t *testing.T) {
	q := newQueue(newRig(t, "").server.dropped)
	const events = 10000
	for range events {
		q.event(&tapapi.Event{RequestInit: &tapapi.RequestInit{}})
	}
	lines := string(q.take())
	lost := events - strings.Count(lines, "requestInitEvent")
	if len(lines) > maxQueued+noticeRoom || lost == 0 || !strings.HasSuffix(lines, fmt.Sprintf(`"count":%d}}`+"\n", lost)) {
		t.Errorf("%d bytes and %d events lost, ending with %s", len(lines), lost, lines[len(lines)-200:])
	}
}

func TestTheRateHoldsAndRequestsThatNeverEndDoNotStopATap(t *testing.T) {
	r := newRig(t, "")
	r.pods.Set([]*pod{podWith(t, "a", &fakeProxy{}), podWith(t, "b", &fakeProxy{})})
	began, ids, sampled := time.Now(), map[tapapi.ID]bool{}, false
	err := r.until(t, tapapi.Query{MaxRPS: 10}, func(message tapapi.Message) bool {
		if message.Event == nil {
			sampled = sampled || message.Notice.Kind == tapapi.NoticeSampled
		} else if id := message.Event.RequestInit.ID; ids[id] {
			t.Errorf("two requests have the id %v", id)
		} else {
			ids[id] = true
		}
		return len(ids) > 20 && sampled
	})
	if took := time.Since(began); err != nil || took < 2*time.Second {
		t.Errorf("%d requests at 10 a second took %s: %v", len(ids), took, err)
	}
}

func TestATapFollowsItsPodsAndSaysWhichItSkips(t *testing.T) {
	r, old := newRig(t, ""), &fakeProxy{path: "/old"}
	closed, private := podWith(t, "closed", &fakeProxy{refuses: true}), podWith(t, "private", &fakeProxy{})
	private.obstacle = optedOut
	replacement := podWith(t, "new", &fakeProxy{path: "/new"})
	r.pods.Set([]*pod{podWith(t, "old", old), private})
	var seen strings.Builder
	err := r.until(t, tapapi.Query{MaxRPS: 10, To: tapapi.Target{Namespace: "shop", Kind: "deployment", Name: "typo"}}, func(message tapapi.Message) bool {
		if message.Event != nil {
			seen.WriteString(message.Event.RequestInit.Path)
			r.pods.Set([]*pod{replacement, closed})
		} else {
			seen.WriteString(message.Notice.Text)
		}
		has := func(text string) bool { return strings.Contains(seen.String(), text) }
		return has("/old") && has("/new") && has("private: opted out") && has("closed: the proxy does not accept") &&
			has("no pod of deployment shop/typo") && old.open.Load() == 0
	})
	if err != nil {
		t.Errorf("%v, after: %s", err, seen.String())
	}
	r.pods.Set([]*pod{closed})
	if health, err := r.client.Health(t.Context()); err != nil || len(health.Unreachable) != 1 || !strings.Contains(health.Unreachable[0], "not this identity") {
		t.Errorf("health is %+v, %v", health, err)
	}
}

func TestADestinationThatNoProxyKnowsIsReported(t *testing.T) {
	r, web := newRig(t, ""), podWith(t, "web-5d8f7-x2k4q", &fakeProxy{})
	web.OwnerKind, web.OwnerName, web.controller = "deployment", "web", tapapi.Target{Kind: "replicaset", Name: "web-5d8f7"}
	r.pods.Set([]*pod{web})
	err := r.until(t, tapapi.Query{To: tapapi.Target{Namespace: "shop", Kind: "replicaset", Name: "web-5d8f7"}}, func(message tapapi.Message) bool {
		if message.Notice == nil || !strings.Contains(message.Notice.Text, "Use --to deployment/web") {
			t.Errorf("the first message is %s", encode(message))
		}
		return true
	})
	if err != nil {
		t.Error(err)
	}
}

func TestAPortForwardGetsOnlyItsLevel(t *testing.T) {
	r := newRig(t, tapapi.Headers)
	r.pods.Set([]*pod{podWith(t, "web", &fakeProxy{})})
	for detail, want := range map[tapapi.Detail]string{tapapi.Requests: `"headers":null`, tapapi.Headers: redacted} {
		err := r.until(t, tapapi.Query{Detail: detail}, func(message tapapi.Message) bool {
			if line := string(encode(message)); message.Event != nil && !strings.Contains(line, want) {
				t.Errorf("%s: %s", detail, line)
			}
			return message.Event != nil
		})
		if err != nil {
			t.Error(err)
		}
	}
	err := r.until(t, tapapi.Query{Detail: tapapi.Credentials}, func(tapapi.Message) bool { return true })
	if !errors.Is(err, tapapi.ErrForbidden) || !strings.Contains(r.Log(), "tap refused") || strings.Contains(r.Log(), "s3cret") {
		t.Errorf("got %v, and logged:\n%s", err, r.Log())
	}
}

func TestOpenTapsAreLimited(t *testing.T) {
	s := newRig(t, "").server
	var release func()
	for n := range maxTaps {
		var err error
		if release, err = s.reserve(fmt.Sprint(n / maxTapsPerUser)); err != nil {
			t.Fatal(err)
		}
	}
	_, full := s.reserve("another")
	release()
	_, own := s.reserve("0")
	if _, err := s.reserve("another"); err != nil || !apierrors.IsTooManyRequests(full) || !apierrors.IsTooManyRequests(own) {
		t.Errorf("when full: %v; at a user's limit: %v; otherwise: %v", full, own, err)
	}
}
