package tap

import (
	"strings"
	"testing"

	"example.com/linkerd/internal/viz/tapapi"
)

func TestALongNoticeIsShownWhole(t *testing.T) {
	const words = 60
	screen := &Screen{top: &Top{}, fd: -1, notices: map[tapapi.NoticeKind]string{tapapi.NoticePods: strings.Repeat("word ", words)}}
	if frame := screen.frame(); strings.Count(frame, "word") != words || !strings.Contains(frame, "Ctrl-C") {
		t.Errorf("the screen is %q", frame)
	}
}
