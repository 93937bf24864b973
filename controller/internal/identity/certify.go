package identity

import (
	"context"
	"crypto/ecdsa"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	pb "github.com/linkerd/linkerd2-proxy-api/go/identity"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"
	"k8s.io/apimachinery/pkg/util/validation"

	"example.com/linkerd/controller/internal/app"
	"example.com/linkerd/controller/internal/live"
	"example.com/linkerd/controller/internal/satoken"
	"example.com/linkerd/internal/components"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
)

// A proxy's CSR is under 500 bytes, and its token about 1.3 KiB.
const (
	maxCSRSize   = 8 << 10
	maxTokenSize = 16 << 10

	certifyTimeout = 15 * time.Second
)

type tokenVerifier interface {
	Verify(ctx context.Context, token string, account satoken.Account) error
}

type service struct {
	pb.UnimplementedIdentityServer

	app    *app.App
	mesh   *live.Value[*config.Mesh]
	setup  *live.Value[*config.Setup]
	issuer *live.Value[*issuer]
	tokens tokenVerifier

	requests *prometheus.CounterVec
	duration prometheus.Histogram
	// refusalLog keeps a caller who proves nothing from filling the log.
	refusalLog *rate.Limiter
}

func newService(a *app.App, mesh *live.Value[*config.Mesh], setup *live.Value[*config.Setup], issuer *live.Value[*issuer], tokens tokenVerifier) *service {
	s := &service{
		app: a, mesh: mesh, setup: setup, issuer: issuer, tokens: tokens,
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "linkerd_identity_requests_total", Help: "Certify calls, by gRPC status code.",
		}, []string{"code"}),
		duration: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "linkerd_identity_request_duration_seconds", Help: "Time to answer Certify.",
		}),
		refusalLog: rate.NewLimiter(5, 100),
	}
	a.Metrics.MustRegister(s.requests, s.duration)
	return s
}

func (s *service) Certify(ctx context.Context, request *pb.CertifyRequest) (*pb.CertifyResponse, error) {
	began := s.app.Clock.Now()
	ctx, cancel := context.WithTimeout(ctx, certifyTimeout)
	defer cancel()
	response, err := s.certify(ctx, request)
	s.requests.WithLabelValues(status.Code(err).String()).Inc()
	s.duration.Observe(s.app.Clock.Since(began).Seconds())

	var from string
	if client, ok := peer.FromContext(ctx); ok {
		from = client.Addr.String()
	}
	if err == nil {
		s.app.Log.Info("issued a certificate", "identity", request.GetIdentity(), "client", from, "expires", response.GetValidUntil().AsTime())
	} else if s.refusalLog.Allow() {
		s.app.Log.Warn("refused a certificate", "identity", fmt.Sprintf("%.253s", request.GetIdentity()), "client", from, "error", err)
	}
	return response, err
}

func (s *service) certify(ctx context.Context, request *pb.CertifyRequest) (*pb.CertifyResponse, error) {
	mesh, _ := s.mesh.Get()
	setup, _ := s.setup.Get()
	name, token := request.GetIdentity(), strings.TrimSpace(string(request.GetToken()))

	account, err := parseIdentity(name, s.app.Namespace, mesh.IdentityTrustDomain)
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	if token == "" || len(token) > maxTokenSize {
		return nil, status.Errorf(codes.InvalidArgument, "the token has %d bytes; it must have 1 to %d", len(token), maxTokenSize)
	}
	key, err := parseCSR(request.GetCertificateSigningRequest(), name)
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	if !setup.Covers(account.Namespace) && !isComponent(account, s.app.Namespace) {
		return nil, status.Errorf(codes.PermissionDenied,
			"the control plane in %q does not cover the namespace %q; a cluster admin can change that with `linkerd upgrade setup -l %s`",
			s.app.Namespace, account.Namespace, s.app.Namespace)
	}
	if err := s.tokens.Verify(ctx, token, account); errors.Is(err, satoken.ErrInvalid) {
		return nil, status.Error(codes.Unauthenticated, err.Error())
	} else if err != nil {
		return nil, status.Errorf(codes.Unavailable, "cannot verify the token: %v", err)
	}

	current, ok := s.issuer.Get()
	if !ok {
		return nil, status.Error(codes.Unavailable, "there is no issuer yet")
	}
	leaf, err := current.issue(name, key, mesh.Identity, s.app.Clock.Now())
	if err != nil {
		return nil, status.Error(codes.Unavailable, err.Error())
	}
	response := &pb.CertifyResponse{LeafCertificate: leaf.Raw, ValidUntil: timestamppb.New(leaf.NotAfter)}
	for _, cert := range current.Certs() {
		response.IntermediateCertificates = append(response.IntermediateCertificates, cert.Raw)
	}
	return response, nil
}

// parseIdentity undoes names.MeshIdentity. An account's name may have dots, but a namespace's may not.
func parseIdentity(name, controlPlane, trustDomain string) (satoken.Account, error) {
	suffix := strings.TrimPrefix(names.MeshIdentity("", "", controlPlane, trustDomain), ".")
	qualified, ok := strings.CutSuffix(name, suffix)
	dot := strings.LastIndexByte(qualified, '.')
	if !ok || dot < 0 || len(validation.IsDNS1123Subdomain(name)) > 0 {
		return satoken.Account{}, fmt.Errorf("the identity %.253q is not a DNS name of the form ACCOUNT.NAMESPACE%s", name, suffix)
	}
	return satoken.Account{Name: qualified[:dot], Namespace: qualified[dot+1:]}, nil
}

// parseCSR returns the key of a request for name and nothing else. No other part of the request reaches the certificate.
func parseCSR(der []byte, name string) (*ecdsa.PublicKey, error) {
	if len(der) > maxCSRSize {
		return nil, fmt.Errorf("the CSR has %d bytes; the limit is %d", len(der), maxCSRSize)
	}
	csr, err := x509.ParseCertificateRequest(der)
	if err != nil {
		return nil, errors.New("the CSR is not a DER certificate request")
	}
	key, ok := csr.PublicKey.(*ecdsa.PublicKey)
	switch {
	case !ok || key.Params().BitSize < 256:
		return nil, errors.New("the CSR's key must be ECDSA, of at least 256 bits")
	case !slices.Equal(csr.DNSNames, []string{name}) || len(csr.IPAddresses)+len(csr.URIs)+len(csr.EmailAddresses) > 0:
		return nil, fmt.Errorf("the CSR's only subject alternative name must be the DNS name %s", name)
	case csr.Subject.CommonName != "" && csr.Subject.CommonName != name:
		return nil, fmt.Errorf("the CSR's common name must be empty or %s", name)
	case csr.CheckSignature() != nil:
		return nil, errors.New("the CSR is not signed by its own key")
	}
	return key, nil
}

func isComponent(account satoken.Account, controlPlane string) bool {
	return account.Namespace == controlPlane &&
		slices.ContainsFunc(components.All(), func(c components.Component) bool { return account.Name == c.Account() })
}
