package satoken

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
)

const (
	// keysMaxAge bounds how long a withdrawn key is still believed.
	keysMaxAge = 10 * time.Second
	// keysMinAge keeps tokens with made-up key IDs from costing a request each.
	keysMinAge = time.Second
)

// A keySet caches the keys that sign ServiceAccount tokens.
type keySet struct {
	client rest.Interface
	clock  clock.PassiveClock

	mu      sync.Mutex
	issuer  string
	keys    jose.JSONWebKeySet
	fetched time.Time
}

// find returns the tokens' issuer and the published keys that have this ID.
func (s *keySet) find(ctx context.Context, id string) (string, []jose.JSONWebKey, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	age := s.clock.Since(s.fetched)
	if age > keysMaxAge || age > keysMinAge && len(s.keys.Key(id)) == 0 {
		if err := s.fetch(ctx); err != nil {
			return "", nil, err
		}
	}
	return s.issuer, s.keys.Key(id), nil
}

// fetch reads from the API server itself. The discovery document's jwks_uri may name a host that the cluster cannot reach.
func (s *keySet) fetch(ctx context.Context) error {
	var discovery struct {
		Issuer string `json:"issuer"`
	}
	var keys jose.JSONWebKeySet
	if err := s.get(ctx, "/.well-known/openid-configuration", &discovery); err != nil {
		return err
	}
	if discovery.Issuer == "" {
		return errors.New("the API server's /.well-known/openid-configuration names no issuer")
	}
	if err := s.get(ctx, "/openid/v1/jwks", &keys); err != nil {
		return err
	}
	s.issuer, s.keys, s.fetched = discovery.Issuer, keys, s.clock.Now()
	return nil
}

func (s *keySet) get(ctx context.Context, path string, into any) error {
	body, err := s.client.Get().AbsPath(path).DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(body, into)
	}
	if err != nil {
		return fmt.Errorf("reading the API server's %s, which is needed where TokenReview is not granted: %w", path, err)
	}
	return nil
}
