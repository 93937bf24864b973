package destination

import (
	"bytes"
	"time"

	outboundpb "github.com/linkerd/linkerd2-proxy-api/go/outbound"

	"example.com/linkerd/controller/internal/destination/catalog"
	"example.com/linkerd/controller/internal/destination/endpoints"
	"example.com/linkerd/controller/internal/destination/inbound"
	"example.com/linkerd/controller/internal/destination/outbound"
	"example.com/linkerd/controller/internal/destination/target"
	"example.com/linkerd/controller/internal/live"
	"example.com/linkerd/controller/internal/store/feed"
)

// selfTestPause is the longest that a check waits for a new answer, if an earlier check has just tested the same proxy.
const selfTestPause = 100 * time.Millisecond

func (s *stream) followEndpoints(n target.Name, client caller) subscription {
	answers := s.endpoints.Follow(n, s)
	var sent *snapshot
	var zone *feed.Feed[catalog.Placement, string]
	update := func() error {
		current, _ := answers.Current()
		// In a cluster without zones, no stream pays for following its client's.
		if zone == nil && current.Zoned() {
			zone = s.zones.Follow(catalog.Placement{Pod: client.pod(), Node: client.Node, Calls: n.Service.Namespace}, s)
		}
		where := endpoints.Client{Node: client.Node}
		if zone != nil {
			where.Zone, _ = zone.Current()
		}
		if current = s.snapshotFor(current, where); current.Pending() || current == sent {
			return nil
		}
		for _, message := range current.updatesFrom(sent) {
			if err := s.send(message); err != nil {
				return err
			}
		}
		sent = current
		return nil
	}
	return subscription{update: update, heartbeats: client.Heartbeat, leave: func() {
		if answers.Leave(s); zone != nil {
			zone.Leave(s)
		}
	}}
}

// answerSelfTest ends its stream after one answer and a short pause. A proxy keeps that answer for as long as linkerd check keeps
// asking, and only its reopening of the stream then shows that it still reaches destination.
func (s *stream) answerSelfTest(t target.Target) error {
	policy := catalog.Read(s.catalog, nil, func(view catalog.View) *outboundpb.OutboundPolicy {
		return outbound.Policy(view, outbound.Question{Target: t})
	})
	err := s.send(encode(policy))
	live.Sleep(s.out.Context(), s.clock, selfTestPause)
	return err
}

// followAs follows the answers about a target for one client. Clients share those answers across namespaces, except while
// their own namespace has an object that may change them.
func (s *stream) followAs(
	from caller, group *feed.Group[outbound.Question, encoded], t target.Target, missing func() error, onSend func(encoded),
) subscription {
	q := outbound.Question{Target: t, Client: s.clientOf(from)}
	consumers, answers := s.consumers.Follow(from.Namespace, s), group.Follow(q, s)
	latest := func() encoded {
		namespace := ""
		if own, _ := consumers.Current(); own {
			namespace = from.Namespace
		}
		if namespace != q.Client.Namespace {
			answers.Leave(s)
			q.Client.Namespace = namespace
			answers = group.Follow(q, s)
		}
		current, _ := answers.Current()
		return current
	}
	return subscription{update: s.sender(latest, onSend), missing: missing, leave: func() {
		answers.Leave(s)
		consumers.Leave(s)
	}}
}

// followPort follows the policy of a pod's port, which is that of whichever subject the pod has.
func (s *stream) followPort(q inbound.Question) subscription {
	var subject inbound.Subject
	subjects, answers := s.subjects.Follow(q, s), s.inbound.Follow(subject, s)
	latest := func() encoded {
		next, changed := subjects.Current()
		if next != subject {
			answers.Leave(s)
			subject, answers = next, s.inbound.Follow(next, s)
		}
		current, _ := answers.Current()
		select {
		case <-changed:
			// An old pod with new policy objects could make a policy that never applied. Another update is already due.
			return nil
		default:
			return current
		}
	}
	return subscription{update: s.sender(latest, nil), missing: func() error { return missingPod(q) }, leave: func() {
		answers.Leave(s)
		subjects.Leave(s)
	}}
}

// sender returns an update that sends the latest answer if it is new. While that is nil, the proxy keeps its last. onSend may be nil.
func (s *stream) sender(latest func() encoded, onSend func(encoded)) func() error {
	var sent encoded
	return func() error {
		current := latest()
		if current == nil || sent != nil && bytes.Equal(current, sent) {
			return nil
		}
		if err := s.send(current); err != nil {
			return err
		}
		if sent = current; onSend != nil {
			onSend(current)
		}
		return nil
	}
}
