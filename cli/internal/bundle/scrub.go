package bundle

import (
	"regexp"
	"slices"
	"strings"
)

// minSecret is the length below which a value is too common a word to be looked for in text.
const minSecret = 8

var (
	secretName = regexp.MustCompile(`(?i)(passw(or)?d|secret|token|credentials?|authorization|key)$`)
	// In each pattern the first group is context, which stays.
	secretPatterns = []*regexp.Regexp{
		// A key, also where a log's limits cut off its end or its start.
		regexp.MustCompile(`()-----BEGIN [A-Z ]*PRIVATE KEY-----(?:\\[nr]|[A-Za-z0-9+/=\s])*(?:-----END [A-Z ]*PRIVATE KEY-----)?`),
		regexp.MustCompile(`()(?:[A-Za-z0-9+/=]+\r?\n)+-----END [A-Z ]*PRIVATE KEY-----`),
		// "PRIVATE KEY" in base64, at each of its three alignments.
		regexp.MustCompile(`()[A-Za-z0-9+/]*(?:UFJJVkFURSBLRV|BSSVZBVEUgS0VZ|QUklWQVRFIEtFW)[A-Za-z0-9+/=]*`),
		// A JSON Web Token, such as a ServiceAccount's.
		regexp.MustCompile(`()eyJ[\w-]{8,}\.[\w-]*(?:\.[\w-]*)?`),
		regexp.MustCompile(`(://)[^/\s@"]+(?P<after>@)`),
		regexp.MustCompile(`(?i)([?&](?:key|code|auth|[\w-]*sig(?:nature)?)=)[^\s"\\&]+`),
		regexp.MustCompile(`(\b(?:[Bb]earer|Basic) )[\w.~+/=-]{8,}`),
		regexp.MustCompile(`(?i)((?:passw(?:or)?d|secret|token|api[_-]?key|cookie)(?:=(?:\\?")?|\\?": ?\\?"))[^\s"\\&]+`),
	}
)

// scrubber returns a function that removes from text the secrets that were seen in objects, and whatever looks like one.
func (r *redactor) scrubber() func(string) string {
	// The longest go first, as one may begin with another.
	slices.SortFunc(r.secrets, func(a, b string) int { return len(b) - len(a) })
	var pairs []string
	for _, secret := range r.secrets {
		if len(secret) >= minSecret {
			pairs = append(pairs, secret, withheld)
		}
	}
	known := strings.NewReplacer(pairs...)
	return func(text string) string { return scrubPatterns(known.Replace(text)) }
}

func scrubPatterns(text string) string {
	for _, pattern := range secretPatterns {
		text = pattern.ReplaceAllString(text, "${1}"+withheld+"${after}")
	}
	return text
}

// scrubStrings works on values, because printed YAML may fold one over several lines.
func scrubStrings(value any, scrub func(string) string) any {
	switch typed := value.(type) {
	case string:
		return scrub(typed)
	case []any:
		for i, item := range typed {
			typed[i] = scrubStrings(item, scrub)
		}
	case map[string]any:
		for key, field := range typed {
			typed[key] = scrubStrings(field, scrub)
		}
	}
	return value
}
