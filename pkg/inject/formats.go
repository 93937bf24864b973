package inject

import (
	_ "crypto/sha256" // the reference package checks digests with the hashes that are linked in
	"errors"
	"fmt"
	"math"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/distribution/reference"
	"k8s.io/apimachinery/pkg/api/resource"
)

// A format reads one kind of value.
type format[T any] struct {
	// accepts completes the sentence "use ...".
	accepts string
	parse   func(string) (T, error)
}

// errFormat is for a value about which there is no more to say than what is accepted.
var errFormat = errors.New("not valid")

// read parses text, with an error that says what is accepted.
func (f format[T]) read(text string) (T, error) {
	value, err := f.parse(text)
	switch {
	case errors.Is(err, errFormat):
		err = fmt.Errorf("%s is not valid; use %s", quote(text), f.accepts)
	case err != nil:
		err = fmt.Errorf("%w; use %s", err, f.accepts)
	}
	return value, err
}

func (f format[T]) check(text string) error {
	_, err := f.read(text)
	return err
}

// quote shows a user's value in a message: on one line, and short.
func quote(text string) string {
	const longest = 48
	if len(text) > longest {
		return strconv.Quote(text[:longest]) + "..."
	}
	return strconv.Quote(text)
}

func validIf(ok bool) error {
	if ok {
		return nil
	}
	return errFormat
}

func oneOf(values ...string) format[string] {
	last := len(values) - 1
	return format[string]{strings.Join(values[:last], ", ") + " or " + values[last], func(text string) (string, error) {
		return text, validIf(slices.Contains(values, text))
	}}
}

func integer(least, most int64) format[int64] {
	return format[int64]{fmt.Sprintf("a whole number from %d to %d", least, most), func(text string) (int64, error) {
		return parseInteger(text, least, most)
	}}
}

func parseInteger(text string, least, most int64) (int64, error) {
	number, err := strconv.ParseInt(text, 10, 64)
	return number, validIf(err == nil && text[0] != '+' && text[0] != '-' && number >= least && number <= most)
}

var (
	boolean = format[bool]{"true or false", func(text string) (bool, error) {
		value, err := strconv.ParseBool(text)
		return value, validIf(err == nil)
	}}
	toggle = format[bool]{"enabled or disabled", func(text string) (bool, error) {
		return text == enabled, validIf(text == enabled || text == disabled)
	}}
	ratio = format[string]{"a number above 0 and at most 1", func(text string) (string, error) {
		value, err := strconv.ParseFloat(text, 64)
		return text, validIf(err == nil && value > 0 && value <= 1 && !strings.ContainsAny(text, "xX_"))
	}}
	duration = format[time.Duration]{"a duration such as 500ms, 10s or 1m30s", parseDuration}

	portNumber = integer(1, 65535)
	userID     = integer(1, math.MaxInt32)
	groupID    = integer(0, math.MaxInt32)
	seconds    = integer(0, 86400)
	portList   = format[PortSet]{"ports and ranges separated by commas, such as 25,8000-8100", ParsePorts}
	subnets    = format[string]{"IPv4 CIDRs separated by commas", func(text string) (string, error) { return parseNetworks(text, false) }}
	networks   = format[string]{"CIDRs separated by commas", func(text string) (string, error) { return parseNetworks(text, true) }}
	quantity   = format[*resource.Quantity]{"a quantity such as 100m or 64Mi", parseQuantity}
	// Container runtimes refuse less, and "100m" or "64" is a slip of the unit.
	memoryLimit = format[*resource.Quantity]{"a quantity of at least 6Mi, such as 250Mi", func(text string) (*resource.Quantity, error) {
		amount, err := parseQuantity(text)
		return amount, validIf(err == nil && (amount.IsZero() || amount.CmpInt64(6<<20) >= 0))
	}}
	repository = format[string]{"an image name without a tag", func(text string) (string, error) {
		parsed, err := reference.ParseNormalizedNamed(text)
		return text, validIf(err == nil && reference.IsNameOnly(parsed))
	}}
	tag = format[string]{"an image tag, with or without @sha256:DIGEST", func(text string) (string, error) {
		_, err := reference.Parse("image:" + text)
		return text, validIf(err == nil && !strings.Contains(text, "/"))
	}}
	logFilter = format[string]{"levels (off, error, warn, info, debug, trace) and TARGET=LEVEL pairs, such as warn,linkerd=debug", parseLogFilter}

	pullPolicy    = oneOf("Always", "IfNotPresent", "Never")
	logFormat     = oneOf("plain", "json")
	awaitMode     = oneOf(AwaitProbe, AwaitHook)
	inboundPolicy = oneOf("all-unauthenticated", "all-authenticated", "cluster-unauthenticated", "cluster-authenticated", "deny", "audit")
)

