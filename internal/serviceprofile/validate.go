package serviceprofile

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"example.com/linkerd/internal/proxyregex"
)

const (
	// The proxy drops a retry budget outside these bounds, and with it every retry.
	minTTL        = time.Second
	maxTTL        = time.Minute
	maxRetryRatio = 1000

	minStatus = 100
	maxStatus = 599

	// A level of conditions is up to four levels of protobuf, of which the proxy decodes a hundred.
	maxConditionDepth = 20
)

// Validate returns everything in the profile that a proxy would drop or misread, each with its field's path.
func (p *ServiceProfile) Validate() field.ErrorList {
	spec := field.NewPath("spec")
	var errs field.ErrorList
	for i, route := range p.Spec.Routes {
		errs = append(errs, route.validate(spec.Child("routes").Index(i))...)
	}
	if p.Spec.RetryBudget != nil {
		errs = append(errs, p.Spec.RetryBudget.validate(spec.Child("retryBudget"))...)
	}
	errs = append(errs, validateOverrides(p.Spec.DstOverrides, spec.Child("dstOverrides"))...)
	for _, port := range slices.Sorted(maps.Keys(p.Spec.OpaquePorts)) {
		if port < 1 || port > math.MaxUint16 {
			errs = append(errs, field.Invalid(spec.Child("opaquePorts").Key(fmt.Sprint(port)), int64(port), "must be a port from 1 to 65535"))
		}
	}
	return errs
}

// Warnings returns what is allowed in a profile and has no effect.
func (p *ServiceProfile) Warnings(namespace string) []string {
	if p.Name == "" || strings.Contains(p.Name, ".") {
		return nil
	}
	return []string{fmt.Sprintf("metadata.name: a ServiceProfile applies only under a full DNS name, such as %s.%s.svc.cluster.local",
		p.Name, namespace)}
}

func (r Route) validate(path *field.Path) field.ErrorList {
	var errs field.ErrorList
	if r.Name == "" {
		errs = append(errs, field.Required(path.Child("name"), "it labels the route's metrics"))
	}
	errs = append(errs, r.Condition.validate(path.Child("condition"), 1)...)
	for i, class := range r.ResponseClasses {
		errs = append(errs, class.Condition.validate(path.Child("responseClasses").Index(i).Child("condition"), 1)...)
	}
	if timeout, err := time.ParseDuration(r.Timeout); r.Timeout != "" && (err != nil || timeout < 0) {
		errs = append(errs, field.Invalid(path.Child("timeout"), r.Timeout, "must be a duration that is not negative, such as 250ms or 1m30s"))
	}
	return errs
}

func (m *RequestMatch) validate(path *field.Path, depth int) field.ErrorList {
	if m == nil || len(m.All)+len(m.Any) == 0 && m.Not == nil && m.PathRegex == "" && m.Method == "" {
		return field.ErrorList{field.Required(path, "set at least one of pathRegex, method, all, any and not")}
	}
	errs := validateOperands(m.All, m.Any, m.Not, (*RequestMatch).validate, path, depth)
	if m.Method != "" && !httpguts.ValidHeaderFieldName(m.Method) {
		errs = append(errs, field.Invalid(path.Child("method"), m.Method, "must be one HTTP method, such as GET; use any for several"))
	}
	if m.PathRegex != "" {
		// The proxy trims it too.
		if err := proxyregex.Check(strings.TrimSpace(m.PathRegex)); err != nil {
			errs = append(errs, field.Invalid(path.Child("pathRegex"), m.PathRegex, err.Error()))
		}
	}
	return errs
}

func (m *ResponseMatch) validate(path *field.Path, depth int) field.ErrorList {
	if m == nil || len(m.All)+len(m.Any) == 0 && m.Not == nil && m.Status == nil {
		return field.ErrorList{field.Required(path, "set at least one of status, all, any and not")}
	}
	errs := validateOperands(m.All, m.Any, m.Not, (*ResponseMatch).validate, path, depth)
	if m.Status != nil {
		errs = append(errs, m.Status.validate(path.Child("status"))...)
	}
	return errs
}

