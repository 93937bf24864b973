package cluster

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"
)

const (
	// exchangeTimeout bounds a handshake or a request through a tunnel.
	exchangeTimeout = 10 * time.Second
	// causeTimeout is how long the kubelet gets to say why a connection ended.
	causeTimeout = time.Second
	// maxBody is far above the largest page of metrics.
	maxBody = 256 << 20

	maxIdleTunnels    = 32
	idleTunnelTimeout = 3 * time.Second
)

// ErrNoTunnel says that the API server or the kubelet gave no way to the pod, which tells nothing about the pod itself.
var ErrNoTunnel = errors.New("cannot port-forward")

// DialPod connects to a port on a pod's loopback address, through the API server. ctx bounds only the dialling.
// If no tunnel can be opened the error is ErrNoTunnel, and apierrors.IsForbidden works on it.
func (c *Client) DialPod(ctx context.Context, namespace, pod string, port int32) (net.Conn, error) {
	tunnel, err := c.openTunnel(ctx, namespace, pod)
	if err != nil {
		return nil, fmt.Errorf("%w to pod %s/%s: %w", ErrNoTunnel, namespace, pod, err)
	}
	var streams [2]httpstream.Stream
	for i, streamType := range []string{corev1.StreamTypeError, corev1.StreamTypeData} {
		headers := http.Header{}
		headers.Set(corev1.StreamType, streamType)
		headers.Set(corev1.PortHeader, strconv.Itoa(int(port)))
		headers.Set(corev1.PortForwardRequestIDHeader, "0")
		if streams[i], err = tunnel.CreateStream(headers); err != nil {
			tunnel.Close()
			return nil, fmt.Errorf("%w to pod %s/%s: %w", ErrNoTunnel, namespace, pod, err)
		}
	}
	return newPodConn(tunnel, streams[0], streams[1]), nil
}

// openTunnel tries SPDY, which takes one hop less, and then WebSockets, which pass more proxies.
func (c *Client) openTunnel(ctx context.Context, namespace, pod string) (httpstream.Connection, error) {
	url := c.CoreV1().RESTClient().Post().Namespace(namespace).Resource("pods").Name(pod).SubResource("portforward").URL()
	transport, upgrader, err := spdy.RoundTripperFor(c.Config)
	if err != nil {
		return nil, err
	}
	overWebSocket, err := portforward.NewSPDYOverWebsocketDialerForStreaming(url, c.Config)
	if err != nil {
		return nil, err
	}
	dialer := portforward.NewFallbackDialerForStreaming(
		spdy.NewDialerForStreaming(upgrader, &http.Client{Transport: transport}, http.MethodPost, url), overWebSocket,
		func(error) bool { return true })

	// The dialers take no context.
	ctx, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	opened, failed := make(chan httpstream.Connection), make(chan error, 1)
	go func() {
		tunnel, _, err := dialer.Dial(portforward.PortForwardProtocolV1Name)
		if upgrade, ok := errors.AsType[*httpstream.UpgradeFailureError](err); ok {
			err = upgrade.Cause // the API server's own error
		}
		if err != nil {
			failed <- err
			return
		}
		select {
		case opened <- tunnel:
		case <-ctx.Done():
			tunnel.Close()
		}
	}()
	select {
	case tunnel := <-opened:
		return tunnel, nil
	case err := <-failed:
		return nil, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// A podConn is one end of a pipe, which gives it deadlines, whose other end is copied to and from the tunnel.
type podConn struct {
	net.Conn

	tunnel httpstream.Connection
	data   httpstream.Stream
	// cause returns the kubelet's reason for ending the connection, such as a closed port.
	cause func() error
}

func newPodConn(tunnel httpstream.Connection, causes, data httpstream.Stream) *podConn {
	near, far := net.Pipe()
	message := make(chan []byte, 1)
	go func() {
		causes.Close() // only the writing half
		text, _ := io.ReadAll(causes)
		message <- text
	}()
	go func() {
		_, _ = io.Copy(data, far)
	}()
	go func() {
		_, _ = io.Copy(far, data)
		far.Close()
	}()
	return &podConn{Conn: near, tunnel: tunnel, data: data, cause: sync.OnceValue(func() error {
		select {
		case text := <-message:
			if len(text) > 0 {
				return errors.New(strings.TrimSpace(string(text)))
			}
		case <-time.After(causeTimeout):
		}
		return nil
	})}
}

func (c *podConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if errors.Is(err, io.EOF) && c.cause() != nil {
		err = c.cause()
	}
	return n, err
}

func (c *podConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	if errors.Is(err, io.ErrClosedPipe) && c.cause() != nil {
		err = c.cause()
	}
	return n, err
}

func (c *podConn) Close() error {
	c.Conn.Close()
	_ = c.data.Reset()
	return c.tunnel.Close()
}

// podTransport reaches the host NAMESPACE.POD through dial. Opening a tunnel is most of the cost of a request, and check reads
// the same page twice in quick succession, so a connection is kept for a moment.
func podTransport(dial func(ctx context.Context, namespace, pod string, port int32) (net.Conn, error)) *http.Transport {
	return &http.Transport{
		MaxIdleConns: maxIdleTunnels, IdleConnTimeout: idleTunnelTimeout,
		DialContext: func(ctx context.Context, _, addr string) (net.Conn, error) {
			host, portText, _ := strings.Cut(addr, ":")
			namespace, pod, _ := strings.Cut(host, ".")
			port, err := strconv.ParseInt(portText, 10, 32)
			if err != nil {
				return nil, err
			}
			return dial(ctx, namespace, pod, int32(port))
		},
	}
}

// GetFromPod returns the body of a plain HTTP GET on a pod's port. Any status but 200 is an error that quotes the body.
func (c *Client) GetFromPod(ctx context.Context, namespace, pod string, port int32, path string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+net.JoinHostPort(namespace+"."+pod, strconv.Itoa(int(port)))+path, nil)
	if err != nil {
		return nil, err
	}
	request.Host = "localhost:" + strconv.Itoa(int(port))
	response, err := c.toPods.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxBody))
	if err == nil && response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answers %s: %s", path, response.Status, strings.TrimSpace(string(body)))
	}
	return body, err
}

// ServedChain returns the certificates that a pod's TLS port presents for serverName, leaf first. It verifies nothing.
func (c *Client) ServedChain(ctx context.Context, namespace, pod string, port int32, serverName string) ([]*x509.Certificate, error) {
	conn, err := c.DialPod(ctx, namespace, pod, port)
	if err != nil {
		return nil, err
	}
	secured := tls.Client(conn, &tls.Config{ServerName: serverName, InsecureSkipVerify: true})
	defer secured.Close()
	ctx, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	if err := secured.HandshakeContext(ctx); err != nil {
		return nil, fmt.Errorf("pod %s/%s completes no TLS handshake on port %d: %w", namespace, pod, port, err)
	}
	return secured.ConnectionState().PeerCertificates, nil
}
