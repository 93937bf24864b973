// Package discovery asks linkerd-destination what a proxy would ask, through a port-forward.
package discovery

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	destinationpb "github.com/linkerd/linkerd2-proxy-api/go/destination"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/inspect"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/internal/meshdial"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
)

const answerTimeout = 20 * time.Second

// A Client talks to one replica of linkerd-destination.
type Client struct {
	conn          *grpc.ClientConn
	cluster       *cluster.Client
	pod           string
	clusterDomain string
}

// Connect picks the named replica, or a ready one if podName is empty. The replica must prove its mesh identity.
func Connect(ctx context.Context, client *cluster.Client, namespace, podName string) (*Client, error) {
	mesh, err := stored.Mesh(ctx, client, namespace)
	if err != nil {
		return nil, fmt.Errorf("finding a control plane in the namespace %s: %w; name its namespace with -l", namespace, err)
	}
	configMap, err := stored.ConfigMap(ctx, client, namespace, names.TrustRootsConfigMap)
	if err != nil {
		return nil, err
	}
	roots, err := pki.ParseCerts([]byte(configMap.Data[names.TrustRootsKey]))
	if err != nil {
		return nil, fmt.Errorf("reading the ConfigMap %s/%s: %w", namespace, configMap.Name, err)
	}
	pods, err := inspect.Controllers(ctx, client, namespace, names.Destination)
	if err != nil {
		return nil, err
	}
	pod, err := pick(pods, podName)
	if err != nil {
		return nil, err
	}
	conn, err := meshdial.DialOver(
		func(ctx context.Context) (net.Conn, error) {
			return client.DialPod(ctx, namespace, pod, names.DestinationPort)
		},
		names.MeshIdentity(names.Workload(names.Destination), namespace, namespace, mesh.IdentityTrustDomain), roots)
	if err != nil {
		return nil, err
	}
	return &Client{conn: conn, cluster: client, pod: namespace + "/" + pod, clusterDomain: mesh.ClusterDomain}, nil
}

func pick(pods []corev1.Pod, name string) (string, error) {
	var running []string
	for _, pod := range pods {
		ready := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		})
		if pod.Name == name || name == "" && ready && pod.DeletionTimestamp == nil {
			return pod.Name, nil
		}
		running = append(running, pod.Name)
	}
	if name != "" {
		return "", fmt.Errorf("%q is not a running replica of linkerd-destination; there are: %s", name, strings.Join(running, ", "))
	}
	return "", fmt.Errorf("no replica of linkerd-destination is ready; see 'linkerd check control-plane -l %s'", pods[0].Namespace)
}

// Close ends the port-forward.
func (c *Client) Close() error { return c.conn.Close() }

// Profile returns the profile of an authority for a client in namespace.
func (c *Client) Profile(ctx context.Context, authority, namespace string) (proto.Message, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	request := &destinationpb.GetDestination{Scheme: "k8s", Path: c.qualify(authority), ContextToken: workload(namespace, "")}
	stream, err := destinationpb.NewDestinationClient(c.conn).GetProfile(ctx, request)
	if err != nil {
		return nil, c.explain(err)
	}
	profile, err := stream.Recv()
	return profile, c.explain(err)
}

// qualify completes SERVICE.NAMESPACE and SERVICE.NAMESPACE.svc as a pod's resolver would.
func (c *Client) qualify(authority string) string {
	host, port, err := net.SplitHostPort(authority)
	if err != nil {
		host, port = authority, "80"
	}
	if _, err := netip.ParseAddr(host); err != nil {
		if strings.Count(host, ".") == 1 {
			host += ".svc"
		}
		if strings.HasSuffix(host, ".svc") {
			host += "." + c.clusterDomain
		}
	}
	return net.JoinHostPort(host, port)
}

func workload(namespace, pod string) string {
	text, _ := json.Marshal(map[string]string{"ns": namespace, "pod": pod})
	return string(text)
}

// explain tells a refusal of the question from a failure to ask it.
func (c *Client) explain(err error) error {
	switch answer := status.Convert(err); answer.Code() {
	case codes.OK:
		return nil
	case codes.InvalidArgument, codes.NotFound:
		return errors.New(answer.Message())
	default:
		return fmt.Errorf("asking pod %s: %s", c.pod, answer.Message())
	}
}
