package harness_test

import (
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"example.com/linkerd/test/harness"
)

func TestAPIServerTier(t *testing.T) {
	t.Parallel()
	c := harness.Start(t)
	owner := c.User(t, "owner", harness.AdminOf(c.Namespace(t, "team")))

	t.Run("a namespace admin is one only there", func(t *testing.T) {
		owner.Kubectl(t, "-n", "team", "run", "web", "--image", "localhost/web").OK()
		owner.Kubectl(t, "-n", "default", "get", "secrets").Fails("Forbidden", `"owner"`)

		denied := c.Audit(t, harness.Request{User: "owner", Code: http.StatusForbidden, Resource: "secrets"})
		if len(denied) != 1 || denied[0].Verb != "list" || denied[0].Namespace != "default" {
			t.Errorf("denied requests = %+v, want one list in default", denied)
		}
	})

	t.Run("a new ClusterRole is aggregated into admin", func(t *testing.T) {
		canI := func() harness.Result {
			return owner.Kubectl(t, "-n", "team", "auth", "can-i", "create", "resourcequotas")
		}
		canI().Fails()
		c.Admin.Apply(t, `---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole,
  metadata: {name: quotas, labels: {rbac.authorization.k8s.io/aggregate-to-edit: "true"}},
  rules: [{apiGroups: [""], resources: [resourcequotas], verbs: [create]}]}`)
		harness.Eventually(t, "the new rule", func() error { return canI().Err() })
	})

	t.Run("a ServiceAccount reads the token keys", func(t *testing.T) {
		keys := c.ServiceAccount(t, "team", "default").Kubectl(t, "get", "--raw", "/openid/v1/jwks").OK()
		if !strings.Contains(keys, "RS256") {
			t.Errorf("keys = %s, want an RS256 key", keys)
		}
	})

	t.Run("front-proxy settings are published", func(t *testing.T) {
		harness.Eventually(t, "the front proxy's name", func() error {
			config, err := c.Admin.Client.CoreV1().ConfigMaps("kube-system").Get(t.Context(), "extension-apiserver-authentication", metav1.GetOptions{})
			if err == nil && config.Data["requestheader-allowed-names"] != `["front-proxy-client"]` {
				return fmt.Errorf("data = %v", config.Data)
			}
			return err
		})
	})

	t.Run("a Service-backed webhook reaches a loopback port", func(t *testing.T) { testRoute(t, c) })

	t.Run("objects survive a restart", func(t *testing.T) {
		c.StopAPIServer(t)
		owner.Kubectl(t, "-n", "team", "get", "serviceaccount", "default").Fails("refused")
		c.StartAPIServer(t)
		owner.Kubectl(t, "-n", "team", "get", "serviceaccount", "default").OK()
		c.Namespace(t, "after-restart")
	})
}

func testRoute(t *testing.T, c *harness.Cluster) {
	certificate, key, err := cert.GenerateSelfSignedCertKey("hook.team.svc", nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	pair, err := tls.X509KeyPair(certificate, key)
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			t.Error(err)
			return
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Result: &metav1.Status{Message: "heard on loopback"}}
		if err := json.NewEncoder(w).Encode(review); err != nil {
			t.Error(err)
		}
	}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	server.StartTLS()
	t.Cleanup(server.Close)

	c.Admin.Apply(t, fmt.Sprintf(`
apiVersion: v1
kind: Service
metadata: {name: hook, namespace: team}
spec: {ports: [{port: 443}]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: hook}
webhooks:
- name: hook.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {service: {namespace: team, name: hook}, caBundle: %s}
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [secrets]}]
`, base64.StdEncoding.EncodeToString(certificate)))
	refusedWith := func(text string) func() error {
		return func() error {
			result := c.Admin.Kubectl(t, "create", "secret", "generic", "probe", "--dry-run=server")
			if !strings.Contains(result.Stderr, text) {
				return fmt.Errorf("%s", result)
			}
			return nil
		}
	}
	remove := c.Route(t, "team", "hook", server.Listener.Addr().String())
	harness.Eventually(t, "the webhook's answer", refusedWith("heard on loopback"))
	remove()
	harness.Eventually(t, "the route to be gone", refusedWith("failed calling webhook"))
}

func TestControllerManager(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.WithControllerManager())
	c.Admin.Kubectl(t, "create", "deployment", "web", "--image", "localhost/web").OK()
	harness.Eventually(t, "the Deployment's pod", func() error {
		return c.Admin.Kubectl(t, "wait", "pod", "--selector", "app=web", "--for", "jsonpath={.status.phase}=Pending").Err()
	})
}
