// Package suggest finds what a misspelt word was meant to be.
package suggest

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

const (
	// Nothing this long is a misspelling, and distance costs the product of both lengths.
	longestWord = 256
	// A misspelling has one edit, and one more for every so many characters, up to mostEdits.
	charactersPerEdit, mostEdits = 5, 3
	// An abbreviation has at least this many characters.
	shortestPrefix = 3
)

// Nearest returns the candidate closest to word, ignoring case. The first wins a tie.
func Nearest(word string, candidates []string) string {
	word = strings.ToLower(word[:min(len(word), longestWord)])
	nearest, shortest := "", 0
	for _, candidate := range candidates {
		if distance := levenshtein.ComputeDistance(word, strings.ToLower(candidate)); nearest == "" || distance < shortest {
			nearest, shortest = candidate, distance
		}
	}
	return nearest
}

// Near returns the nearest candidate if word is plausibly a misspelling or an abbreviation of it, and otherwise "".
// A prefix that all candidates share, such as a parent key, should be left out, as it makes any two words look alike.
func Near(word string, candidates []string) string {
	word = strings.ToLower(word[:min(len(word), longestWord)])
	var plausible []string
	for _, candidate := range candidates {
		lower := strings.ToLower(candidate)
		allowed := min(max(len(word), len(lower))/charactersPerEdit+1, mostEdits, len(word)-1)
		abbreviated := len(word) >= shortestPrefix && strings.HasPrefix(lower, word)
		if abbreviated || swapped(word, lower) || levenshtein.ComputeDistance(word, lower) <= allowed {
			plausible = append(plausible, candidate)
		}
	}
	return Nearest(word, plausible)
}

// swapped reports words that differ only in the order of two neighbouring letters, which is one slip but two edits.
func swapped(a, b string) bool {
	for i := 0; len(a) == len(b) && i+1 < len(a); i++ {
		if a[i] != b[i] {
			return a[i] == b[i+1] && a[i+1] == b[i] && a[i+2:] == b[i+2:]
		}
	}
	return false
}

// Hint returns "; the nearest is X" to end a message with, or "" if no candidate is Near.
func Hint(word string, candidates []string) string {
	if near := Near(word, candidates); near != "" {
		return "; the nearest is " + near
	}
	return ""
}
