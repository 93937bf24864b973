package console

import "testing"

func TestShownOutputIsCompared(t *testing.T) {
	const shown = "...\nweb-...   2/2\n"
	for output, want := range map[string]bool{
		"web-x 2/2\n": true, "NAME\nweb-abc     2/2\n": true, "web-x 1/2\n": false, "web-x 2/2\nmore\n": false, "": false,
	} {
		if Shows(shown, output) != want {
			t.Errorf("Shows(%q, %q) is %t", shown, output, !want)
		}
	}
}
