package suggest

import "testing"

func TestHintIsGivenOnlyForWhatIsNear(t *testing.T) {
	candidates := []string{"key", "logLevel", "createRBAC", "deployment", "uid"}
	for word, want := range map[string]string{
		"kye": "key", "loglevl": "logLevel", "deploy": "deployment", "uids": "uid",
		"": "", "x": "", "foo": "", "disableHeartBeat": "", "createUser": "",
	} {
		if want != "" {
			want = "; the nearest is " + want
		}
		if got := Hint(word, candidates); got != want {
			t.Errorf("%q: got %q, want %q", word, got, want)
		}
	}
}
