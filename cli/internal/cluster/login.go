package cluster

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"k8s.io/client-go/rest"
)

const (
	// loginTimeout leaves time to sign in through a browser.
	loginTimeout = 2 * time.Minute
	// loginNoticeDelay is how long a plugin may take before the user is told what is being waited for.
	loginNoticeDelay = 3 * time.Second
)

// login runs the kubeconfig's credential plugin, if it has one; client-go keeps the result for the requests that follow.
// Left to the first request, the plugin would use up the API server's time, and no deadline would end it.
func (c *Client) login(ctx context.Context, timeout time.Duration) error {
	plugin := c.Config.ExecProvider
	if plugin == nil {
		return nil
	}
	done := make(chan error, 1)
	go func() { done <- c.fetchCredentials(ctx) }()
	notice, deadline := time.After(loginNoticeDelay), time.After(timeout)
	for {
		select {
		case err := <-done:
			if err != nil {
				return fmt.Errorf("the kubeconfig's credential plugin %s failed: %w", plugin.Command, err)
			}
			return nil
		case <-notice:
			if c.notes != nil {
				fmt.Fprintf(c.notes, "Waiting for the kubeconfig's credential plugin %s...\n", plugin.Command)
			}
		case <-deadline:
			return fmt.Errorf("the kubeconfig's credential plugin %s gave no answer in %s; run it by hand to see why", plugin.Command,
				timeout)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// fetchCredentials has a request authenticated, and sends it nowhere.
func (c *Client) fetchCredentials(ctx context.Context) error {
	config := rest.CopyConfig(c.Config)
	config.WrapTransport = nil
	transport, err := rest.HTTPWrappersForConfig(config, nowhere{})
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "/", http.NoBody)
	if err != nil {
		return err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

type nowhere struct{}

func (nowhere) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
}
