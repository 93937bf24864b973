// Package proxyregex tells whether the proxy can compile a regular expression.
package proxyregex

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"
)

const (
	maxRegexLength = 4096
	// Rust's regex crate nests 250 deep and compiles to at most 10 MiB. These stay safely below both.
	maxRegexGroupDepth = 50
	maxRegexSize       = 8 << 20
	// What the crate spends on a character, on a class such as [^/], and on one that spans Unicode, such as \w.
	literalSize      = 80
	classSize        = 1200
	classRangeSize   = 80
	unicodeClassName = `\pL`
)

var (
	repetition = regexp.MustCompile(`^\{(0|[1-9]\d*)(,(0|[1-9]\d*)?)?\}`)
	groupStart = regexp.MustCompile(`^\(\?(?:P?<(\w+)>|([a-zA-Z-]*)([:)]))`)
	posixClass = regexp.MustCompile(`^\[:\^?[a-z]+:\]`)
	escape     = regexp.MustCompile(`(?s)^\\(?:[pPx]\{[^}]*\}|[pP].|x..|.)`)
)

// Check accepts the syntax that Go's regexp and the proxy's Rust engine share.
// A proxy silently drops a condition whose expression it cannot compile.
func Check(pattern string) error {
	if len(pattern) > maxRegexLength {
		return fmt.Errorf("must be at most %d bytes", maxRegexLength)
	}
	if _, err := syntax.Parse(pattern, syntax.Perl); err != nil {
		return errors.New(strings.Replace(err.Error(), "error parsing regexp", "must be a regular expression", 1))
	}
	scanner := dialectScanner{rest: pattern}
	for scanner.rest != "" {
		if err := scanner.next(); err != nil {
			return err
		}
	}
	if parsed, err := syntax.Parse(scanner.widened.String(), syntax.Perl); err != nil || compiledSize(parsed) > maxRegexSize {
		return errors.New(`compiles to more than the proxy allows; repeat less, or write [0-9A-Za-z_] for \w, which covers all of Unicode`)
	}
	return nil
}

// A dialectScanner walks an expression that Go accepts, looking for what Rust does not.
type dialectScanner struct {
	rest   string
	depth  int
	groups []string
	// widened is the text so far, with the classes that are ASCII in Go and Unicode in Rust replaced by one as large.
	widened strings.Builder
}

func (s *dialectScanner) take(length int) {
	s.widened.WriteString(s.rest[:length])
	s.rest = s.rest[length:]
}

func (s *dialectScanner) next() error {
	switch s.rest[0] {
	case '\\':
		_, err := s.escape()
		return err
	case '[':
		return s.class()
	case '(':
		return s.group()
	case ')':
		s.depth--
	case '{':
		if !repetition.MatchString(s.rest) {
			return errors.New(`the proxy reads { as the start of a count such as {2,5}; write \{ for the character, or [^/]+ for a path parameter`)
		}
	}
	s.take(1)
	return nil
}

// escape takes a backslash and what it applies to, and reports whether that is a set of characters.
func (s *dialectScanner) escape() (isSet bool, err error) {
	text := escape.FindString(s.rest)
	switch letter := text[1]; {
	case letter == 'Q' || letter >= '0' && letter <= '9' || strings.HasPrefix(text[2:], "{^") || isSurrogate(text):
		return false, fmt.Errorf("the proxy does not know %s; write the characters out, with a backslash before each special one", text)
	case letter == '<' || letter == '>':
		return false, fmt.Errorf("the proxy does not read %s as a character; remove the backslash", text)
	case letter == 'w' || letter == 'W':
		s.widened.WriteString(unicodeClassName)
		s.rest = s.rest[len(text):]
		return true, nil
	case letter == 'd' || letter == 'D':
		s.widened.WriteString(`\p{Nd}`)
		s.rest = s.rest[len(text):]
		return true, nil
	default:
		s.take(len(text))
		return strings.IndexByte("sSpP", letter) >= 0, nil
	}
}

func isSurrogate(escaped string) bool {
	var code rune
	_, err := fmt.Sscanf(escaped, `\x{%x}`, &code)
	return err == nil && utf16.IsSurrogate(code) || strings.EqualFold(escaped[2:], "{Cs}") || strings.EqualFold(escaped[2:], "{Surrogate}")
}

func (s *dialectScanner) class() error {
	s.take(1)
	if s.rest[0] == '^' {
		s.take(1)
	}
	for first := true; first || s.rest[0] != ']'; first = false {
		isSet := false
		switch named := posixClass.FindString(s.rest); {
		// After a hyphen, the bracket may be the end of a range.
		case named != "" && !strings.HasSuffix(s.widened.String(), "-"):
			s.take(len(named))
		case s.rest[0] == '[':
			return errors.New(`the proxy reads [ inside a class as another class; write \[`)
		case slices.Contains([]string{"&&", "--", "~~"}, s.rest[:2]):
			return fmt.Errorf("the proxy reads %s inside a class as a set operation; put a backslash before each character", s.rest[:2])
		case s.rest[0] == '\\':
			var err error
			if isSet, err = s.escape(); err != nil {
				return err
			}
		default:
			s.take(1)
		}
		if isSet && s.rest[0] == '-' && s.rest[1] != ']' {
			return errors.New(`the proxy does not allow a range to start with a class such as \w; write \- for a hyphen`)
		}
	}
	s.take(1)
	return nil
}

func (s *dialectScanner) group() error {
	if s.depth++; s.depth > maxRegexGroupDepth {
		return fmt.Errorf("groups may be nested at most %d deep", maxRegexGroupDepth)
	}
	match := groupStart.FindStringSubmatch(s.rest)
	if match == nil {
		s.take(1)
		return nil
	}
	s.take(len(match[0]))
	name, flags, flagsOnly := match[1], match[2], match[3] == ")"
	if name != "" && (unicode.IsDigit(rune(name[0])) || slices.Contains(s.groups, name)) {
		return fmt.Errorf("the group name %q must be unique and start with a letter", name)
	}
	s.groups = append(s.groups, name)
	if len(slices.Compact(slices.Sorted(slices.Values([]byte(flags))))) < len(flags) {
		return fmt.Errorf("%s repeats a flag", match[0])
	}
	if flagsOnly {
		s.depth--
		if flags == "" || s.rest != "" && strings.IndexByte("*+?{", s.rest[0]) >= 0 {
			return fmt.Errorf("%s must set a flag, and cannot be repeated", match[0])
		}
	}
	return nil
}

// compiledSize estimates from above the bytes of the automaton that Rust builds.
func compiledSize(expression *syntax.Regexp) int {
	size := literalSize
	switch expression.Op {
	case syntax.OpLiteral:
		size = literalSize * 2 * len(string(expression.Rune))
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		size = classSize
	case syntax.OpCharClass:
		size = classRangeSize * len(expression.Rune) / 2
		if size == 0 || slices.Max(expression.Rune) > unicode.MaxASCII {
			size += classSize
		}
	}
	for _, sub := range expression.Sub {
		size += compiledSize(sub)
	}
	if expression.Op == syntax.OpRepeat {
		size *= max(expression.Min+1, expression.Max)
	}
	return size
}
