package meshtls

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	pb "github.com/linkerd/linkerd2-proxy-api/go/identity"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	clocktesting "k8s.io/utils/clock/testing"

	"example.com/linkerd/controller/internal/app"
	"example.com/linkerd/controller/internal/app/apptest"
	"example.com/linkerd/controller/internal/live"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/meshdial"
	"example.com/linkerd/internal/pki"
)

const (
	day        = 24 * time.Hour
	serverName = "linkerd-identity.linkerd.serviceaccount.identity.linkerd.cluster.local"
)

// A server is a stand-in for linkerd-identity that also serves gRPC health, for its streaming call.
type server struct {
	pb.UnimplementedIdentityServer
	*apptest.Process

	clock  *clocktesting.FakeClock
	root   *pki.Authority
	issuer atomic.Pointer[pki.Authority]
	cert   Certificate
	health *health.Server
}

func startServer(t *testing.T) *server {
	// The dialler checks dates by the real clock, so every certificate here starts before it.
	s := &server{clock: clocktesting.NewFakeClock(time.Now()), health: health.NewServer()}
	s.root = apptest.Must(pki.NewRoot("root", time.Now(), 100*day))
	s.Process = apptest.Start(t, s.clock, func(ctx context.Context, a *app.App) error {
		return Serve(ctx, a, &s.cert, func(registrar grpc.ServiceRegistrar) {
			pb.RegisterIdentityServer(registrar, s)
			healthpb.RegisterHealthServer(registrar, s.health)
		})
	})
	if s.Ready() {
		t.Error("ready without a certificate")
	}
	s.newIssuer()
	return s
}

func (s *server) newIssuer() *pki.Authority {
	issuer, key := apptest.Must(s.root.NewIssuer("issuer", time.Now())), apptest.Must(pki.NewKey())
	pair := pki.KeyPair(key, apptest.Must(issuer.Issue(pki.Leaf{
		DNSNames: []string{serverName}, PublicKey: key.Public(), NotBefore: issuer.Cert.NotBefore, NotAfter: issuer.Cert.NotAfter,
	})), issuer.Cert)
	s.issuer.Store(issuer)
	s.cert.Set(&pair)
	return issuer
}

func (s *server) Certify(_ context.Context, request *pb.CertifyRequest) (*pb.CertifyResponse, error) {
	if request.GetIdentity() == "panic" {
		panic("fault")
	}
	if string(request.GetToken()) != "good" {
		return nil, status.Error(codes.Unauthenticated, "bad token")
	}
	issuer, csr := s.issuer.Load(), apptest.Must(x509.ParseCertificateRequest(request.GetCertificateSigningRequest()))
	leaf := apptest.Must(issuer.Issue(pki.Leaf{DNSNames: csr.DNSNames, PublicKey: csr.PublicKey,
		NotBefore: issuer.Cert.NotBefore, NotAfter: s.clock.Now().Add(day)}))
	return &pb.CertifyResponse{LeafCertificate: leaf.Raw, IntermediateCertificates: [][]byte{issuer.Cert.Raw}}, nil
}

func (s *server) dial(t *testing.T) *grpc.ClientConn {
	conn := apptest.Must(meshdial.Dial(s.Addr(), serverName, s.root.Certs()))
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func watch(t *testing.T, conn *grpc.ClientConn) healthpb.Health_WatchClient {
	stream := apptest.Must(healthpb.NewHealthClient(conn).Watch(t.Context(), &healthpb.HealthCheckRequest{}))
	apptest.Must(stream.Recv())
	return stream
}

func wantCode(t *testing.T, err error, want codes.Code) {
	t.Helper()
	if status.Code(err) != want {
		t.Errorf("error = %v, want %s", err, want)
	}
}

func TestHandshakeSuitsTheProxy(t *testing.T) {
	s := startServer(t)
	apptest.Eventually(t, "readiness", s.Ready)
	client := &tls.Config{ServerName: serverName, RootCAs: pki.Pool(s.root.Cert)}
	client.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		t.Error("the server asked for a certificate; the proxy's may have expired")
		return &tls.Certificate{}, nil
	}
	_ = apptest.Must(tls.Dial("tcp", s.Addr(), client)).Close()
	client.MaxVersion = tls.VersionTLS12
	if _, err := tls.Dial("tcp", s.Addr(), client); err == nil {
		t.Error("TLS 1.2 was accepted")
	}
	if _, err := meshdial.Chain(t.Context(), s.Addr(), "other."+serverName, s.root.Certs()); err == nil {
		t.Error("the dialler accepted another identity")
	}
}

func TestDrainHandsClientsOver(t *testing.T) {
	s := startServer(t)
	conn := s.dial(t)
	stream := watch(t, conn)

	s.Signal()
	apptest.Eventually(t, "GOAWAY", func() bool { return conn.GetState() != connectivity.Ready })
	s.health.SetServingStatus("", healthpb.HealthCheckResponse_NOT_SERVING)
	if _, err := stream.Recv(); err != nil {
		t.Errorf("the drain ended an open stream: %v", err)
	}
	late := watch(t, conn) // the Service still points here

	s.Stop()
	for _, stream := range []healthpb.Health_WatchClient{stream, late} {
		if _, err := stream.Recv(); !errors.Is(err, io.EOF) {
			t.Errorf("got %v, want a clean end of the stream", err)
		}
	}
}

