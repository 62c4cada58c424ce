package conf

import (
	"iter"
	"strings"
)

// Closest returns the candidate that word is most likely a slip for, or "".
func Closest(word string, candidates iter.Seq[string]) string {
	word = strings.ToLower(word)
	best, fewest := "", len(word)/4+2
	for candidate := range candidates {
		if max(len(word)-len(candidate), len(candidate)-len(word)) > fewest {
			continue
		}
		if n := edits(word, candidate); n < fewest || n == fewest && best != "" && candidate < best {
			best = candidate
			fewest = n
		}
	}
	return best
}

// edits is the Levenshtein distance.
func edits(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			replace := diagonal
			if a[i] != b[j] {
				replace++
			}
			diagonal = row[j+1]
			row[j+1] = min(replace, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
