// Package feed shares computed answers among any number of readers, and tells them when what an answer
// was computed from has changed.
//
// Nothing is queued: a writer only says that an answer is stale, and a reader that comes back late gets the latest one.
// So a slow reader delays no one and holds no backlog.
package feed

import (
	"hash/maphash"
	"reflect"
	"sync"
)

// A Topic stands for something that can change. It is a hash, because every answer keeps a list of its topics.
// If two topics ever collide, some answer is computed once more than it had to be.
type Topic uint64

var seed = maphash.MakeSeed()

// TopicOf returns the topic of a key. Keys of different types have different topics.
func TopicOf[K comparable](key K) Topic {
	type typed struct {
		of  reflect.Type
		key K
	}
	return Topic(maphash.Comparable(seed, typed{reflect.TypeFor[K](), key}))
}

// A Hub connects changes to the answers that depend on them. The zero Hub is ready to use.
type Hub struct {
	mu       sync.Mutex
	trackers map[Topic]set[*Tracker]
}

// A set needs no map for its first member, as most topics have one answer that depends on them, and most answers have one follower.
// The zero T cannot be a member.
type set[T comparable] struct {
	one  T
	more map[T]struct{}
}

func (s *set[T]) add(member T) (added bool) {
	var none T
	switch _, known := s.more[member]; {
	case known || s.one == member:
		return false
	case s.one == none:
		s.one = member
	case s.more == nil:
		s.more = map[T]struct{}{member: {}}
	default:
		s.more[member] = struct{}{}
	}
	return true
}

func (s *set[T]) remove(member T) (empty bool) {
	var none T
	if s.one == member {
		s.one = none
	}
	delete(s.more, member)
	return s.one == none && len(s.more) == 0
}

func (s *set[T]) each(visit func(T)) {
	var none T
	if s.one != none {
		visit(s.one)
	}
	for member := range s.more {
		visit(member)
	}
}

// Changed marks every answer that depends on the topic as stale.
func (h *Hub) Changed(topic Topic) {
	h.mu.Lock()
	defer h.mu.Unlock()
	dependents := h.trackers[topic]
	dependents.each((*Tracker).markStale)
}

// Wanted reports whether any answer depends on the topic.
func (h *Hub) Wanted(topic Topic) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	_, wanted := h.trackers[topic]
	return wanted
}

// A Tracker records what one answer is computed from. A nil Tracker records nothing.
type Tracker struct {
	hub    *Hub
	topics []Topic
	stale  chan struct{}
	// parent, if set, becomes stale with this one.
	parent *Tracker
	// followers are guarded by the hub.
	followers set[Follower]
}

// Depend must be called before reading what the topic stands for.
func (t *Tracker) Depend(topic Topic) {
	if t == nil {
		return
	}
	h := t.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.trackers == nil {
		h.trackers = map[Topic]set[*Tracker]{}
	}
	if dependents := h.trackers[topic]; dependents.add(t) {
		h.trackers[topic] = dependents
		t.topics = append(t.topics, topic)
	}
}

func (t *Tracker) markStale() {
	if t != nil && !closed(t.stale) {
		close(t.stale)
		t.followers.each(Follower.Stale)
		t.parent.markStale()
	}
}

func (t *Tracker) reset() {
	h := t.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, topic := range t.topics {
		if dependents := h.trackers[topic]; dependents.remove(t) {
			delete(h.trackers, topic)
		} else {
			h.trackers[topic] = dependents
		}
	}
	t.topics, t.stale = t.topics[:0], make(chan struct{})
}

// A Group holds one Feed for each question of a kind that someone is asking.
type Group[Q comparable, A any] struct {
	hub     *Hub
	compute func(*Tracker, Q) A

	mu    sync.Mutex
	feeds map[Q]*Feed[Q, A]
}

// NewGroup returns a Group whose answers come from compute. Readers share them, and must not modify them.
func NewGroup[Q comparable, A any](hub *Hub, compute func(*Tracker, Q) A) *Group[Q, A] {
	return &Group[Q, A]{hub: hub, compute: compute, feeds: map[Q]*Feed[Q, A]{}}
}

// Open returns the question's Feed, which the caller must close.
func (g *Group[Q, A]) Open(question Q) *Feed[Q, A] {
	g.mu.Lock()
	defer g.mu.Unlock()
	feed := g.feeds[question]
	if feed == nil {
		feed = &Feed[Q, A]{group: g, question: question, tracker: Tracker{hub: g.hub}}
		g.feeds[question] = feed
	}
	feed.readers++
	return feed
}

// A Follower is a reader with no goroutine that waits for the answer to become stale.
type Follower interface {
	// Stale is called when the channel from Current closes, and not again until someone has called Current. It must neither block nor use the Hub.
	Stale()
}

// Follow is Open for a Follower, who must leave the Feed instead of closing it.
func (g *Group[Q, A]) Follow(question Q, follower Follower) *Feed[Q, A] {
	feed := g.Open(question)
	g.hub.mu.Lock()
	defer g.hub.mu.Unlock()
	feed.tracker.followers.add(follower)
	return feed
}

// Leave undoes Follow.
func (f *Feed[Q, A]) Leave(follower Follower) {
	f.group.hub.mu.Lock()
	f.tracker.followers.remove(follower)
	f.group.hub.mu.Unlock()
	f.Close()
}

// A Feed is the changing answer to one question.
type Feed[Q comparable, A any] struct {
	group    *Group[Q, A]
	question Q
	readers  int // guarded by the group

	mu      sync.Mutex
	tracker Tracker
	answer  A
}

// Current returns the answer, and a channel that closes when it may no longer hold.
func (f *Feed[Q, A]) Current() (A, <-chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.tracker.stale == nil || closed(f.tracker.stale) {
		f.tracker.reset()
		f.answer = f.group.compute(&f.tracker, f.question)
	}
	return f.answer, f.tracker.stale
}

// Close undoes one Open.
func (f *Feed[Q, A]) Close() {
	g := f.group
	g.mu.Lock()
	defer g.mu.Unlock()
	if f.readers--; f.readers == 0 {
		delete(g.feeds, f.question)
		f.tracker.reset()
	}
}

func closed(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}