const longestDuration = 100 * 365 * 24 * time.Hour

// parseDuration reads Go's durations and the proxy's, which have days.
func parseDuration(text string) (time.Duration, error) {
	if count, ok := strings.CutSuffix(text, "d"); ok {
		days, err := parseInteger(count, 0, int64(longestDuration/(24*time.Hour)))
		return time.Duration(days) * 24 * time.Hour, err
	}
	value, err := time.ParseDuration(text)
	return value, validIf(err == nil && (value == 0 || value >= time.Millisecond) && value <= longestDuration)
}

// proxyDuration writes one number and one unit, which is all that the proxy reads.
func proxyDuration(d time.Duration) string {
	if d%time.Second == 0 {
		return strconv.FormatInt(int64(d/time.Second), 10) + "s"
	}
	return strconv.FormatInt(d.Milliseconds(), 10) + "ms"
}

// The digits are bounded because a long exponent makes arithmetic on a quantity take minutes.
var quantityPattern = regexp.MustCompile(`^\+?[0-9.]{1,20}([numkMGTP]|[KMGTP]i|[eE][-+]?[0-9])?$`)

func parseQuantity(text string) (*resource.Quantity, error) {
	if !quantityPattern.MatchString(text) || !strings.ContainsAny(text, "0123456789") {
		return nil, errFormat
	}
	amount, err := resource.ParseQuantity(text)
	return &amount, validIf(err == nil)
}

func splitList(text string) ([]string, error) {
	var entries []string
	for entry := range strings.SplitSeq(text, ",") {
		if entry = strings.TrimSpace(entry); entry == "" {
			continue
		}
		if entries = append(entries, entry); len(entries) > maxListEntries {
			return nil, fmt.Errorf("the list has more than %d entries", maxListEntries)
		}
	}
	return entries, nil
}

func parseNetworks(text string, ipv6 bool) (string, error) {
	entries, err := splitList(text)
	for _, entry := range entries {
		if prefix, err := netip.ParsePrefix(entry); err != nil || !ipv6 && !prefix.Addr().Is4() {
			return "", fmt.Errorf("%s is not valid", quote(entry))
		}
	}
	return strings.Join(entries, ","), err
}

// A directive is a level, or TARGET[SPAN{FIELD=VALUE}]=LEVEL. A bare word is a target to the proxy, which would
// turn a misspelt level into silence; so one is accepted only if it looks like a module of the proxy.
var logDirective = regexp.MustCompile(`^(?:(?:(?:[\w:-]+(?:\[[^\[\]]*\])?|\[[^\[\]]*\])=)?(?i:off|error|warn|info|debug|trace|[0-5])` +
	`|linkerd[\w:]*|\w+::[\w:]+|[\w:-]*\[[^\[\]]*\])$`)

func parseLogFilter(text string) (string, error) {
	directives, err := splitList(text)
	if err != nil {
		return "", err
	}
	for _, directive := range directives {
		if !logDirective.MatchString(directive) {
			return "", fmt.Errorf("%s is not a log directive", quote(directive))
		}
	}
	return strings.Join(directives, ","), validIf(len(directives) > 0 && len(text) <= maxEnvValue)
}
