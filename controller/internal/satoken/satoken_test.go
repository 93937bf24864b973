package satoken

import (
	"crypto/ecdsa"
	"encoding/base64"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	clocktesting "k8s.io/utils/clock/testing"

	"example.com/linkerd/controller/internal/app/apptest"
	"example.com/linkerd/controller/internal/kube"
	"example.com/linkerd/internal/pki"
)

// A fixture publishes keys that the test holds, to make the tokens that a real API server never would.
type fixture struct {
	*Verifier

	clock     *clocktesting.FakeClock
	published atomic.Pointer[jose.JSONWebKeySet]
	fetches   atomic.Int32
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{clock: clocktesting.NewFakeClock(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))}
	mux := http.NewServeMux()
	answer := func(pattern string, body func() any) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(body())
		})
	}
	answer("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", func() any { return struct{}{} })
	answer("/.well-known/openid-configuration", func() any { return map[string]string{"issuer": "https://issuer.test"} })
	answer("/openid/v1/jwks", func() any {
		f.fetches.Add(1)
		return f.published.Load()
	})
	for name, deleted := range map[string]*metav1.Time{
		"web": nil, "terminating": {Time: f.clock.Now()}, "stuck": {Time: f.clock.Now().Add(-time.Hour)},
	} {
		answer("/api/v1/namespaces/shop/pods/"+name, func() any { return corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "1", DeletionTimestamp: deleted}} })
	}
	mux.HandleFunc("/api/v1/namespaces/shop/pods/hidden", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	f.Verifier = New(apptest.Must(kube.New(&rest.Config{Host: server.URL})), slog.New(slog.DiscardHandler), f.clock, "mesh")
	return f
}

func (f *fixture) publish(id string) *ecdsa.PrivateKey {
	key := apptest.Must(pki.NewKey())
	f.published.Store(&jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: key.Public(), KeyID: id}}})
	return key
}

func (f *fixture) token(algorithm jose.SignatureAlgorithm, key any, id string, change func(*claims)) string {
	c := claims{Claims: jwt.Claims{
		Issuer: "https://issuer.test", Subject: "system:serviceaccount:shop:web", Audience: jwt.Audience{"other", "mesh"},
		Expiry: jwt.NewNumericDate(f.clock.Now().Add(time.Hour)),
	}}
	c.Kubernetes.Pod.Name, c.Kubernetes.Pod.UID = "web", "1"
	if change != nil {
		change(&c)
	}
	signer := apptest.Must(jose.NewSigner(jose.SigningKey{Algorithm: algorithm, Key: key}, new(jose.SignerOptions).WithHeader("kid", id)))
	return apptest.Must(jwt.Signed(signer).Claims(c).Serialize())
}

func (f *fixture) expect(t *testing.T, token, refusal string) {
	t.Helper()
	err := f.Verify(t.Context(), token, Account{Namespace: "shop", Name: "web"})
	if refusal == "" && err != nil || refusal != "" && (!errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), refusal)) {
		t.Errorf("Verify = %v, want %q", err, refusal)
	}
}

func TestClaims(t *testing.T) {
	f := newFixture(t)
	key := f.publish("a")
	at := func(d time.Duration) *jwt.NumericDate { return jwt.NewNumericDate(f.clock.Now().Add(d)) }
	for name, test := range map[string]struct {
		change  func(*claims)
		refusal string
	}{
		"good":            {nil, ""},
		"pod terminating": {func(c *claims) { c.Kubernetes.Pod.Name = "terminating" }, ""},
		"other issuer":    {func(c *claims) { c.Issuer = "https://other.test" }, "(iss)"},
		"other audience":  {func(c *claims) { c.Audience = jwt.Audience{"other"} }, "(aud)"},
		"no audience":     {func(c *claims) { c.Audience = nil }, "(aud)"},
		"expired":         {func(c *claims) { c.Expiry = at(-2 * time.Minute) }, "(exp)"},
		"not yet valid":   {func(c *claims) { c.NotBefore = at(2 * time.Minute) }, "(nbf)"},
		"no expiry":       {func(c *claims) { c.Expiry = nil }, "never expires"},
		"other account":   {func(c *claims) { c.Subject += "x" }, "belongs to"},
		"no pod":          {func(c *claims) { c.Kubernetes.Pod.Name = "" }, "not bound to a pod"},
		"pod gone":        {func(c *claims) { c.Kubernetes.Pod.Name = "gone" }, "has been deleted"},
		"pod replaced":    {func(c *claims) { c.Kubernetes.Pod.UID = "2" }, "has been deleted"},
		"pod stuck":       {func(c *claims) { c.Kubernetes.Pod.Name = "stuck" }, "has been deleted"},
	} {
		t.Run(name, func(t *testing.T) { f.expect(t, f.token(jose.ES256, key, "a", test.change), test.refusal) })
	}

	hidden := f.token(jose.ES256, key, "a", func(c *claims) { c.Kubernetes.Pod.Name = "hidden" })
	if err := f.Verify(t.Context(), hidden, Account{Namespace: "shop", Name: "web"}); err == nil || errors.Is(err, ErrInvalid) {
		t.Errorf("Verify = %v; a pod that cannot be read is neither proof nor the caller's fault", err)
	}
}

func TestSignatures(t *testing.T) {
	f := newFixture(t)
	good := f.token(jose.ES256, f.publish("a"), "a", nil)
	f.expect(t, f.token(jose.ES256, apptest.Must(pki.NewKey()), "a", nil), "signature is wrong")
	f.expect(t, f.token(jose.HS256, make([]byte, 32), "a", nil), "not a JWT")
	f.expect(t, base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none","kid":"a"}`))+"."+strings.Split(good, ".")[1]+".", "not a JWT")
	f.expect(t, "rubbish", "not a JWT")
}

func TestKeyRotation(t *testing.T) {
	f := newFixture(t)
	old := f.token(jose.ES256, f.publish("old"), "old", nil)
	f.expect(t, old, "")

	next := f.token(jose.ES256, f.publish("next"), "next", nil)
	for range 5 {
		f.expect(t, next, "does not publish the key")
	}
	if f.fetches.Load() != 1 {
		t.Errorf("unknown keys caused %d fetches at once", f.fetches.Load())
	}
	f.clock.Step(2 * keysMinAge)
	f.expect(t, next, "")
	f.expect(t, old, "does not publish the key")

	f.publish("third")
	f.clock.Step(2 * keysMaxAge)
	f.expect(t, next, "does not publish the key")
}
