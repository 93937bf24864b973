package kube

import (
	"cmp"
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

const (
	// discoveryMaxAge lets the watches of every namespace share one answer.
	discoveryMaxAge = 2 * time.Second
	// startingRefusals is how long an API server that has just started may refuse everyone, while it reads its RBAC rules.
	startingRefusals = time.Minute
)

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
	// unreachable is the error of the latest request, if that says nothing about what is served.
	unreachable error
	// refusedSince is the time of the first of the latest refusals.
	refusedSince time.Time
}

// update keeps an earlier answer through a short run of refusals. Otherwise a restart of the API server would turn
// a kind that does not exist into one that may not be read, which closes every port that has a Server.
func (d discovered) update(body []byte, err error, now time.Time) discovered {
	if !apierrors.IsForbidden(err) {
		if err != nil && !apierrors.IsNotFound(err) {
			d.at, d.unreachable, d.refusedSince = now, err, time.Time{}
			return d
		}
		return discovered{at: now, body: body, err: err}
	}
	if d.refusedSince.IsZero() {
		d.refusedSince = now
	}
	if answered := d.body != nil || d.err != nil; !answered || now.Sub(d.refusedSince) > startingRefusals {
		d.body, d.err = nil, err
	}
	d.at, d.unreachable = now, nil
	return d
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
		body, err := s.client.Core.Get().AbsPath(path).SetHeader("Accept", "application/json").Do(ctx).Raw()
		if ctx.Err() != nil {
			return ctx.Err() // One caller's end says nothing about the cluster.
		}
		answer = answer.update(body, err, time.Now())
		s.answers[path] = answer
	}
	if err := cmp.Or(answer.unreachable, answer.err); err != nil {
		return err
	}
	return json.Unmarshal(answer.body, into)
}
