package apiext

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/internal/pki"
)

func TestFrontProxyVouchesOnlyUnderItsName(t *testing.T) {
	now := time.Now()
	var trusted []byte
	// Each certificate is its own CA, and all are trusted.
	client := func(name string) *tls.ConnectionState {
		key, _ := pki.NewKey()
		template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotBefore: now.Add(-time.Hour), NotAfter: now.Add(time.Hour)}
		der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
		if err != nil {
			t.Fatal(err)
		}
		trusted = append(trusted, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
		cert, _ := x509.ParseCertificate(der)
		return &tls.ConnectionState{PeerCertificates: []*x509.Certificate{cert}}
	}
	named, other := client("front-proxy-client"), client("other")
	proxy, err := parseFrontProxy(&corev1.ConfigMap{Data: map[string]string{
		"requestheader-client-ca-file": string(trusted), "requestheader-allowed-names": `["front-proxy-client"]`,
		"requestheader-username-headers": `["Who"]`, "requestheader-group-headers": `["Groups"]`, "requestheader-extra-headers-prefix": `["More-"]`,
	}})
	if err != nil {
		t.Fatal(err)
	}
	headers := http.Header{"Who": {"tenant"}, "Groups": {"a", "b"}, "More-Example.com%2fscope": {"read"}, "X-Remote-User": {"admin"}}

	got, err := proxy.caller(&http.Request{TLS: named, Header: headers}, now)
	want := authorizationv1.SubjectAccessReviewSpec{User: "tenant", Groups: []string{"a", "b"},
		Extra: map[string]authorizationv1.ExtraValue{"example.com/scope": {"read"}}}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("error %v, diff %s", err, diff)
	}
	for refusal, test := range map[string]struct {
		request *http.Request
		at      time.Time
	}{
		"not the name":  {&http.Request{TLS: other, Header: headers}, now},
		"names no user": {&http.Request{TLS: named}, now},
		"expired":       {&http.Request{TLS: named, Header: headers}, now.Add(2 * time.Hour)},
	} {
		if _, err := proxy.caller(test.request, test.at); err == nil || !strings.Contains(err.Error(), refusal) {
			t.Errorf("got %v, want %q", err, refusal)
		}
	}
}
