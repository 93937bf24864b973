package faults_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"example.com/linkerd/test/checktest"
	"example.com/linkerd/test/harness"
)

const storageError = "etcdserver: leader changed"

// failing answers each request whose path ends in suffix as an API server does when its storage fails.
func failing(method, suffix string) fault {
	return func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method != method || !strings.HasSuffix(r.URL.Path, suffix) {
			return false
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusInternalServerError)
		fmt.Fprintln(w, status(http.StatusInternalServerError, storageError))
		return true
	}
}

// One request that fails is no evidence: not that an object is missing, nor that all is well.
func TestOneFailedRequest(t *testing.T) {
	t.Parallel()
	c := harness.Start(t)
	c.Admin.Shell(t, `
		for name in a b bare; do kubectl create namespace $name; done
		kubectl label namespace a pod-security.kubernetes.io/enforce=baseline
		kubectl create deployment -n a web --image app
		kubectl annotate namespace a linkerd.io/inject=enabled
		linkerd install --data-plane-namespaces a,b --skip-checks | kubectl apply --server-side -f -
		linkerd install setup -l half --data-plane-namespaces '' | kubectl apply -f -
		kubectl create serviceaccount cli; kubectl create clusterrolebinding cli --clusterrole cluster-admin --serviceaccount default:cli`).OK()
	c.Admin.AwaitAccess(t, "yes", "list", "pods", "--as", "system:serviceaccount:default:cli")
	c.AwaitCRDs(t)
	f := newFront(t, c, nil)
	user := through(t, c, f)

	t.Run("check", func(t *testing.T) {
		for _, test := range []struct{ method, path, args, id string }{
			{http.MethodGet, "kube-public/configmaps/linkerd-setup", "setup -l bare", "setup-record"},
			{http.MethodGet, "bare/configmaps/linkerd-config", "setup -l bare", "setup-record"},
			{http.MethodGet, "bare/configmaps/linkerd-config", "pre -l bare", "pre-permissions"},
			{http.MethodGet, "half/services/linkerd-identity", "pre -l half", "pre-permissions"},
			{http.MethodGet, "half/configmaps/linkerd-mesh", "control-plane -l half", "control-plane-record"},
			{http.MethodGet, "linkerd/configmaps/linkerd-mesh", "data-plane", "data-plane-annotations"},
			{http.MethodPost, "namespaces/a/pods", "data-plane", "data-plane-pod-security"},
			{http.MethodPost, "namespaces/linkerd/pods", "control-plane", "webhook-injects"},
		} {
			f.set(t, failing(test.method, test.path))
			if err := checktest.Run(t, user, strings.Fields(test.args+" --wait 0")...).Has(test.id, "error", storageError); err != nil {
				t.Errorf("%+v: %v", test, err)
			}
		}
	})
	t.Run("install", func(t *testing.T) {
		for _, test := range []struct{ path, args string }{
			{"bare/configmaps/linkerd-setup", "cni --cni-namespace bare"},
			{"kube-public/configmaps/linkerd-setup", "control-plane -l bare"},
			{"bare/secrets/linkerd-webhook-ca", "control-plane -l bare"},
		} {
			f.set(t, failing(http.MethodGet, test.path))
			refuses(t, user.Linkerd(t, strings.Fields("install "+test.args+" --skip-checks")...), storageError)
		}
	})
	t.Run("uninstall does not take a failed list for a forbidden one", func(t *testing.T) {
		owner := c.User(t, "owner", harness.AdminOf("linkerd"), harness.ViewerOf("b"))
		f.set(t, failing(http.MethodGet, "namespaces/b/pods"))
		refuses(t, user.Linkerd(t, "uninstall", "control-plane", "--as", owner.Name), storageError)
	})
	t.Run("uninstall keeps a namespace that it cannot see all of", func(t *testing.T) {
		printsNamespace := func() (bool, string) {
			result := c.Admin.Linkerd(t, "uninstall", "-l", "half")
			return strings.Contains(result.OK(), "kind: Namespace"), result.Stderr
		}
		if printed, notes := printsNamespace(); !printed {
			t.Fatalf("an empty namespace is kept: %s", notes)
		}
		c.Admin.Apply(t, `{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.down.example}, spec: {
			group: down.example, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {namespace: default, name: absent}}}`)
		harness.Eventually(t, "the namespace to be kept", func() error {
			if printed, notes := printsNamespace(); printed || !strings.Contains(notes, "down.example/v1") {
				return fmt.Errorf("printed: %t; %s", printed, notes)
			}
			return nil
		})
	})
}