func TestBadCallsHarmNoOthers(t *testing.T) {
	s := startServer(t)
	conn := s.dial(t)
	healthy := watch(t, conn)

	_, err := pb.NewIdentityClient(conn).Certify(t.Context(), &pb.CertifyRequest{Token: make([]byte, maxMessageSize)})
	wantCode(t, err, codes.ResourceExhausted)
	_, err = pb.NewIdentityClient(conn).Certify(t.Context(), &pb.CertifyRequest{Identity: "panic"})
	wantCode(t, err, codes.Internal)

	for _, method := range []string{pb.Identity_Certify_FullMethodName, healthpb.Health_Watch_FullMethodName} {
		apptest.Eventually(t, "earlier calls to settle", func() bool { return !s.clock.HasWaiters() })
		silent := apptest.Must(conn.NewStream(t.Context(), &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method))
		apptest.Eventually(t, "the call to arrive", s.clock.HasWaiters)
		s.clock.Step(requestTimeout)
		wantCode(t, silent.RecvMsg(&healthpb.HealthCheckResponse{}), codes.Canceled)
	}

	s.health.SetServingStatus("", healthpb.HealthCheckResponse_NOT_SERVING)
	if _, err := healthy.Recv(); err != nil {
		t.Errorf("a healthy stream ended: %v", err)
	}
}

func TestStreamLimit(t *testing.T) {
	conn := &connection{}
	conn.streams.Store(maxStreams - 1)
	g := &guard{clock: clocktesting.NewFakeClock(time.Now())}
	client := peer.NewContext(t.Context(), &peer.Peer{AuthInfo: conn})
	last, end := context.WithCancel(client)
	apptest.Must(g.admit(last, nil))
	_, err := g.admit(client, nil)
	wantCode(t, err, codes.ResourceExhausted)
	end()
	apptest.Eventually(t, "the ended call to make room", func() bool {
		_, err := g.admit(client, nil)
		return err == nil
	})
}

func TestRequesterKeepsItsCertificateCurrent(t *testing.T) {
	s := startServer(t)
	tokenFile := filepath.Join(t.TempDir(), "token")
	r := &requester{
		app: s.App, component: "destination", flags: Flags{TokenFile: tokenFile, IdentityAddr: s.Addr()},
		mesh: &live.Value[*config.Mesh]{}, anchors: &live.Value[string]{},
	}
	r.mesh.Set(apptest.Must(config.DefaultMesh("linkerd")))
	fails := func(want string) {
		t.Helper()
		if err := r.refresh(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Fatalf("refresh = %v, want %q", err, want)
		}
	}
	var leaf *x509.Certificate
	renews := func(when string, want bool) {
		t.Helper()
		if err := r.refresh(t.Context()); err != nil {
			t.Fatalf("%s: %v", when, err)
		}
		pair, _ := r.cert.Get()
		if renewed := !pair.Leaf.Equal(leaf); renewed != want || pair.Leaf.CheckSignatureFrom(s.issuer.Load().Cert) != nil {
			t.Fatalf("%s: renewed %t, by %s", when, renewed, pair.Leaf.Issuer)
		}
		leaf = pair.Leaf
	}
	writeToken := func(token string) {
		if err := os.WriteFile(tokenFile, []byte(token), 0o600); err != nil {
			t.Fatal(err)
		}
	}

	fails("waiting for trust anchors")
	r.anchors.Set(string(s.root.CertPEM()))
	fails("reading the identity token")
	writeToken("stale")
	fails("bad token")
	writeToken("good\n")
	renews("at first", true)

	s.clock.Step(11 * time.Hour)
	renews("while young", false)
	s.clock.Step(time.Hour)
	renews("at half its life", true)
	s.newIssuer()
	renews("under a new issuer", true)

	s.root = apptest.Must(pki.NewRoot("root", time.Now(), 100*day))
	r.anchors.Set(string(s.root.CertPEM()))
	fails("unknown authority")
	s.newIssuer()
	renews("under a new anchor", true)

	s.Stop()
	renews("while linkerd-identity is away", false)
}

func TestReplicaThatStandsAsideKeepsNoConnection(t *testing.T) {
	s := startServer(t)
	open := watch(t, s.dial(t))
	s.App.Aside.Set(true)
	_, err := open.Recv()
	wantCode(t, err, codes.Unavailable)
	_, err = healthpb.NewHealthClient(s.dial(t)).Check(t.Context(), &healthpb.HealthCheckRequest{})
	wantCode(t, err, codes.Unavailable)

	s.App.Aside.Set(false)
	watch(t, s.dial(t))
}
