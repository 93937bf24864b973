package tap

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	pb "github.com/linkerd/linkerd2-proxy-api/go/tap"
	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/internal/viz/tapapi"
)

// maxProbes is how many proxies a test of health tries. Each is in another namespace, as NetworkPolicies differ by namespace.
const maxProbes = 20

func (s *server) health(ctx context.Context) (health tapapi.Health) {
	if err := errors.Join(s.mismatch(), s.ready()); err != nil {
		return tapapi.Health{Problem: err.Error()}
	}
	chosen := map[string]proxy{}
	for _, p := range s.pods.in(corev1.NamespaceAll) {
		if len(chosen) < maxProbes && p.serving && p.proxy.addr.IsValid() && s.setup().Covers(p.Namespace) {
			chosen[p.Namespace] = p.proxy
		}
	}
	var probes sync.WaitGroup
	var mu sync.Mutex
	for _, target := range chosen {
		probes.Go(func() {
			if err := s.probe(ctx, target); err != nil {
				mu.Lock()
				defer mu.Unlock()
				health.Unreachable = append(health.Unreachable, fmt.Sprintf("pod %s: %s", target.pod, unreachable(target, err)))
			}
		})
	}
	probes.Wait()
	slices.Sort(health.Unreachable)
	return health
}

// probe opens a tap that matches no request, so it needs nobody's permission.
func (s *server) probe(ctx context.Context, target proxy) error {
	conn, err := s.dial(target.addr.String(), target.identity)
	if err != nil {
		return err
	}
	defer conn.Close()
	nothing := &match{Match: &pb.ObserveRequest_Match_Any{Any: &pb.ObserveRequest_Match_Seq{}}}
	_, cancel, err := open(ctx, pb.NewTapClient(conn), &pb.ObserveRequest{Limit: 1, Match: nothing})
	if err == nil {
		cancel()
	}
	return err
}
