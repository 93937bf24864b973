package metricsapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// maxAnswer is far above the answer for a cluster of 150,000 pods.
const maxAnswer = 512 << 20

// A Client asks one control plane. Its errors are those of the Kubernetes API, so apierrors.IsForbidden works on them.
type Client struct {
	HTTP *http.Client
	// Server is the URL of the API server, or of linkerd-controller-api itself.
	Server       string
	ControlPlane string
}

// Discover returns nil if the API is served.
func (c Client) Discover(ctx context.Context) error {
	_, err := c.get(ctx, "")
	return err
}

// Raw returns the JSON of a List.
func (c Client) Raw(ctx context.Context, resource Resource, q Query) ([]byte, error) {
	if err := q.Validate(); err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	return c.get(ctx, q.uri(resource))
}

func (c Client) get(ctx context.Context, uri string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(c.Server, "/")+Root(c.ControlPlane)+uri, nil)
	if err != nil {
		return nil, err
	}
	response, err := c.HTTP.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, failure.Err
	} else if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	if err != nil || response.StatusCode == http.StatusOK {
		return body, err
	}
	var status metav1.Status
	if json.Unmarshal(body, &status) != nil || status.Kind != "Status" {
		status = metav1.Status{Code: int32(response.StatusCode), Message: fmt.Sprintf("%s: %.300s", response.Status, strings.TrimSpace(string(body)))}
	}
	return nil, &apierrors.StatusError{ErrStatus: status}
}

// WriteError answers with a Kubernetes Status. An error that has none means that something behind the server is unavailable.
func WriteError(w http.ResponseWriter, err error) {
	status := apierrors.NewServiceUnavailable("").ErrStatus
	if known, ok := errors.AsType[*apierrors.StatusError](err); ok {
		status = known.ErrStatus
	}
	status.APIVersion, status.Kind, status.Message = "v1", "Status", err.Error()
	WriteJSON(w, int(status.Code), status)
}

// WriteJSON answers with a value.
func WriteJSON(w http.ResponseWriter, code int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(value) // the caller has gone
}
