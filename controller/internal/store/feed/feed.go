// Package feed shares computed answers among any number of readers, and tells them when what an answer
// was computed from has changed.
//
// Nothing is queued: a writer only closes a channel, and a reader that comes back late gets the latest answer.
// So a slow reader delays no one and holds no backlog.
package feed

import "sync"

// A Hub connects changes to the answers that depend on them. A topic is any comparable value.
// The zero Hub is ready to use.
type Hub struct {
	mu       sync.Mutex
	trackers map[any]trackerSet
}

// A trackerSet needs no map for its first member, as most topics are a pod on which one answer depends.
type trackerSet struct {
	one  *Tracker
	more map[*Tracker]struct{}
}

func (s *trackerSet) add(t *Tracker) (added bool) {
	switch _, known := s.more[t]; {
	case known || s.one == t:
		return false
	case s.one == nil:
		s.one = t
	case s.more == nil:
		s.more = map[*Tracker]struct{}{t: {}}
	default:
		s.more[t] = struct{}{}
	}
	return true
}

func (s *trackerSet) remove(t *Tracker) (empty bool) {
	if s.one == t {
		s.one = nil
	}
	delete(s.more, t)
	return s.one == nil && len(s.more) == 0
}

// Changed marks every answer that depends on the topic as stale.
func (h *Hub) Changed(topic any) {
	h.mu.Lock()
	defer h.mu.Unlock()
	set := h.trackers[topic]
	set.one.markStale()
	for tracker := range set.more {
		tracker.markStale()
	}
}

// Wanted reports whether any answer depends on the topic.
func (h *Hub) Wanted(topic any) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	_, wanted := h.trackers[topic]
	return wanted
}

// A Tracker records what one answer is computed from. A nil Tracker records nothing.
type Tracker struct {
	hub    *Hub
	topics []any
	stale  chan struct{}
}

// Depend must be called before reading what the topic stands for.
func (t *Tracker) Depend(topic any) {
	if t == nil {
		return
	}
	h := t.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.trackers == nil {
		h.trackers = map[any]trackerSet{}
	}
	if set := h.trackers[topic]; set.add(t) {
		h.trackers[topic] = set
		t.topics = append(t.topics, topic)
	}
}

func (t *Tracker) markStale() {
	if t != nil && !closed(t.stale) {
		close(t.stale)
	}
}

func (t *Tracker) reset() {
	h := t.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, topic := range t.topics {
		if set := h.trackers[topic]; set.remove(t) {
			delete(h.trackers, topic)
		} else {
			h.trackers[topic] = set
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
