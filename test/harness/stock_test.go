package harness

import (
	"io"
	"log"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

func TestFetchStockImage(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	image := StockImage(server.Listener.Addr().String() + "/linkerd/proxy:test")
	fetch := func(when, wantName, wantText string) string {
		t.Helper()
		gotName, value, _ := strings.Cut(image.fetch(), "=")
		if gotName != wantName || !strings.Contains(value, wantText) {
			t.Fatalf("%s: got %s=%s, want %s with %q", when, gotName, value, wantName, wantText)
		}
		return value
	}

	t.Setenv(image.env(), "/given.tar")
	fetch("with an archive", image.env(), "/given.tar")
	t.Setenv(image.env(), "")
	t.Setenv("LINKERD_TEST_OFFLINE", "")
	fetch("before it is published", image.failureEnv(), "NAME_UNKNOWN")

	published, err := random.Image(64, 2)
	must(t, err)
	tag, err := name.NewTag(string(image))
	must(t, err)
	must(t, remote.Write(tag, published))
	t.Setenv("LINKERD_TEST_OFFLINE", "1")
	fetch("offline", image.failureEnv(), "LINKERD_TEST_OFFLINE")

	t.Setenv("LINKERD_TEST_OFFLINE", "")
	archive := fetch("online", image.env(), ".tar")
	pulled, err := tarball.ImageFromPath(archive, &tag)
	must(t, err)
	want, err := published.ConfigName()
	must(t, err)
	if got, err := pulled.ConfigName(); err != nil || got != want {
		t.Errorf("pulled image %v (%v), want %v", got, err, want)
	}

	server.Close()
	fetch("from the cache", image.env(), archive)
}
