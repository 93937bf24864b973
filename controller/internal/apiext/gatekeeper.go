// Package apiext is what a component needs to be an extension of the Kubernetes API: a listener for the API server,
// the authentication and authorization of its users, and discovery.
package apiext

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.com/linkerd/controller/internal/app"
	"example.com/linkerd/controller/internal/live"
	"example.com/linkerd/internal/pki"
)

// frontProxyConfigMap is where the API server publishes how it vouches for its users.
const frontProxyConfigMap = "extension-apiserver-authentication"

// A frontProxy is the API server as a client that speaks for others.
type frontProxy struct {
	roots *x509.CertPool
	// names are the common names that it may have. None means any.
	names                                                []string
	userHeaders, uidHeaders, groupHeaders, extraPrefixes []string
}

func parseFrontProxy(configMap *corev1.ConfigMap) (*frontProxy, error) {
	// Not client-ca-file: that CA also signs the certificates of users and kubelets.
	roots, err := pki.ParseCerts([]byte(configMap.Data["requestheader-client-ca-file"]))
	if err != nil {
		return nil, fmt.Errorf("the API server publishes no front-proxy CA, so it cannot have extensions: %w", err)
	}
	f := &frontProxy{roots: pki.Pool(roots...)}
	for key, list := range map[string]*[]string{
		"allowed-names": &f.names, "username-headers": &f.userHeaders, "uid-headers": &f.uidHeaders,
		"group-headers": &f.groupHeaders, "extra-headers-prefix": &f.extraPrefixes,
	} {
		if err := json.Unmarshal([]byte(cmp.Or(configMap.Data["requestheader-"+key], "[]")), list); err != nil {
			return nil, fmt.Errorf("requestheader-%s: %w", key, err)
		}
	}
	return f, nil
}

// caller returns the user that the front proxy vouches for.
func (f *frontProxy) caller(r *http.Request, now time.Time) (user authorizationv1.SubjectAccessReviewSpec, err error) {
	if r.TLS == nil || len(r.TLS.PeerCertificates) == 0 {
		return user, errors.New("no client certificate")
	}
	chain := r.TLS.PeerCertificates
	if _, err := chain[0].Verify(x509.VerifyOptions{
		Roots: f.roots, Intermediates: pki.Pool(chain[1:]...), CurrentTime: now, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}); err != nil {
		return user, err
	}
	if name := chain[0].Subject.CommonName; len(f.names) > 0 && !slices.Contains(f.names, name) {
		return user, fmt.Errorf("%q is not the name of the front proxy", name)
	}
	for _, header := range f.userHeaders {
		user.User = cmp.Or(user.User, r.Header.Get(header))
	}
	if user.User == "" {
		return user, errors.New("the request names no user")
	}
	for _, header := range f.uidHeaders {
		user.UID = cmp.Or(user.UID, r.Header.Get(header))
	}
	for _, header := range f.groupHeaders {
		user.Groups = append(user.Groups, r.Header.Values(header)...)
	}
	user.Extra = f.extra(r.Header)
	return user, nil
}

// extra returns what some authorizers go by, such as a token's scopes.
func (f *frontProxy) extra(headers http.Header) map[string]authorizationv1.ExtraValue {
	extra := map[string]authorizationv1.ExtraValue{}
	for _, prefix := range f.extraPrefixes {
		for header, values := range headers {
			if key, ok := strings.CutPrefix(strings.ToLower(header), strings.ToLower(prefix)); ok {
				if unescaped, err := url.PathUnescape(key); err == nil {
					key = unescaped
				}
				extra[key] = append(extra[key], values...)
			}
		}
	}
	return extra
}

// A Gatekeeper admits the API server's requests for users whom RBAC allows.
type Gatekeeper struct {
	app        *app.App
	frontProxy *live.Value[*frontProxy]
}

func newGatekeeper(ctx context.Context, a *app.App) *Gatekeeper {
	source := live.Source{Group: a.Client.Core, Resource: "configmaps", Namespace: metav1.NamespaceSystem, Name: frontProxyConfigMap}
	return &Gatekeeper{app: a, frontProxy: live.Watch(ctx, a.Log, source, parseFrontProxy)}
}

func (g *Gatekeeper) ready() error {
	if _, ok := g.frontProxy.Get(); !ok {
		return errors.Join(fmt.Errorf("waiting to read the ConfigMap kube-system/%s, which the setup stage grants with --viz or --tap",
			frontProxyConfigMap), g.frontProxy.Err())
	}
	return nil
}

// A User is a name with the groups and other facts that the API server vouches for.
type User = authorizationv1.SubjectAccessReviewSpec

// Authenticate returns the user for whom the API server sent a request.
func (g *Gatekeeper) Authenticate(r *http.Request) (User, error) {
	proxy, ok := g.frontProxy.Get()
	if !ok {
		return User{}, g.ready()
	}
	user, err := proxy.caller(r, g.app.Clock.Now())
	if err != nil {
		return User{}, apierrors.NewUnauthorized("this port serves only the Kubernetes API server: " + err.Error())
	}
	return user, nil
}

// Authorize returns nil if the API server allows a user an action.
func (g *Gatekeeper) Authorize(ctx context.Context, user User, action authorizationv1.ResourceAttributes) error {
	asked := schema.GroupResource{Group: action.Group, Resource: path.Join(action.Resource, action.Subresource)}
	user.ResourceAttributes = &action
	review := &authorizationv1.SubjectAccessReview{Spec: user}
	if err := g.app.Client.Authorization.Post().Resource("subjectaccessreviews").Body(review).Do(ctx).Into(review); err != nil {
		// Not wrapped: the caller must not take this account's refusal for their own.
		return fmt.Errorf("cannot find out whether you may %s %s: %s", action.Verb, asked, err.Error())
	}
	if !review.Status.Allowed {
		return apierrors.NewForbidden(asked, "", fmt.Errorf("user %q cannot %s them in namespace %q", user.User, action.Verb, cmp.Or(action.Namespace, "*")))
	}
	return nil
}
