package tap

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"example.com/linkerd/internal/viz/tapapi"
)

const (
	redrawInterval = 500 * time.Millisecond
	// maxSkipped leaves room for the table when a long rollout brings notice after notice.
	maxSkipped = 5

	// The alternate screen leaves the terminal's history as it was.
	enterScreen, leaveScreen    = "\x1b[?1049h", "\x1b[?1049l"
	home, clearLine, clearBelow = "\x1b[H", "\x1b[K", "\x1b[J"
)

// A Screen keeps a Top on a terminal while events arrive.
type Screen struct {
	top *Top
	out io.Writer
	fd  int

	mu sync.Mutex
	// notices holds the latest of each kind, except the notices of what is skipped. Each of those has its own reason, so several are kept.
	notices map[tapapi.NoticeKind]string
	skipped []string
}

// NewScreen returns nil unless out is a terminal.
func NewScreen(top *Top, out io.Writer) *Screen {
	file, ok := out.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) {
		return nil
	}
	return &Screen{top: top, out: out, fd: int(file.Fd()), notices: map[tapapi.NoticeKind]string{}}
}

// Show draws the table for as long as stream runs, and returns stream's error and the notices that were on the screen last.
func (s *Screen) Show(ctx context.Context, stream func(handle func(tapapi.Message) error) error) ([]string, error) {
	ctx, stop := context.WithCancel(ctx)
	var drawing sync.WaitGroup
	drawing.Go(func() {
		fmt.Fprint(s.out, enterScreen)
		defer fmt.Fprint(s.out, leaveScreen)
		ticker := time.NewTicker(redrawInterval)
		defer ticker.Stop()
		for ctx.Err() == nil {
			fmt.Fprint(s.out, s.frame())
			select {
			case <-ctx.Done():
			case <-ticker.C:
			}
		}
	})
	err := stream(s.handle)
	stop()
	drawing.Wait()
	delete(s.notices, tapapi.NoticePods)
	return slices.Concat(s.skipped, slices.Sorted(maps.Values(s.notices))), err
}

func (s *Screen) handle(message tapapi.Message) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch notice := message.Notice; {
	case message.Event != nil:
		s.top.Add(message.Event)
	case notice == nil:
	case notice.Kind != tapapi.NoticeSkipped:
		s.notices[notice.Kind] = Sentence(notice)
	case !slices.Contains(s.skipped, Sentence(notice)):
		s.skipped = append(s.skipped, Sentence(notice))
		s.skipped = s.skipped[max(len(s.skipped)-maxSkipped, 0):]
	}
	return nil
}

func (s *Screen) frame() string {
	width, height, err := term.GetSize(s.fd)
	if err != nil || width == 0 || height == 0 {
		width, height = 120, 24
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	lines := fold(s.notices[tapapi.NoticePods]+" Press Ctrl-C to stop.", width)
	for _, kind := range slices.Sorted(maps.Keys(s.notices)) {
		if kind != tapapi.NoticePods {
			lines = append(lines, s.notices[kind])
		}
	}
	lines = slices.Concat(lines, s.skipped, []string{""}, s.top.Lines())
	lines = lines[:min(len(lines), height)]
	for i := range lines {
		lines[i] = clearLine + shorten(lines[i], width)
	}
	return home + strings.Join(lines, "\n") + clearBelow
}

// fold breaks text between words, into lines that fit the width.
func fold(text string, width int) (lines []string) {
	for word := range strings.FieldsSeq(text) {
		if last := len(lines) - 1; last >= 0 && len(lines[last])+1+len(word) <= width {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}

// Sentence returns a notice's text, safe for a terminal. It may quote a proxy's error.
func Sentence(notice *tapapi.Notice) string {
	return strings.Map(func(r rune) rune {
		if r < ' ' || r >= 0x7f && r < 0xa0 {
			return ' '
		}
		return r
	}, notice.Text)
}
