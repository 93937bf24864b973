package viz_test

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"testing"

	identitypb "github.com/linkerd/linkerd2-proxy-api/go/identity"

	"example.com/linkerd/internal/meshdial"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
	"example.com/linkerd/internal/viz/metricsapi"
	"example.com/linkerd/test/harness"
)

// status returns the status of a GET, with a client certificate if there is one.
func status(t *testing.T, url string, cert *tls.Certificate, edit func(*http.Request)) (int, error) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	if err != nil {
		t.Fatal(err)
	}
	if edit != nil {
		edit(request)
	}
	settings := &tls.Config{InsecureSkipVerify: true}
	if cert != nil {
		settings.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return cert, nil }
	}
	response, err := (&http.Transport{TLSClientConfig: settings, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	return response.StatusCode, nil
}

// meshCertificate returns the certificate that any pod of a ServiceAccount can get.
func (in install) meshCertificate(t *testing.T, namespace, account string) *tls.Certificate {
	t.Helper()
	identity := func(namespace, account string) string {
		return names.MeshIdentity(account, namespace, plane, "cluster.local")
	}
	name := identity(namespace, account)
	roots, rootsErr := pki.ParseCerts([]byte(in.Admin.Kubectl(t, "-n", plane, "get", "configmap", names.TrustRootsConfigMap,
		"-o", `jsonpath={.data.ca-bundle\.crt}`).OK()))
	key, keyErr := pki.NewKey()
	csr, csrErr := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{DNSNames: []string{name}}, key)
	conn, dialErr := meshdial.Dial("linkerd-identity.linkerd.svc.cluster.local:8080", identity(plane, "linkerd-identity"), roots)
	if err := errors.Join(rootsErr, keyErr, csrErr, dialErr); err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	answer, err := identitypb.NewIdentityClient(conn).Certify(t.Context(),
		&identitypb.CertifyRequest{Identity: name, Token: []byte(in.Token(t, namespace, account, "identity.l5d.io")), CertificateSigningRequest: csr})
	if err != nil {
		t.Fatal(err)
	}
	return &tls.Certificate{Certificate: append([][]byte{answer.GetLeafCertificate()}, answer.GetIntermediateCertificates()...), PrivateKey: key}
}

// isolation tries each port from the pod network.
func (in install) isolation(t *testing.T) {
	at := func(component string, port int) string {
		return net.JoinHostPort(in.ReadyPods(t, plane, names.LabelComponent+"="+component, 1)[0].Status.PodIP, strconv.Itoa(port))
	}
	for _, addr := range []string{
		at(names.Prometheus, names.PrometheusLocalPort), at(names.API, names.APILocalPort), at(names.Web, names.WebLocalPort),
		at(names.Grafana, names.GrafanaLocalPort), at(names.Grafana, names.PrometheusLocalPort),
	} {
		if _, err := status(t, "http://"+addr, nil, nil); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Errorf("%s: got %v, want a refused connection", addr, err)
		}
	}

	stats := metricsapi.Root(plane) + "/workloadstats"
	tenant := in.meshCertificate(t, shop, "default")
	for url, client := range map[string]string{
		"https://" + at(names.Prometheus, names.PrometheusMeshPort) + "/api/v1/query?query=up": names.Grafana,
		"https://" + at(names.API, names.APIMeshPort) + stats:                                  names.Web,
	} {
		for who, cert := range map[string]*tls.Certificate{"no certificate": nil, "a workload's certificate": tenant} {
			if code, err := status(t, url, cert, nil); err == nil || !strings.Contains(err.Error(), "certificate") {
				t.Errorf("%s with %s: got %d, %v; want a failed handshake", url, who, code, err)
			}
		}
		if code, err := status(t, url, in.meshCertificate(t, plane, names.Workload(client)), nil); code != http.StatusOK {
			t.Errorf("%s as %s: got %d, %v", url, client, code, err)
		}
	}

	// The cluster's own CA signs this one, but it is not the front proxy's.
	user, err := tls.X509KeyPair(in.Admin.Config.CertData, in.Admin.Config.KeyData)
	if err != nil {
		t.Fatal(err)
	}
	for who, cert := range map[string]*tls.Certificate{"no certificate": nil, "a workload's certificate": tenant, "a user's certificate": &user} {
		code, err := status(t, "https://"+at(names.API, 8443)+stats, cert, func(r *http.Request) {
			r.Header.Set("X-Remote-User", "admin")
			r.Header.Set("X-Remote-Group", "system:masters")
		})
		if code != http.StatusUnauthorized {
			t.Errorf("the extension, with %s: got %d, %v", who, code, err)
		}
	}

	local := harness.FreeAddr(t)
	_, port, _ := net.SplitHostPort(local)
	in.owner.Start(t, "kubectl", "-n", plane, "port-forward", "--address=127.0.0.1", "service/linkerd-web", fmt.Sprint(port, ":", names.WebLocalPort))
	harness.Eventually(t, "linkerd-web, by port-forward", func() error {
		body, err := harness.Get(t.Context(), "http://"+local+"/api/workloadstats")
		if err == nil && !strings.Contains(body, `"catalog"`) {
			err = errors.New(body)
		}
		return err
	})
	for _, server := range []string{"http://" + local, dashboard(t, in.owner), dashboard(t, in.owner, "--show=grafana")} {
		if code, err := status(t, server, nil, func(r *http.Request) { r.Host = "example.com" }); code != http.StatusForbidden {
			t.Errorf("%s under a foreign name: got %d, %v", server, code, err)
		}
	}
}
