package feed

// A Memo shields a costly answer from changes that seldom alter it. The answer leaves a cheap question to the Memo, and is
// then computed again only if that question's result changes, and not whenever something that the result came from does.
//
// A Memo is for one goroutine, which must call Recheck whenever the channel that Recheck last returned has closed.
type Memo[Q, R comparable] struct {
	// doubt becomes stale with any of the results.
	doubt   Tracker
	results map[Q]*result[R]
}

type result[R any] struct {
	tracker Tracker
	value   R
}

// NewMemo returns an empty Memo, which the caller must close.
func NewMemo[Q, R comparable](hub *Hub) *Memo[Q, R] {
	return &Memo[Q, R]{doubt: Tracker{hub: hub, stale: make(chan struct{})}, results: map[Q]*result[R]{}}
}

// Begin forgets the results, and makes the answer that tracker belongs to depend on those that follow.
func (m *Memo[Q, R]) Begin(tracker *Tracker) {
	for _, r := range m.results {
		r.tracker.reset()
	}
	clear(m.results)
	tracker.Depend(TopicOf(m))
}

// Get returns the result of a question, and computes it the first time after Begin.
func (m *Memo[Q, R]) Get(question Q, compute func(*Tracker) R) R {
	r := m.results[question]
	if r == nil {
		r = &result[R]{tracker: Tracker{hub: m.doubt.hub, stale: make(chan struct{}), parent: &m.doubt}}
		r.value = compute(&r.tracker)
		m.results[question] = r
	}
	return r.value
}

// Recheck computes the results that may have changed, and makes the answer stale if one has.
// It returns a channel that closes when there is more to check.
func (m *Memo[Q, R]) Recheck(compute func(*Tracker, Q) R) <-chan struct{} {
	if !closed(m.doubt.stale) {
		return m.doubt.stale
	}
	m.doubt.reset()
	for question, r := range m.results {
		if !closed(r.tracker.stale) {
			continue
		}
		r.tracker.reset()
		if value := compute(&r.tracker, question); value != r.value {
			r.value = value
			m.doubt.hub.Changed(TopicOf(m))
		}
	}
	return m.doubt.stale
}

// Close forgets the results, and closes the channel that Recheck last returned.
func (m *Memo[Q, R]) Close() {
	m.Begin(nil)
	m.doubt.hub.mu.Lock()
	defer m.doubt.hub.mu.Unlock()
	m.doubt.markStale()
}
