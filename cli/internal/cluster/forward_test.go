package cluster

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
)

func TestGetFromPodReusesOnlyThatPodsTunnel(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Host) }))
	defer server.Close()
	var mu sync.Mutex
	var dialled []string
	client := &Client{toPods: podTransport(func(ctx context.Context, namespace, pod string, port int32) (net.Conn, error) {
		mu.Lock()
		defer mu.Unlock()
		dialled = append(dialled, fmt.Sprintf("%s/%s:%d", namespace, pod, port))
		return new(net.Dialer).DialContext(ctx, "tcp", server.Listener.Addr().String())
	})}
	get := func(namespace, pod string) {
		t.Helper()
		if body, err := client.GetFromPod(t.Context(), namespace, pod, 4191, "/metrics"); err != nil || string(body) != "localhost:4191" {
			t.Fatalf("got %q, %v", body, err)
		}
	}
	get("shop", "web.1")
	get("shop", "web.1")
	get("lab", "web.1")
	// A tunnel that has ended, as it does with its pod, is replaced.
	server.CloseClientConnections()
	get("shop", "web.1")
	if want := []string{"shop/web.1:4191", "lab/web.1:4191", "shop/web.1:4191"}; !slices.Equal(dialled, want) {
		t.Errorf("dialled %v, want %v", dialled, want)
	}
}
