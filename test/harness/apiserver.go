package harness

import (
	"context"
	"fmt"
	"net"
	"os/exec"
	"strconv"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/version"
)

const (
	loopback = "127.0.0.1"
	// startTimeout allows for several clusters starting at once on a small machine.
	startTimeout = 3 * time.Minute

	// TokenIssuer is the issuer, and the default audience, of ServiceAccount tokens.
	TokenIssuer = "https://kubernetes.default.svc.cluster.local"
)

func (c *Cluster) startControlPlane(ip string, extraFlags []string) error {
	var ports [3]string
	for i := range ports {
		port, release, err := reservePort()
		if err != nil {
			return err
		}
		c.onClose(release)
		ports[i] = strconv.Itoa(port)
	}
	etcdURL, peerURL := "http://"+net.JoinHostPort(loopback, ports[0]), "http://"+net.JoinHostPort(loopback, ports[1])
	c.etcdURL, c.url = etcdURL, "https://"+net.JoinHostPort(ip, ports[2])

	if _, err := c.startDaemon("etcd", "--data-dir=etcd", "--unsafe-no-fsync",
		"--heartbeat-interval=20", "--election-timeout=100",
		"--listen-client-urls="+etcdURL, "--advertise-client-urls="+etcdURL, "--listen-peer-urls="+peerURL,
	); err != nil {
		return err
	}
	if err := c.writeCredentials(ip); err != nil {
		return err
	}
	if err := c.writeFiles(map[string]string{"audit-policy.yaml": auditPolicy}); err != nil {
		return err
	}
	var err error
	if c.own, err = c.certifiedUser("harness", mastersGroup, unauditedGroup); err != nil {
		return err
	}
	if c.Admin, err = c.certifiedUser("admin", mastersGroup); err != nil {
		return err
	}

	c.apiServerFlags = append([]string{
		"--etcd-servers=" + etcdURL,
		"--bind-address=" + ip, "--advertise-address=" + ip, "--secure-port=" + ports[2],
		"--service-cluster-ip-range=" + joinFamilies(func(f Family) string { return f.ServiceCIDR }),
		"--allow-privileged", "--authorization-mode=Node,RBAC",
		"--client-ca-file=ca.crt", "--tls-cert-file=apiserver.crt", "--tls-private-key-file=apiserver.key",
		"--service-account-key-file=sa.key", "--service-account-signing-key-file=sa.key",
		"--service-account-issuer=" + TokenIssuer,
		"--requestheader-client-ca-file=front-proxy-ca.crt", "--requestheader-allowed-names=front-proxy-client",
		"--requestheader-username-headers=X-Remote-User", "--requestheader-group-headers=X-Remote-Group",
		"--requestheader-extra-headers-prefix=X-Remote-Extra-",
		"--proxy-client-cert-file=front-proxy-client.crt", "--proxy-client-key-file=front-proxy-client.key",
		"--audit-policy-file=audit-policy.yaml", "--audit-log-path=" + auditFile, "--audit-log-maxsize=10000",
	}, extraFlags...)
	return c.startAPIServer()
}

func (c *Cluster) startAPIServer() error {
	server, err := c.startDaemon("kube-apiserver", c.apiServerFlags...)
	if err != nil {
		return err
	}
	c.mu.Lock()
	c.apiServer = server
	c.mu.Unlock()
	return server.awaitReady(func(ctx context.Context) error {
		return c.own.Client.Discovery().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
	})
}

// StopAPIServer kills kube-apiserver. Its data and address are kept for [Cluster.StartAPIServer].
func (c *Cluster) StopAPIServer(t testing.TB) {
	t.Helper()
	c.mu.Lock()
	server := c.apiServer
	c.mu.Unlock()
	server.Kill()
}

// StartAPIServer undoes [Cluster.StopAPIServer] and waits until the server is ready.
func (c *Cluster) StartAPIServer(t testing.TB) {
	t.Helper()
	must(t, c.startAPIServer())
}

// startDaemon runs one of the cluster's programs in its state directory, until the cluster closes.
func (c *Cluster) startDaemon(name string, args ...string) (*Process, error) {
	return c.startDaemonCommand(name, exec.Command(c.programs.path(name), args...))
}

func (c *Cluster) startDaemonCommand(name string, cmd *exec.Cmd) (*Process, error) {
	cmd.Dir = c.dir
	// Fewer collections make Kubernetes start in much less CPU time.
	// The limit is for a cluster of 100,000 pods, whose API server would otherwise grow past 20 GiB.
	cmd.Env = append(cleanEnv(), "GOGC=300", "GOMEMLIMIT=10GiB")
	p, err := startLogged(cmd, c.path(name+".log"))
	if err != nil {
		return nil, fmt.Errorf("starting %s: %w", name, err)
	}
	c.onClose(p.Kill)
	if name == "kube-controller-manager" || name == "kube-scheduler" {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.controllers = append(c.controllers, p)
	}
	return p, nil
}

// WatchesOneNamespace is false for the API servers whose watch of a single Namespace misses every change.
func (c *Cluster) WatchesOneNamespace(t testing.TB) bool {
	t.Helper()
	server, err := c.own.Client.Discovery().ServerVersion()
	must(t, err)
	return version.MustParseGeneric(server.GitVersion).AtLeast(version.MustParseGeneric("1.30.4"))
}
