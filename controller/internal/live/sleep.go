package live

import (
	"context"
	"reflect"
	"time"

	"k8s.io/utils/clock"
)

// Sleep returns after d, when ctx ends, or when any of the channels from Value.Changed closes.
func Sleep(ctx context.Context, clk clock.Clock, d time.Duration, changed ...<-chan struct{}) {
	timer := clk.NewTimer(d)
	defer timer.Stop()
	cases := []reflect.SelectCase{receive(ctx.Done()), receive(timer.C())}
	for _, channel := range changed {
		cases = append(cases, receive(channel))
	}
	reflect.Select(cases)
}

func receive[T any](channel <-chan T) reflect.SelectCase {
	return reflect.SelectCase{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(channel)}
}