// validateOperands checks the conditions inside a condition.
func validateOperands[M any](all, anyOf []M, not *M, validate func(*M, *field.Path, int) field.ErrorList, path *field.Path, depth int) field.ErrorList {
	if depth > maxConditionDepth {
		return field.ErrorList{field.Forbidden(path, fmt.Sprintf("conditions may be nested at most %d deep", maxConditionDepth))}
	}
	var errs field.ErrorList
	check := func(name string, operands []M) {
		if operands != nil && len(operands) == 0 {
			errs = append(errs, field.Required(path.Child(name), "list at least one condition, or remove the field"))
		}
		for i := range operands {
			errs = append(errs, validate(&operands[i], path.Child(name).Index(i), depth+1)...)
		}
	}
	check("all", all)
	check("any", anyOf)
	if not != nil {
		errs = append(errs, validate(not, path.Child("not"), depth+1)...)
	}
	return errs
}

func (r Range) validate(path *field.Path) field.ErrorList {
	if r == (Range{}) {
		return field.ErrorList{field.Required(path, "set min, max or both")}
	}
	var errs field.ErrorList
	check := func(name string, status uint32) {
		if status != 0 && (status < minStatus || status > maxStatus) {
			errs = append(errs, field.Invalid(path.Child(name), int64(status), fmt.Sprintf("must be a status from %d to %d", minStatus, maxStatus)))
		}
	}
	check("min", r.Min)
	check("max", r.Max)
	if lowest, highest := r.Bounds(); len(errs) == 0 && lowest > highest {
		errs = append(errs, field.Invalid(path.Child("max"), int64(highest), fmt.Sprintf("must not be less than min, which is %d", lowest)))
	}
	return errs
}

func (b *RetryBudget) validate(path *field.Path) field.ErrorList {
	var errs field.ErrorList
	if b.RetryRatio < 0 || b.RetryRatio > maxRetryRatio {
		errs = append(errs, field.Invalid(path.Child("retryRatio"), b.RetryRatio, fmt.Sprintf("must be from 0 to %d", maxRetryRatio)))
	}
	if b.MinRetriesPerSecond >= math.MaxInt32 {
		errs = append(errs, field.Invalid(path.Child("minRetriesPerSecond"), int64(b.MinRetriesPerSecond), fmt.Sprintf("must be less than %d", math.MaxInt32)))
	}
	if ttl, err := time.ParseDuration(b.TTL); err != nil || ttl < minTTL || ttl > maxTTL {
		errs = append(errs, field.Invalid(path.Child("ttl"), b.TTL, "must be a duration from 1s to 60s"))
	}
	return errs
}

func validateOverrides(overrides []WeightedDst, path *field.Path) field.ErrorList {
	var errs field.ErrorList
	weighted := false
	for i, override := range overrides {
		if !isAuthority(override.Authority) {
			errs = append(errs, field.Invalid(path.Index(i).Child("authority"), override.Authority,
				"must be a DNS name with an optional port, such as web.shop.svc.cluster.local:8080"))
		} else if !override.Weight.IsZero() && !mayNameService(override.Authority) {
			errs = append(errs, field.Invalid(path.Index(i).Child("authority"), override.Authority,
				"must name a Service; for a host outside the cluster, create an ExternalName Service and name that"))
		}
		// Proxies get the weight in thousandths, as 32 bits.
		if override.Weight.Sign() < 0 || override.Weight.AsApproximateFloat64() > math.MaxUint32/1000 {
			errs = append(errs, field.Invalid(path.Index(i).Child("weight"), override.Weight.String(), fmt.Sprintf("must be from 0 to %d", math.MaxUint32/1000)))
		}
		weighted = weighted || !override.Weight.IsZero()
	}
	if len(overrides) > 0 && !weighted {
		errs = append(errs, field.Required(path, "give at least one destination a weight above 0"))
	}
	return errs
}
