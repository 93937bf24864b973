package yamledit

import (
	"fmt"
	"strings"
)

// The limits, each far above what a manifest needs.
const (
	// maxDepth bounds the nesting of a document, with its aliases expanded.
	maxDepth = 200
	// maxExpansion bounds the bytes that the aliases of one text stand for.
	maxExpansion = 32 << 20
	// MaxMarks bounds the line ends and punctuation of one document. Each can start a value, which takes some 500 bytes to parse.
	MaxMarks = 1_000_000
	// MaxDocuments bounds the sections of one text.
	MaxDocuments = 100_000
)

// Marks counts the line ends and punctuation of text, which is far quicker than to parse it.
func Marks(text string) int {
	marks := -strings.Count(text, "\r\n")
	for _, mark := range []string{"\n", "\r", "\u0085", "\u2028", "\u2029", ",", ":", "- ", "-\t", "? ", "?\t", "[", "{"} {
		marks += strings.Count(text, mark)
	}
	return marks
}

// Check refuses a text that has more than maxMarks in all, or passes another limit. It guards parsers that have none.
func Check(text string, maxMarks int) error {
	if Marks(text) > maxMarks {
		return fmt.Errorf("more than the limit of %d line ends and punctuation marks; is this the right file?", maxMarks)
	}
	for _, section := range Split(text) {
		if _, err := section.Parse(); err != nil {
			return err
		}
	}
	return nil
}
