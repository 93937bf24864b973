// Package suggest finds what a misspelt word was meant to be.
package suggest

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

const (
	// Nothing this long is a misspelling, and distance costs the product of both lengths.
	longestWord = 256
	// A misspelling has one edit, and one more for every so many characters, up to mostEdits. Two swapped letters are two edits.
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
		if levenshtein.ComputeDistance(word, lower) <= allowed || len(word) >= shortestPrefix && strings.HasPrefix(lower, word) {
			plausible = append(plausible, candidate)
		}
	}
	return Nearest(word, plausible)
}

// Hint returns "; the nearest is X" to end a message with, or "" if no candidate is Near.
func Hint(word string, candidates []string) string {
	if near := Near(word, candidates); near != "" {
		return "; the nearest is " + near
	}
	return ""
}
