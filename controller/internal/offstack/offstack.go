// Package offstack keeps the stack of a long-lived goroutine small, by running its occasional work on another.
//
// Go doubles a stack that runs out of room, and halves it again only if less than a quarter is in use. So the handler of a gRPC
// stream that has once decoded a request or computed an answer would keep 8 KiB for as long as it waits, where it needs 4.
package offstack

import (
	"fmt"
	"runtime/debug"
	"sync"
)

// Run calls work on a goroutine of its own, and waits for it. A panic there becomes the caller's, so that the caller can recover.
func Run(work func()) {
	var call struct {
		done  sync.WaitGroup
		fault *PanicError
	}
	call.done.Go(func() { call.fault = Catch(work) })
	if call.done.Wait(); call.fault != nil {
		panic(call.fault)
	}
}

// A PanicError is a panic that was caught, to be raised again on the goroutine that the work was for.
type PanicError struct {
	value any
	stack []byte
}

func (p *PanicError) Error() string { return fmt.Sprintf("%v\n%s", p.value, p.stack) }

// Catch calls work, and returns nil unless that panics.
func Catch(work func()) (fault *PanicError) {
	defer func() {
		if value := recover(); value != nil {
			fault = &PanicError{value, debug.Stack()}
		}
	}()
	work()
	return nil
}
