// Package cluster connects the CLI to the API server of the user's kubeconfig.
package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	k8sversion "k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"example.com/linkerd/internal/version"
)

const (
	// answerTimeout is how long a cluster may take to give its first answer.
	answerTimeout = 8 * time.Second
	// pingRetries end before that, at the usual Retry-After of a second, so that throttling is not taken for silence.
	pingRetries = 4
	// requestTimeout bounds every later request.
	requestTimeout = 30 * time.Second
)

// ErrNoKubeconfig says that no cluster is configured at all, which differs from one that does not answer.
var ErrNoKubeconfig = errors.New("no kubeconfig found; set KUBECONFIG or pass --kubeconfig")

// Options choose the cluster and the user.
type Options struct {
	Kubeconfig string
	// KubeconfigEnv is the value of $KUBECONFIG.
	KubeconfigEnv string
	Context       string
	As            string
	AsGroups      []string
	// Trace, if set, gets a line for each request.
	Trace io.Writer
	// Notes, if set, is told of a long wait.
	Notes io.Writer
}

// A Client reaches one API server as one user.
type Client struct {
	*Groups

	Dynamic  dynamic.Interface
	Metadata metadata.Interface
	Config   *rest.Config
	HTTP     *http.Client
	// DefaultNamespace is that of the kubeconfig's context.
	DefaultNamespace string
	// Target is how the user chose the cluster.
	Target Options

	notes  io.Writer
	toPods *http.Transport
}

// Connect returns a client for a cluster that has just answered.
func (o Options) Connect(ctx context.Context) (*Client, error) {
	client, err := o.Client()
	if err != nil {
		return nil, err
	}
	if _, err := client.Ping(ctx); err != nil {
		return nil, err
	}
	return client, nil
}

// Client returns a client without contacting the cluster.
func (o Options) Client() (*Client, error) {
	config, namespace, err := o.load()
	if err != nil {
		return nil, err
	}
	config.Impersonate.UserName, config.Impersonate.Groups = cmp.Or(o.As, config.Impersonate.UserName),
		append(config.Impersonate.Groups, o.AsGroups...)
	config.UserAgent, config.QPS, config.Timeout = "linkerd/"+version.String(), -1, requestTimeout
	config.WarningHandler = rest.NoWarnings{}
	if o.Trace != nil {
		config.Wrap(func(next http.RoundTripper) http.RoundTripper { return &tracer{next: next, out: o.Trace} })
	}
	if o.Notes != nil {
		slow := sync.OnceFunc(func() {
			fmt.Fprintf(o.Notes, "The cluster at %s is slow; each request gets %s...\n", config.Host, requestTimeout)
		})
		config.Wrap(func(next http.RoundTripper) http.RoundTripper { return slowNotice{next, slow} })
	}
	client := &Client{Config: config, DefaultNamespace: namespace, Target: o, notes: o.Notes}
	client.toPods = podTransport(client.DialPod)
	if client.HTTP, err = rest.HTTPClientFor(config); err != nil {
		return nil, fmt.Errorf("using the kubeconfig: %w", err)
	}
	if client.Groups, err = newGroups(config, client.HTTP); err != nil {
		return nil, err
	}
	if client.Dynamic, err = dynamic.NewForConfigAndClient(config, client.HTTP); err != nil {
		return nil, err
	}
	if client.Metadata, err = metadata.NewForConfigAndClient(config, client.HTTP); err != nil {
		return nil, err
	}
	return client, nil
}

func (o Options) load() (*rest.Config, string, error) {
	// No migration rules: those would write to the user's home directory.
	rules := &clientcmd.ClientConfigLoadingRules{ExplicitPath: o.Kubeconfig, Precedence: []string{clientcmd.RecommendedHomeFile}}
	if o.KubeconfigEnv != "" {
		rules.Precedence = filepath.SplitList(o.KubeconfigEnv)
	}
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: o.Context})
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		if raw, rawErr := loader.RawConfig(); rawErr == nil && len(raw.Clusters) > 0 {
			return nil, "", errors.New("the kubeconfig has no current context; pass --context or run 'kubectl config use-context NAME'")
		}
		return nil, "", ErrNoKubeconfig
	}
	if err != nil {
		return nil, "", fmt.Errorf("reading the kubeconfig: %w", err)
	}
	namespace, _, err := loader.Namespace()
	return config, namespace, err
}

// Ping returns the API server's version, or says why it gave none in time.
func (c *Client) Ping(ctx context.Context) (*k8sversion.Info, error) {
	if err := c.login(ctx, loginTimeout); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	body, err := c.Discovery().RESTClient().Get().AbsPath("/version").MaxRetries(pingRetries).Do(ctx).Raw()
	switch {
	case apierrors.IsUnauthorized(err):
		return nil, fmt.Errorf("the cluster at %s refused your credentials, which may have expired; log in again", c.Config.Host)
	case apierrors.IsTooManyRequests(err):
		return nil, fmt.Errorf("the cluster at %s is throttling your requests; try again later", c.Config.Host)
	case err != nil:
		return nil, fmt.Errorf("the cluster at %s does not answer: %w; check your kubeconfig and network", c.Config.Host, err)
	}
	info := &k8sversion.Info{}
	if err := json.Unmarshal(body, info); err != nil || info.GitVersion == "" {
		return nil, fmt.Errorf("%s does not answer like a Kubernetes API server; check your kubeconfig", c.Config.Host)
	}
	return info, nil
}
