// Package live follows single objects in the cluster, and keeps the last good reading of each.
package live

import (
	"context"
	"sync"
)

// A Value is the latest good reading of something that changes. The zero Value holds nothing yet.
type Value[T any] struct {
	mu      sync.RWMutex
	value   T
	set     bool
	err     error
	changed chan struct{}
}

// Get returns the last good reading, and whether there has been one.
func (v *Value[T]) Get() (T, bool) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.value, v.set
}

// Err returns why the latest reading was not used, or nil if it was.
func (v *Value[T]) Err() error {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.err
}

// Changed returns a channel that closes at the next Set or Fail. Call it before Get, so as to miss nothing.
func (v *Value[T]) Changed() <-chan struct{} {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.changed == nil {
		v.changed = make(chan struct{})
	}
	return v.changed
}

// Wait returns the last good reading, once there is one.
func (v *Value[T]) Wait(ctx context.Context) (T, error) {
	for {
		changed := v.Changed()
		value, ok := v.Get()
		if ok {
			return value, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return value, ctx.Err()
		}
	}
}

// Set records a good reading.
func (v *Value[T]) Set(value T) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.value, v.set, v.err = value, true, nil
	v.notify()
}

// Fail records a bad reading, and keeps the last good one.
func (v *Value[T]) Fail(err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.err = err
	v.notify()
}

// FailAnew is Fail, and reports whether err is news, so that a retry loop logs each cause once.
func (v *Value[T]) FailAnew(err error) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	anew := v.err == nil || v.err.Error() != err.Error()
	v.err = err
	if anew {
		v.notify()
	}
	return anew
}

// Seen reports whether there has been any reading, good or bad.
func (v *Value[T]) Seen() bool {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.set || v.err != nil
}

func (v *Value[T]) notify() {
	if v.changed != nil {
		close(v.changed)
		v.changed = nil
	}
}
