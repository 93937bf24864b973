package policy

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

func into[T any](field *T, parse func(string) (T, error)) func(string) error {
	return func(text string) error {
		value, err := parse(text)
		if err == nil {
			*field = value
		}
		return err
	}
}

func duration(shortest time.Duration) func(string) (time.Duration, error) {
	return func(text string) (time.Duration, error) {
		parsed, err := time.ParseDuration(text)
		if days, ok := strings.CutSuffix(text, "d"); ok {
			var number uint64
			number, err = strconv.ParseUint(days, 10, 16)
			parsed = time.Duration(number) * 24 * time.Hour
		}
		if err != nil || parsed < shortest || parsed > MaxDuration {
			return 0, fmt.Errorf("%q is not a duration from %s to 365d, such as 250ms or 10s", text, shortest)
		}
		return parsed, nil
	}
}

func count(least, most uint64) func(string) (uint32, error) {
	return func(text string) (uint32, error) {
		number, err := strconv.ParseUint(text, 10, 32)
		if err != nil || number < least || number > most {
			return 0, fmt.Errorf("%q is not a whole number from %d to %d", text, least, most)
		}
		return uint32(number), nil
	}
}

func ratio(most float64) func(string) (float64, error) {
	return func(text string) (float64, error) {
		number, err := strconv.ParseFloat(text, 64)
		if err != nil || math.IsNaN(number) || number < 0 || number > most {
			return 0, fmt.Errorf("%q is not a number from 0 to %v", text, most)
		}
		return number, nil
	}
}

// choice reads one of two words, and reports whether it is the second.
func choice(first, second string) func(string) (bool, error) {
	return func(text string) (bool, error) {
		if !strings.EqualFold(text, first) && !strings.EqualFold(text, second) {
			return false, fmt.Errorf("%q is neither %s nor %s", text, first, second)
		}
		return strings.EqualFold(text, second), nil
	}
}

func statusRanges(text string) (ranges []StatusRange, err error) {
	status := count(100, 599)
	for word := range strings.SplitSeq(strings.ToLower(text), ",") {
		word = strings.TrimSpace(word)
		next, named := map[string]StatusRange{"5xx": {500, 599}, "gateway-error": {502, 504}}[word]
		if !named {
			from, to, isRange := strings.Cut(word, "-")
			if !isRange {
				to = from
			}
			next.From, _ = status(from)
			next.To, _ = status(to)
		}
		if next.From == 0 || next.From > next.To {
			return nil, fmt.Errorf("%q is not 5xx, gateway-error, a status from 100 to 599, or a range such as 500-504", word)
		}
		ranges = append(ranges, next)
	}
	return ranges, nil
}

func grpcConditions(text string) (conditions []string, err error) {
	known := []string{"cancelled", "deadline-exceeded", "internal", "resource-exhausted", "unavailable"}
	for word := range strings.SplitSeq(strings.ToLower(text), ",") {
		if word = strings.TrimSpace(word); !slices.Contains(known, word) {
			return nil, fmt.Errorf("%q is not one of %s", word, strings.Join(known, ", "))
		}
		conditions = append(conditions, word)
	}
	return conditions, nil
}
