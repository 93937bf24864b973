package policy

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"example.com/linkerd/internal/suggest"
)

// The annotations that are named elsewhere too.
const (
	AnnotationRetryHTTP = "retry.linkerd.io/http"
	AnnotationRetryGRPC = "retry.linkerd.io/grpc"
	annotationBreaker   = "balancer.linkerd.io/failure-accrual"
	annotationPenalize  = "balancer.alpha.linkerd.io/penalize-failures"
	consecutivePrefix   = annotationBreaker + "-consecutive-"
	successRatePrefix   = "balancer.alpha.linkerd.io/failure-accrual-success-rate-"
	loadBiaserPrefix    = "balancer.alpha.linkerd.io/load-biaser-"
)

// Beyond these limits, the proxy would refuse the whole policy or overflow a timer.
const (
	MaxDuration       = 365 * 24 * time.Hour
	MaxRetries        = math.MaxUint16
	maxJitter         = 100
	minWindow         = 10 * time.Millisecond
	maxMinRequests    = 1_000_000
	maxAnnotationText = 1024
)

// A Place is a set of the kinds of object that can carry an annotation.
type Place uint8

// The places. Elsewhere stands for any object on which no such annotation has an effect.
const (
	OnService Place = 1 << iota
	OnEgressNetwork
	OnHTTPRoute
	OnGRPCRoute
	Elsewhere
)

// Traffic is what an object's annotations say about the requests to it. A group that no annotation mentions is nil.
type Traffic struct {
	Timeouts *Timeouts
	Retry    *Retry
	Breaker  *Breaker
	Penalty  *Penalty
}

// Timeouts are zero for none.
type Timeouts struct{ Request, Response, Idle time.Duration }

// A Retry with a Limit of zero turns retries off.
type Retry struct {
	HTTP    []StatusRange
	GRPC    []string
	Limit   uint32
	Timeout time.Duration
	// Backoff is the shortest pause before a retry, or zero for the default.
	Backoff time.Duration
}

// A StatusRange includes both ends.
type StatusRange struct{ From, To uint32 }

// A Breaker takes a failing endpoint out of the balancer. A Unified one also watches its success rate.
type Breaker struct {
	Unified                        bool
	MaxFailures, MinRequests       uint32
	MinPenalty, MaxPenalty, Window time.Duration
	Jitter, Threshold              float64
}

// A Penalty makes the balancer treat a failed request as a slow one.
type Penalty struct{ Penalty, MaxRetryAfter time.Duration }

// A reading holds every group with its defaults, whether or not an annotation turns it on.
type reading struct {
	timeouts Timeouts
	retry    Retry
	breaker  Breaker
	penalty  Penalty
	penalize bool
}

// A setting is one annotation. Its read function changes nothing if it fails.
type setting struct {
	places Place
	read   func(text string) error
}

func (r *reading) settings() map[string]setting {
	const parents, anywhere = OnService | OnEgressNetwork, OnService | OnEgressNetwork | OnHTTPRoute | OnGRPCRoute
	return map[string]setting{
		"timeout.linkerd.io/request":  {anywhere, into(&r.timeouts.Request, duration(0))},
		"timeout.linkerd.io/response": {anywhere, into(&r.timeouts.Response, duration(0))},
		"timeout.linkerd.io/idle":     {anywhere, into(&r.timeouts.Idle, duration(0))},

		AnnotationRetryHTTP:        {parents | OnHTTPRoute, into(&r.retry.HTTP, statusRanges)},
		AnnotationRetryGRPC:        {parents | OnGRPCRoute, into(&r.retry.GRPC, grpcConditions)},
		"retry.linkerd.io/limit":   {anywhere, into(&r.retry.Limit, count(0, MaxRetries))},
		"retry.linkerd.io/timeout": {anywhere, into(&r.retry.Timeout, duration(0))},

		annotationBreaker:                  {parents, into(&r.breaker.Unified, choice("consecutive", "unified"))},
		consecutivePrefix + "max-failures": {parents, into(&r.breaker.MaxFailures, count(0, math.MaxUint32))},
		consecutivePrefix + "min-penalty":  {parents, into(&r.breaker.MinPenalty, duration(time.Millisecond))},
		consecutivePrefix + "max-penalty":  {parents, into(&r.breaker.MaxPenalty, duration(time.Millisecond))},
		consecutivePrefix + "jitter-ratio": {parents, into(&r.breaker.Jitter, ratio(maxJitter))},
		successRatePrefix + "threshold":    {parents, into(&r.breaker.Threshold, ratio(1))},
		successRatePrefix + "window":       {parents, into(&r.breaker.Window, duration(minWindow))},
		successRatePrefix + "min-requests": {parents, into(&r.breaker.MinRequests, count(0, maxMinRequests))},

		annotationPenalize:                   {OnService, into(&r.penalize, choice("false", "true"))},
		loadBiaserPrefix + "penalty":         {OnService, into(&r.penalty.Penalty, duration(0))},
		loadBiaserPrefix + "max-retry-after": {OnService, into(&r.penalty.MaxRetryAfter, duration(0))},

		"balancer.alpha.linkerd.io/failure-accrual-honor-retry-after": {parents, func(string) error {
			return errors.New("the proxy does not act on it; " + annotationPenalize + " makes the balancer heed Retry-After")
		}},
	}
}

