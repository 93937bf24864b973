package proxyregex

import (
	"regexp"
	"strings"
	"testing"
)

func TestPathRegexesAreThoseOfTheProxy(t *testing.T) {
	for _, pattern := range []string{
		`/books/[^/]*`, `^/a/\d{1,3}/\w+$`, `(?i)/a\.b`, `/\{id\}`, `/a}`, `/[]a-]`, `/[\w-]+`, `/[[:alpha:]_]`, `/(?P<id>\pL+)/(?<n>\x{1F600})`,
		`/\w{64}`, `/[0-9a-f]{1000}`, `/é`, `(?:/v1|)/a`, " ",
	} {
		if err := Check(pattern); err != nil {
			t.Errorf("%s: %v", pattern, err)
		}
	}
	// Go's regexp compiles all but the first three.
	for _, pattern := range []string{
		`(`, `/a(?!b)`, `*`, `/books/{id}`, `/a{,5}`, `/\Qa.b\E`, `/\012`, `/[[]`, `/[.-[:alpha:]`, `/[\w-.]`, `/[a&&b]`, `/[\<]`, `/\p{^Greek}`, `/\x{D800}`,
		`(?P<1>a)`, `(?P<a>a)(?P<a>b)`, `(?ii)a`, `a(?i)*`, `(?)`, `/\w{300}`, strings.Repeat("(", 260) + strings.Repeat(")", 260), strings.Repeat("a", 5000),
	} {
		if Check(pattern) == nil {
			t.Errorf("%.40s is accepted", pattern)
		}
	}
}

func FuzzPathRegex(f *testing.F) {
	f.Add(`(?i)/(?P<a>[^\w\]a-z[:digit:]-]{1,2})\x41\p{Greek}`)
	f.Fuzz(func(t *testing.T, pattern string) {
		if Check(pattern) != nil {
			return
		}
		if _, err := regexp.Compile(strings.TrimSpace(pattern)); err != nil {
			t.Errorf("%q is accepted: %v", pattern, err)
		}
	})
}
