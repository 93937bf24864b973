package yamledit

import "strings"

func isSpace(c byte) bool { return c == ' ' || c == '\t' || c == '\n' || c == '\r' }

func skipSpace(text string, at int) int {
	for at < len(text) && isSpace(text[at]) {
		at++
	}
	return at
}

// skipComments returns the offset of the next thing that is neither space nor a comment.
func skipComments(text string, at int) int {
	for at = skipSpace(text, at); at < len(text) && text[at] == '#'; {
		at = skipSpace(text, nextLine(text, at))
	}
	return at
}

func lineStart(text string, at int) int { return strings.LastIndexByte(text[:at], '\n') + 1 }

// nextLine returns the start of the line after the one that holds at.
func nextLine(text string, at int) int {
	if i := strings.IndexByte(text[at:], '\n'); i >= 0 {
		return at + i + 1
	}
	return len(text)
}

func column(text string, at int) int { return at - lineStart(text, at) }

// indentBefore returns the space between the start of the line and at, and whether there is nothing else.
func indentBefore(text string, at int) (string, bool) {
	before := strings.TrimRight(text[:at], " \t")
	return text[len(before):at], before == "" || strings.HasSuffix(before, "\n")
}

// lineEnding returns how the last line before at ends, or else the first one after it.
func lineEnding(text string, at int) string {
	end := lineStart(text, at)
	if end == 0 {
		end = nextLine(text, at)
	}
	if strings.HasSuffix(text[:end], "\r\n") {
		return "\r\n"
	}
	return "\n"
}

// hasOrdinaryLines reports whether every line ends in LF or CRLF, and none may hold a tab, an explicit key or the bare tag.
func hasOrdinaryLines(text string) bool {
	for _, rare := range []string{"\u0085", "\u2028", "\u2029", byteOrderMark, "\t", "? ", "?\n", "?\r", "! ", "!\n", "!\r"} {
		if strings.Contains(text, rare) {
			return false
		}
	}
	return strings.Count(text, "\r") == strings.Count(text, "\r\n")
}

// quotedEnd returns the offset after the quoted scalar that starts at start.
func quotedEnd(text string, start int) int {
	for at := start + 1; at < len(text); at++ {
		switch quote := text[start]; {
		case quote == '"' && text[at] == '\\', quote == '\'' && strings.HasPrefix(text[at:], "''"):
			at++
		case text[at] == quote:
			return at + 1
		}
	}
	return len(text)
}