// TrafficAnnotations returns the annotations that are, or were probably meant as, settings for retries, timeouts or balancing.
func TrafficAnnotations(all map[string]string) (kept map[string]string) {
	for key, value := range all {
		if strings.Contains(key, "link") && isTrafficKey(key) {
			if kept == nil {
				kept = map[string]string{}
			}
			kept[key] = value
		}
	}
	return kept
}

func isTrafficKey(key string) bool {
	domain, name, _ := strings.Cut(key, "/")
	if domain == "linkerd.io" {
		return strings.HasPrefix(name, "retr") || strings.HasPrefix(name, "timeout")
	}
	first, _, _ := strings.Cut(domain, ".")
	return slices.Contains([]string{"retry", "timeout", "balancer"}, first) && strings.Contains(domain, "linkerd") ||
		suggest.Near(domain, []string{"retry.linkerd.io", "timeout.linkerd.io", "balancer.linkerd.io", "balancer.alpha.linkerd.io"}) != ""
}

// ReadTraffic returns the settings in an object's annotations, and a warning for each annotation that has no effect.
func ReadTraffic(annotations map[string]string, place Place) (traffic Traffic, warnings []string) {
	annotations = TrafficAnnotations(annotations)
	if len(annotations) == 0 {
		return traffic, nil
	}
	r := &reading{
		retry: Retry{Limit: 1}, penalty: Penalty{Penalty: 5 * time.Second, MaxRetryAfter: 5 * time.Minute},
		breaker: Breaker{
			MaxFailures: 7, MinPenalty: time.Second, MaxPenalty: time.Minute, Jitter: 0.5,
			Threshold: 0.8, Window: 10 * time.Second, MinRequests: 5,
		},
	}
	warn := func(key string, why any) {
		warnings = append(warnings, fmt.Sprintf("the annotation %s has no effect: %v", key, why))
	}
	settings, taken := r.settings(), []string{}
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		if err := readSetting(settings, key, annotations[key], place); err != nil {
			warn(key, err)
		} else {
			taken = append(taken, key)
		}
	}
	return r.traffic(taken, warn), warnings
}

func readSetting(settings map[string]setting, key, value string, place Place) error {
	setting, known := settings[key]
	switch {
	case !known:
		return fmt.Errorf("there is no such annotation; the nearest is %s", suggest.Nearest(key, slices.Sorted(maps.Keys(settings))))
	case setting.places&place == 0:
		return fmt.Errorf("it belongs on %s", setting.places)
	case len(value) > maxAnnotationText:
		return fmt.Errorf("its value is longer than %d bytes", maxAnnotationText)
	}
	return setting.read(strings.TrimSpace(value))
}

// traffic turns on the groups that the annotations ask for, and warns of those that depend on another annotation.
func (r *reading) traffic(taken []string, warn func(key string, why any)) (traffic Traffic) {
	breaks := slices.Contains(taken, annotationBreaker)
	for _, key := range taken {
		switch {
		case strings.HasPrefix(key, "timeout."):
			traffic.Timeouts = &r.timeouts
		case strings.HasPrefix(key, "retry."):
			traffic.Retry = &r.retry
		case strings.HasPrefix(key, consecutivePrefix) && !breaks:
			warn(key, "it needs "+annotationBreaker+": consecutive")
		case strings.HasPrefix(key, successRatePrefix) && !r.breaker.Unified:
			warn(key, "it needs "+annotationBreaker+": unified")
		case strings.HasPrefix(key, loadBiaserPrefix) && !r.penalize:
			warn(key, "it needs "+annotationPenalize+`: "true"`)
		}
	}
	if r.breaker.MinPenalty > r.breaker.MaxPenalty && breaks {
		warn(consecutivePrefix+"min-penalty", fmt.Sprintf("%s is longer than max-penalty, %s, which is used in its place",
			r.breaker.MinPenalty, r.breaker.MaxPenalty))
		r.breaker.MinPenalty = r.breaker.MaxPenalty
	}
	if retry := r.retry; traffic.Retry != nil && retry.Limit > 0 && retry.Timeout == 0 && len(retry.HTTP)+len(retry.GRPC) == 0 {
		warn("retry.linkerd.io/limit", "nothing says what to retry; add "+AnnotationRetryHTTP+" or "+AnnotationRetryGRPC)
	}
	switch {
	case breaks && r.breaker.MaxFailures == 0 && (!r.breaker.Unified || r.breaker.Threshold == 0):
		warn(annotationBreaker, "with a max-failures of 0 and no success rate to watch, no endpoint is ever taken out")
	case breaks:
		traffic.Breaker = &r.breaker
	}
	if r.penalize {
		traffic.Penalty = &r.penalty
	}
	return traffic
}

func (p Place) String() string {
	switch p {
	case OnService:
		return "a Service"
	case OnService | OnEgressNetwork:
		return "a Service or an EgressNetwork"
	}
	route := map[Place]string{OnHTTPRoute: "an HTTPRoute", OnGRPCRoute: "a GRPCRoute", OnHTTPRoute | OnGRPCRoute: "an HTTPRoute or a GRPCRoute"}
	return "a Service or an EgressNetwork, or on " + route[p&(OnHTTPRoute|OnGRPCRoute)] + " that has one of those as its parent"
}
