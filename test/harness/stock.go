package harness

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"example.com/linkerd/internal/version"
)

// StockImage is the pinned name of an image that another project publishes.
type StockImage string

// The stock images that a package can tell [NodeMain] it needs.
const (
	NeedsProxy StockImage = "cr.l5d.io/linkerd/proxy:" + version.Proxy
	NeedsCNI   StockImage = "cr.l5d.io/linkerd/cni-plugin:v1.7.0-alpha.1"
	// NeedsEcho is the application that the Gateway API's conformance suite deploys.
	NeedsEcho StockImage = "registry.k8s.io/gateway-api/echo-advanced:v1.5.1"
)

const (
	registryTimeout = 5 * time.Second
	pullTimeout     = 3 * time.Minute
)

// ProxyImage loads the stock proxy image under its pinned name, which it returns. The image is the
// archive that LINKERD_TEST_PROXY_IMAGE names, or else what [NodeMain] pulled for [NeedsProxy].
// With neither, the test is skipped, even under CI.
func (c *Cluster) ProxyImage(t testing.TB) string {
	t.Helper()
	return c.stockImage(t, NeedsProxy)
}

// CNIImage is [Cluster.ProxyImage] for the stock CNI plugin, LINKERD_TEST_CNI_IMAGE and [NeedsCNI].
func (c *Cluster) CNIImage(t testing.TB) string {
	t.Helper()
	return c.stockImage(t, NeedsCNI)
}

// EchoImage is [Cluster.ProxyImage] for the conformance suite's application, LINKERD_TEST_ECHO_IMAGE and [NeedsEcho].
func (c *Cluster) EchoImage(t testing.TB) string {
	t.Helper()
	return c.stockImage(t, NeedsEcho)
}

func (c *Cluster) stockImage(t testing.TB, image StockImage) string {
	t.Helper()
	err := c.loadStock(image)
	if errors.Is(err, errNoStockImage) {
		skip(t, err.Error())
	}
	must(t, err)
	return string(image)
}

var errNoStockImage = errors.New("no stock image")

// SkipWithout skips the test as [Cluster.ProxyImage] would, but before a cluster has been started for nothing.
func SkipWithout(t testing.TB, image StockImage) {
	t.Helper()
	if _, err := image.archive(); errors.Is(err, errNoStockImage) {
		skip(t, err.Error())
	}
}

func (image StockImage) archive() (string, error) {
	if archive := os.Getenv(image.env()); archive != "" {
		return archive, nil
	}
	why := os.Getenv(image.failureEnv())
	if why == "" {
		return "", fmt.Errorf("TestMain must tell harness.NodeMain that it needs %s", image)
	}
	return "", fmt.Errorf("%w %s (%s); set %s to an archive of it", errNoStockImage, image, why, image.env())
}

func (c *Cluster) loadStock(image StockImage) error {
	archive, err := image.archive()
	if err != nil {
		return err
	}
	load := sync.OnceValue(func() error {
		// Not straight to the pinned name: if the archive uses it too, one record replaces the
		// other, and containerd may collect the loser's content in the middle of the import.
		imported := string(image) + "-imported"
		if err := ctr(nil, "images", "import", "--index-name", imported, archive); err != nil {
			return err
		}
		return ctr(nil, "images", "tag", "--force", imported, string(image))
	})
	c.mu.Lock()
	if earlier, ok := c.stockLoads[image]; ok {
		load = earlier
	}
	c.stockLoads[image] = load
	c.mu.Unlock()
	return load()
}

func (image StockImage) env() string {
	switch image {
	case NeedsCNI:
		return "LINKERD_TEST_CNI_IMAGE"
	case NeedsEcho:
		return "LINKERD_TEST_ECHO_IMAGE"
	default:
		return "LINKERD_TEST_PROXY_IMAGE"
	}
}

func (image StockImage) failureEnv() string { return image.env() + "_FAILURE" }

// fetch returns an environment entry that names the image's archive, or says why there is none.
func (image StockImage) fetch() string {
	archive := os.Getenv(image.env())
	if archive == "" {
		var err error
		if archive, err = image.pull(); err != nil {
			return image.failureEnv() + "=" + err.Error()
		}
	}
	return image.env() + "=" + archive
}

// pull returns the path of the image's archive in the cache, downloading it the first time.
func (image StockImage) pull() (string, error) {
	archive, unlock, err := lockCache(fmt.Sprintf("image-%.6x.tar", sha256.Sum256([]byte(image))))
	if err != nil {
		return "", err
	}
	defer unlock()
	if _, err := os.Stat(archive); err == nil {
		return archive, nil
	}
	if offline() {
		return "", errOffline
	}
	tag, err := name.NewTag(string(image))
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(context.Background(), pullTimeout)
	defer cancel()
	pulled, err := remote.Image(tag, remote.WithContext(ctx),
		remote.WithPlatform(v1.Platform{OS: "linux", Architecture: runtime.GOARCH}),
		remote.WithRetryBackoff(remote.Backoff{Steps: 1}),
		remote.WithTransport(&http.Transport{
			Proxy:                 http.ProxyFromEnvironment,
			DialContext:           (&net.Dialer{Timeout: registryTimeout}).DialContext,
			TLSHandshakeTimeout:   registryTimeout,
			ResponseHeaderTimeout: 2 * registryTimeout,
		}))
	if err != nil {
		return "", err
	}
	partial := archive + ".partial"
	if err := tarball.WriteToFile(partial, tag, pulled); err != nil {
		return "", err
	}
	return archive, os.Rename(partial, archive)
}
