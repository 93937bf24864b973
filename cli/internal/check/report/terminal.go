package report

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"
	"k8s.io/utils/clock"
)

const (
	frameTime = 100 * time.Millisecond
	eraseLine = "\r\x1b[K"
)

// width returns the columns of a terminal, and zero for any other stream.
func width(stream io.Writer) int {
	file, ok := stream.(*os.File)
	if !ok {
		return 0
	}
	columns, _, err := term.GetSize(int(file.Fd()))
	if err != nil {
		return 0
	}
	return columns
}

// WantsColor reports whether stream is a terminal whose user has not turned colour off.
func WantsColor(stream io.Writer, getenv func(string) string) bool {
	return getenv("NO_COLOR") == "" && getenv("TERM") != "dumb" && width(stream) > 0
}

// Progress shows what a run is waiting for: behind a spinner on a terminal, and elsewhere once for each check.
type Progress struct {
	out   io.Writer
	clock clock.Clock

	mu       sync.Mutex
	line     string
	told     map[string]bool
	stop     chan struct{}
	spinning sync.WaitGroup
}

// NewProgress returns a Progress that prints nothing until it has something to wait for.
func NewProgress(out io.Writer, clock clock.Clock) *Progress {
	return &Progress{out: out, clock: clock, told: map[string]bool{}, stop: make(chan struct{})}
}

// Waiting shows a failure that is being retried.
func (p *Progress) Waiting(result Result) {
	p.mu.Lock()
	defer p.mu.Unlock()
	cause, _, _ := strings.Cut(result.Cause, "\n")
	first := p.line == ""
	p.line = printable("Waiting until " + result.Description + ": " + cause)
	switch {
	case width(p.out) == 0 && !p.told[result.ID]:
		p.told[result.ID] = true
		fmt.Fprintln(p.out, p.line)
	case width(p.out) > 0 && first:
		p.spinning.Go(p.spin)
	}
}

func (p *Progress) spin() {
	for frame := 0; ; frame++ {
		p.mu.Lock()
		line := []rune(string(`|/-\`[frame%4]) + " " + p.line)
		p.mu.Unlock()
		// A line that wraps could not be erased.
		fmt.Fprint(p.out, eraseLine+string(line[:min(len(line), max(width(p.out)-1, 1))]))
		select {
		case <-p.clock.After(frameTime):
		case <-p.stop:
			fmt.Fprint(p.out, eraseLine)
			return
		}
	}
}

// Stop erases the spinner.
func (p *Progress) Stop() {
	close(p.stop)
	p.spinning.Wait()
}
