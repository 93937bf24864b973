// Package suggest finds what a misspelt word was meant to be.
package suggest

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nothing this long is a misspelling, and distance costs the product of both lengths.
const longestWord = 256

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
