package cmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"k8s.io/utils/clock"
)

const (
	// interruptGrace is how long a command gets to end by itself. One that is blocked in a read or a write never will.
	interruptGrace  = 500 * time.Millisecond
	exitInterrupted = 130
)

// errReported ends a command that has already printed why it failed.
var errReported = errors.New("already reported")

// Run executes the command line and returns the exit status.
func Run(ctx context.Context, args []string, streams Streams, getenv func(string) string) int {
	out := &output{ctx: ctx, to: streams.Out}
	e := &env{
		Streams: Streams{In: streams.In, Out: out, Err: streams.Err}, stdout: streams.Out,
		args: args, getenv: getenv, clock: clock.RealClock{},
	}
	root := newRoot(e)
	root.SetArgs(args)
	done := make(chan error, 1)
	go func() {
		err := root.ExecuteContext(ctx)
		if out.err != nil {
			err = fmt.Errorf("the output is incomplete: %w", out.err)
		}
		done <- err
	}()

	var err error
	select {
	case err = <-done:
	case <-ctx.Done():
		select {
		case err = <-done:
		case <-e.clock.After(interruptGrace):
			err = ctx.Err()
		}
	}
	switch {
	case err == nil:
		return 0
	case ctx.Err() != nil:
		fmt.Fprintln(streams.Err, "Interrupted.")
		return exitInterrupted
	case !errors.Is(err, errReported):
		fmt.Fprintln(streams.Err, "Error:", err)
	}
	return 1
}

// output keeps the first failed write, so that no command can lose its result and succeed.
// It writes nothing after an interrupt, which may also have cut the command's input short.
type output struct {
	ctx context.Context
	to  io.Writer
	err error
}

func (o *output) Write(p []byte) (n int, _ error) {
	if o.err == nil {
		o.err = o.ctx.Err()
	}
	if o.err == nil {
		n, o.err = o.to.Write(p)
	}
	return n, o.err
}
