package feed

import "testing"

func TestAnswerIsSharedAndFollowsWhatItRead(t *testing.T) {
	hub, computed, next := &Hub{}, 0, "a"
	group := NewGroup(hub, func(tracker *Tracker, _ string) int {
		tracker.Depend(next)
		computed++
		return computed
	})
	first, second := group.Open("question"), group.Open("question")
	_, stale := first.Current()
	if answer, _ := second.Current(); answer != 1 {
		t.Errorf("a second reader got answer %d, want the first", answer)
	}
	if hub.Changed("b"); closed(stale) {
		t.Error("a topic that was not read made the answer stale")
	}

	next = "b"
	for range 100 {
		hub.Changed("a")
	}
	if !closed(stale) {
		t.Error("a topic that was read left the answer fresh")
	}
	if answer, _ := first.Current(); answer != 2 {
		t.Errorf("a hundred changes led to answer %d, want one more computation", answer)
	}
	if hub.Wanted("a") || !hub.Wanted("b") {
		t.Errorf("want only the latest dependencies kept, got %v", hub.trackers)
	}

	if first.Close(); !hub.Wanted("b") {
		t.Error("the feed went with a reader left")
	}
	if second.Close(); len(hub.trackers)+len(group.feeds) > 0 {
		t.Errorf("left behind: %v, %v", hub.trackers, group.feeds)
	}
}

func TestAnswersLeaveATopicInAnyOrder(t *testing.T) {
	for _, order := range [][]int{{0, 1, 2}, {2, 1, 0}, {1, 0, 2}} {
		hub := &Hub{}
		group := NewGroup(hub, func(tracker *Tracker, question int) int {
			tracker.Depend("shared")
			tracker.Depend("shared")
			return question
		})
		feeds := map[int]*Feed[int, int]{0: group.Open(0), 1: group.Open(1), 2: group.Open(2)}
		for _, leaving := range order {
			stale := map[int]<-chan struct{}{}
			for question := range order {
				if feed := feeds[question]; feed != nil {
					_, stale[question] = feed.Current()
				}
			}
			feeds[leaving].Close()
			delete(feeds, leaving)
			hub.Changed("shared")
			for question := range feeds {
				if !closed(stale[question]) {
					t.Errorf("order %v: answer %d missed a change after %d left", order, question, leaving)
				}
			}
		}
		if hub.Wanted("shared") {
			t.Errorf("order %v: the topic outlives its answers", order)
		}
	}
}
