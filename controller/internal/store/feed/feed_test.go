package feed

import "testing"

func TestAnswerIsSharedAndFollowsWhatItRead(t *testing.T) {
	hub, computed, next := &Hub{}, 0, "a"
	group := NewGroup(hub, func(tracker *Tracker, _ string) int {
		tracker.Depend(TopicOf(next))
		computed++
		return computed
	})
	first, second := group.Open("question"), group.Open("question")
	_, stale := first.Current()
	if answer, _ := second.Current(); answer != 1 {
		t.Errorf("a second reader got answer %d, want the first", answer)
	}
	if hub.Changed(TopicOf("b")); closed(stale) {
		t.Error("a topic that was not read made the answer stale")
	}

	next = "b"
	for range 100 {
		hub.Changed(TopicOf("a"))
	}
	if !closed(stale) {
		t.Error("a topic that was read left the answer fresh")
	}
	if answer, _ := first.Current(); answer != 2 {
		t.Errorf("a hundred changes led to answer %d, want one more computation", answer)
	}
	if hub.Wanted(TopicOf("a")) || !hub.Wanted(TopicOf("b")) {
		t.Errorf("want only the latest dependencies kept, got %v", hub.trackers)
	}

	if first.Close(); !hub.Wanted(TopicOf("b")) {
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
			tracker.Depend(TopicOf("shared"))
			tracker.Depend(TopicOf("shared"))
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
			hub.Changed(TopicOf("shared"))
			for question := range feeds {
				if !closed(stale[question]) {
					t.Errorf("order %v: answer %d missed a change after %d left", order, question, leaving)
				}
			}
		}
		if hub.Wanted(TopicOf("shared")) {
			t.Errorf("order %v: the topic outlives its answers", order)
		}
	}
}

func TestKeysOfDifferentTypesHaveDifferentTopics(t *testing.T) {
	type (
		one   struct{}
		other struct{}
		name  string
	)
	if TopicOf(one{}) == TopicOf(other{}) || TopicOf(name("a")) == TopicOf("a") {
		t.Error("two types share a topic")
	}
}

func TestMemoPassesOnOnlyTheChangesThatAlterAResult(t *testing.T) {
	hub, inputs, computed := &Hub{}, map[string]int{"a": 1, "b": 1}, 0
	positive := func(tracker *Tracker, name string) bool {
		tracker.Depend(TopicOf(name))
		computed++
		return inputs[name] > 0
	}
	memo := NewMemo[string, bool](hub)
	both := NewGroup(hub, func(tracker *Tracker, _ struct{}) bool {
		memo.Begin(tracker)
		get := func(name string) bool { return memo.Get(name, func(own *Tracker) bool { return positive(own, name) }) }
		return get("a") && get("b")
	}).Open(struct{}{})
	doubt := memo.Recheck(positive)
	_, stale := both.Current()

	inputs["a"] = 2
	if hub.Changed(TopicOf("a")); !closed(doubt) {
		t.Error("a change to an input asked for no check")
	}
	if doubt = memo.Recheck(positive); closed(stale) || closed(doubt) || computed != 3 {
		t.Errorf("the same result: stale is %t, doubt is %t, and %d were computed, want 3", closed(stale), closed(doubt), computed)
	}

	inputs["a"] = 0
	hub.Changed(TopicOf("a"))
	doubt = memo.Recheck(positive)
	if answer, _ := both.Current(); answer || !closed(stale) {
		t.Error("a result that changed left the answer as it was")
	}

	both.Close()
	if memo.Close(); !closed(doubt) || len(hub.trackers) > 0 {
		t.Errorf("after Close, doubt is %t and the hub has %v", closed(doubt), hub.trackers)
	}
}
