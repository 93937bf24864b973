package faults_test

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	pb "github.com/linkerd/linkerd2-proxy-api/go/identity"
	"google.golang.org/grpc/codes"
	grpcstatus "google.golang.org/grpc/status"

	"example.com/linkerd/internal/meshdial"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
	"example.com/linkerd/test/harness"
)

const (
	serverMemoryCap = 256 << 20
	cpuSecondsCap   = 20
)

// confine has the kernel end a server that passes the caps. Processor time, unlike the clock, does not depend on the machine's load.
func confine(t *testing.T, server *harness.Controller) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("the caps need Linux")
	}
	harness.NoCluster(t).Run(t, "prlimit", "--pid", strconv.Itoa(server.PID()), fmt.Sprint("--data=", serverMemoryCap), fmt.Sprint("--cpu=", cpuSecondsCap)).OK()
}

// dropsASilentClient returns a function that waits for the server to hang up.
func dropsASilentClient(t *testing.T, addr string) (wait func()) {
	t.Helper()
	conn := must(new(net.Dialer).DialContext(t.Context(), "tcp", addr))
	return func() {
		defer conn.Close()
		must(0, conn.SetDeadline(time.Now().Add(time.Minute)))
		if _, err := io.ReadAll(conn); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("%s keeps a silent client", addr)
		}
	}
}

func testInjectorLimits(t *testing.T, c *harness.Cluster) {
	i := startInjector(t, c, "limited", nil)
	confine(t, i.Controller)
	dropped := dropsASilentClient(t, i.Addr)
	defer dropsASilentClient(t, i.AdminAddr)()

	client := i.client(t)
	for want, body := range map[string][]byte{
		"limit of 7 MiB":         i.review(`"` + strings.Repeat("a", 8<<20) + `"`),
		"limit of 100000 values": i.review(`{"spec":{"containers":[` + strings.Repeat("{},", 2_000_000) + `{}]}}`),
		"exceeded max depth":     i.review(strings.Repeat("[", 1_000_000)),
	} {
		var clients sync.WaitGroup
		for range 8 {
			clients.Go(func() {
				request := must(http.NewRequestWithContext(t.Context(), http.MethodPost, "https://"+i.Addr+names.PathInject, bytes.NewReader(body)))
				request.Header.Set("Expect", "100-continue")
				response, err := client.Do(request)
				if err != nil {
					t.Errorf("%s: %v", want, err)
					return
				}
				defer response.Body.Close()
				if answer, _ := io.ReadAll(response.Body); response.StatusCode/100 != 4 || !strings.Contains(string(answer), want) {
					t.Errorf("want %q, got %s: %.200s", want, response.Status, answer)
				}
			})
		}
		clients.Wait()
	}

	padded := must(http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+i.Addr+names.PathInject, http.NoBody))
	padded.Header.Set("Padding", strings.Repeat("a", 40<<10))
	if response, err := client.Do(padded); err != nil {
		t.Error(err)
	} else if response.Body.Close(); response.StatusCode != http.StatusRequestHeaderFieldsTooLarge {
		t.Errorf("large headers got %s", response.Status)
	}

	many := map[string]string{"config.linkerd.io/skip-outbound-ports": strings.Repeat("1-65535,", 10_000) + "1"}
	for n := range 4000 {
		many[fmt.Sprint("config.linkerd.io/unknown-", n)] = ""
	}
	must(i.create(t, many))
	i.servesOn(t)
	dropped()
	servesThroughACrowd(t, i)
}

// servesThroughACrowd fills the webhook's port with idle clients, of which the first must make room for later ones.
func servesThroughACrowd(t *testing.T, i *injector) {
	t.Helper()
	const limit = 2048
	first := must((&tls.Dialer{Config: i.tlsConfig(t)}).DialContext(t.Context(), "tcp", i.Addr))
	defer first.Close()
	// Once it has had an answer, a client may idle for minutes.
	must(fmt.Fprint(first, "GET / HTTP/1.1\r\nHost: test\r\n\r\n"))
	must(first.Read(make([]byte, 1)))
	// The first may be marked idle only after a few of these have come.
	for range limit + 256 {
		defer must(new(net.Dialer).DialContext(t.Context(), "tcp", i.Addr)).Close()
	}
	must(0, first.SetDeadline(time.Now().Add(time.Minute)))
	if _, err := io.ReadAll(first); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the webhook holds more than %d connections", limit)
	}
	i.servesOn(t)
}

func testIdentityLimits(t *testing.T, c *harness.Cluster) {
	const home = "linkerd"
	account := names.Workload(names.Identity)
	server := c.StartController(t, harness.ControllerSpec{Subcommand: names.Identity, Namespace: home, ServiceAccount: account})
	confine(t, server)
	defer dropsASilentClient(t, server.Addr)()

	roots := must(pki.ParseCerts([]byte(c.Admin.Kubectl(t, "-n", home, "get", "configmap", names.TrustRootsConfigMap,
		"-o", `jsonpath={.data.ca-bundle\.crt}`).OK())))
	conn := must(meshdial.Dial(server.Addr, names.MeshIdentity(account, home, home, "cluster.local"), roots))
	defer conn.Close()
	for _, test := range []struct {
		csr, token int
		code       codes.Code
		want       string
	}{
		{32 << 20, 1, codes.ResourceExhausted, "65536"},
		{8<<10 + 1, 1, codes.InvalidArgument, "the limit is 8192"},
		{1, 16<<10 + 1, codes.InvalidArgument, "1 to 16384"},
	} {
		_, err := pb.NewIdentityClient(conn).Certify(t.Context(), &pb.CertifyRequest{
			Identity:                  names.MeshIdentity("default", home+"-apps", home, "cluster.local"),
			CertificateSigningRequest: make([]byte, test.csr), Token: make([]byte, test.token),
		})
		if grpcstatus.Code(err) != test.code || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%+v: got %v", test, err)
		}
	}
	must(harness.Get(t.Context(), "http://"+server.AdminAddr+"/ready"))
}
