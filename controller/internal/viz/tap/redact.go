package tap

import (
	"regexp"
	"slices"
	"strings"
)

const redacted = "[redacted]"

var (
	// A header is taken for a credential by its name. Hiding a harmless one, such as idempotency-key, costs less than showing a secret.
	secretName = regexp.MustCompile(`auth|cookie|token|secret|passw|passphrase|credential|session|signature|hmac|jwt|assertion|[cx]srf|key|oidc` +
		`|(^|[-_])(otp|totp|pin|pwd|sig|sid)($|[-_])|^sec-websocket-protocol$|^dpop$`)
	// Under any name, a value is taken for one if it has an HTTP authentication scheme, a JSON Web Token or a private key.
	secretValue = regexp.MustCompile(`(?i:(^|[ ,=])(bearer|basic|digest|negotiate) +\S)|eyJ[\w-]{8,}\.[\w-]*\.|PRIVATE(%20| )KEY`)
	// A URL or a path may carry one in its query, its fragment or before its host. A relative URL may have no slash, and is known by its parameter.
	urlSecrets  = regexp.MustCompile(`(/[^\s?#]*[?#])[^\s>]+|([?#])[\w.%&-]+=[^\s>]*`)
	urlUserinfo = regexp.MustCompile(`//[^/\s]*@`)
)

// redact returns a header's value without the credentials that it seems to hold. also names more headers, in any case.
func redact(name, value string, also []string) string {
	name = strings.ToLower(name)
	switch {
	case slices.ContainsFunc(also, func(other string) bool { return strings.EqualFold(other, name) }):
		return redacted
	case name == ":authority" || name == "host":
		return withoutUserinfo(value)
	case secretName.MatchString(name):
		return redacted
	}
	value = urlSecrets.ReplaceAllString(urlUserinfo.ReplaceAllString(value, "//"+redacted+"@"), "${1}${2}"+redacted)
	if secretValue.MatchString(value) {
		return redacted
	}
	return value
}

func withoutUserinfo(authority string) string {
	if at := strings.LastIndexByte(authority, '@'); at >= 0 {
		return redacted + authority[at:]
	}
	return authority
}
