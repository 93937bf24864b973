package kube

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.com/linkerd/internal/kinds"
)

// discoveryMaxAge lets the watches of every namespace share one answer.
const discoveryMaxAge = 2 * time.Second

// ErrNotServed says that the cluster has no CRD for a kind, at any version that can be decoded.
var ErrNotServed = errors.New("the cluster does not serve this kind")

// Served asks the API server's discovery which custom resources it has. Every account may read that, so it also tells
// a kind that does not exist from one that may not be read, which a refused list does not.
type Served struct {
	client *Client

	mu      sync.Mutex
	answers map[string]discovered
}

type discovered struct {
	at   time.Time
	body []byte
	err  error
}

// NewServed returns a Served that has asked nothing yet.
func NewServed(client *Client) *Served {
	return &Served{client: client, answers: map[string]discovered{}}
}

// Resource returns a kind at the most preferred of its versions that is served, and whether that has a status subresource.
func (s *Served) Resource(ctx context.Context, kind kinds.Kind) (resource schema.GroupVersionResource, hasStatus bool, err error) {
	resource = kind.GroupVersionResource()
	var group metav1.APIGroup
	switch err := s.get(ctx, "/apis/"+resource.Group, &group); {
	case apierrors.IsNotFound(err):
		return resource, false, ErrNotServed
	case apierrors.IsForbidden(err):
		return resource, true, nil // Without discovery, the request itself must tell.
	case err != nil:
		return resource, false, err
	}
	for _, resource.Version = range kind.Versions {
		if !slices.ContainsFunc(group.Versions, func(served metav1.GroupVersionForDiscovery) bool { return served.Version == resource.Version }) {
			continue
		}
		var list metav1.APIResourceList
		if err := s.get(ctx, "/apis/"+resource.GroupVersion().String(), &list); err != nil && !apierrors.IsNotFound(err) {
			return resource, false, err
		}
		has := func(name string) bool {
			return slices.ContainsFunc(list.APIResources, func(served metav1.APIResource) bool { return served.Name == name })
		}
		if has(resource.Resource) {
			return resource, has(resource.Resource + "/status"), nil
		}
	}
	return resource, false, ErrNotServed
}

func (s *Served) get(ctx context.Context, path string, into any) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	answer := s.answers[path]
	if time.Since(answer.at) > discoveryMaxAge {
		answer.body, answer.err = s.client.Core.Get().AbsPath(path).SetHeader("Accept", "application/json").Do(ctx).Raw()
		if ctx.Err() != nil {
			return ctx.Err() // One caller's end says nothing about the cluster.
		}
		answer.at = time.Now()
		s.answers[path] = answer
	}
	if answer.err != nil {
		return answer.err
	}
	return json.Unmarshal(answer.body, into)
}
