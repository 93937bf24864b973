package faults_test

import (
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"example.com/linkerd/test/harness"
)

// A fault answers a request in the API server's place, or returns false to let it through.
type fault func(http.ResponseWriter, *http.Request) bool

// A front is a loopback proxy before the API server. It passes on tokens, and has no credentials of its own.
type front struct {
	server *httptest.Server
	// faulted counts the requests that a fault has answered.
	faulted atomic.Int64

	mu    sync.Mutex
	fault fault
	// era ends with each change of fault, and with it every request in progress.
	era context.Context
	end context.CancelFunc
}

func newFront(t *testing.T, c *harness.Cluster, first fault) *front {
	t.Helper()
	forward := httputil.NewSingleHostReverseProxy(must(url.Parse(c.Admin.Config.Host)))
	forward.Transport = must(rest.TransportFor(rest.AnonymousClientConfig(c.Admin.Config)))
	forward.FlushInterval, forward.ErrorLog = -1, log.New(io.Discard, "", 0)
	f := &front{end: func() {}}
	f.set(t, first)
	f.server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.mu.Lock()
		current, era := f.fault, f.era
		f.mu.Unlock()
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(era, cancel)()
		if r = r.WithContext(ctx); current != nil && current(w, r) {
			f.faulted.Add(1)
			return
		}
		forward.ServeHTTP(w, r)
	}))
	f.server.EnableHTTP2, f.server.Config.ErrorLog = true, forward.ErrorLog
	f.server.StartTLS()
	t.Cleanup(f.server.Close)
	return f
}

// set changes the fault, or with nil lifts it. Either way it cuts off the open watches.
func (f *front) set(t *testing.T, next fault) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.end()
	f.fault = next
	f.era, f.end = context.WithCancel(t.Context())
}

// kubeconfig returns the path of one that reaches the front with a token.
func (f *front) kubeconfig(t *testing.T, user *harness.User) string {
	t.Helper()
	return editKubeconfig(t, user, func(cluster *clientcmdapi.Cluster, _ *clientcmdapi.AuthInfo) {
		cluster.Server = f.server.URL
		cluster.CertificateAuthorityData = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: f.server.Certificate().Raw})
	})
}

// editKubeconfig returns the path of a changed copy of the user's.
func editKubeconfig(t *testing.T, user *harness.User, edit func(*clientcmdapi.Cluster, *clientcmdapi.AuthInfo)) string {
	t.Helper()
	config, path := must(clientcmd.LoadFromFile(user.Kubeconfig)), filepath.Join(t.TempDir(), "kubeconfig")
	current := config.Contexts[config.CurrentContext]
	edit(config.Clusters[current.Cluster], config.AuthInfos[current.AuthInfo])
	must(0, clientcmd.WriteToFile(*config, path))
	return path
}

func status(code int, reason string) string {
	return fmt.Sprintf(`{"kind":"Status","apiVersion":"v1","status":"Failure","code":%d,"reason":%q,"message":%[2]q}`, code, reason)
}

func throttle(w http.ResponseWriter, _ *http.Request) bool {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Retry-After", "1")
	w.WriteHeader(http.StatusTooManyRequests)
	fmt.Fprintln(w, status(http.StatusTooManyRequests, "TooManyRequests"))
	return true
}

func stall(_ http.ResponseWriter, r *http.Request) bool {
	<-r.Context().Done()
	panic(http.ErrAbortHandler)
}

// expireWatches ends each watch as the API server does when its version has been compacted, and throttles all else.
func expireWatches(w http.ResponseWriter, r *http.Request) bool {
	if r.URL.Query().Get("watch") != "true" {
		return throttle(w, r)
	}
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"type":"ERROR","object":%s}`+"\n", status(http.StatusGone, "Expired"))
	return true
}

// pastVersion lets the CLI's first request through, so that the fault meets a command at work.
func pastVersion(f fault) fault {
	return func(w http.ResponseWriter, r *http.Request) bool { return r.URL.Path != "/version" && f(w, r) }
}
