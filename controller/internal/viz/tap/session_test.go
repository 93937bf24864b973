package tap

import (
	"strings"
	"testing"
	"time"

	testingclock "k8s.io/utils/clock/testing"

	"example.com/linkerd/controller/internal/app"
	"example.com/linkerd/internal/viz/tapapi"
)

func TestATapThatShowsNothingSaysWhyThatMayBe(t *testing.T) {
	shop := tapapi.Target{Namespace: "shop"}
	for want, q := range map[string]tapapi.Query{
		"calls that the tapped pod refuses":   {Target: shop},
		"service shop/ordrs exists, is ready": {Target: shop, To: tapapi.Target{Namespace: "shop", Kind: tapapi.KindService, Name: "ordrs"}},
		`Check that namespace \"shpo\" exist`: {Target: shop, To: tapapi.Target{Namespace: "shpo"}},
		"No request has matched":              {Target: shop, Method: "PSOT"},
	} {
		clock := testingclock.NewFakeClock(time.Now())
		tap := &session{server: &server{app: &app.App{Clock: clock}}, query: q, out: newQueue(nil)}
		after := func(wait time.Duration, tapped int) string {
			clock.Step(wait)
			tap.report(tapped, nil)
			return string(tap.out.take())
		}
		after(0, 0)
		// The time in which no pod was tapped does not count.
		if said := after(time.Minute, 1) + after(9*time.Second, 1); strings.Contains(said, "No request") {
			t.Errorf("too early: %s", said)
		}
		if said := after(time.Second, 1); !strings.Contains(said, "Tapping 1 pod. No request") || !strings.Contains(said, want) {
			t.Errorf("want %q, got: %s", want, said)
		}
		if said := after(time.Minute, 1); said != "" {
			t.Errorf("said again: %s", said)
		}
		// A screen shows the latest notice of a kind, so this one takes the hint away.
		tap.out.event(&tapapi.Event{})
		if said := after(time.Second, 1); !strings.Contains(said, `"Tapping 1 pod."`) {
			t.Errorf("after a request: %s", said)
		}
	}
}
