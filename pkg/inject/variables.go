package inject

import (
	"math"
	"net/netip"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

const proxyPrefix = "LINKERD2_PROXY_"

// guards are the variables that annotations may not set, as path.Match patterns, with what each could do.
var guards = []struct {
	risk     string
	patterns []string
}{
	{"it sets the proxy's identity or whom it trusts", []string{proxyPrefix + "IDENTITY_*"}},
	{"it chooses the servers that the proxy obeys or reports to", []string{
		proxyPrefix + "DESTINATION_SVC_*", proxyPrefix + "POLICY_SVC_*", proxyPrefix + "TRACE_COLLECTOR_SVC_*"}},
	{"it says whose policy the proxy gets", []string{proxyPrefix + "POLICY_WORKLOAD", proxyPrefix + "DESTINATION_CONTEXT", "_pod_*"}},
	{"it can weaken authorization", []string{
		proxyPrefix + "INBOUND_DEFAULT_POLICY", proxyPrefix + "POLICY_CLUSTER_NETWORKS", proxyPrefix + "INBOUND_PORTS*"}},
	{"it can turn mutual TLS off", []string{proxyPrefix + "DESTINATION_PROFILE_NETWORKS", proxyPrefix + "DESTINATION_PROFILE_SUFFIXES"}},
	{"it can relay or reroute traffic", []string{
		proxyPrefix + "INBOUND_IPS", proxyPrefix + "INBOUND_GATEWAY_SUFFIXES", proxyPrefix + "INGRESS_MODE", proxyPrefix + "*_LISTEN_ADDR*"}},
	{"it can expose requests and their headers", []string{proxyPrefix + "TAP_SVC_NAME", proxyPrefix + "LOG"}},
	{"it can stop the proxy or leave its policy stale", []string{
		proxyPrefix + "SHUTDOWN_ENDPOINT_ENABLED", proxyPrefix + "CONTROL_STREAM_*", proxyPrefix + "*_EXP_BACKOFF_*"}},
}

var proxyDurationPattern = regexp.MustCompile(`^\s*(0+|[0-9]{1,9}(ms|s|m|h)|[0-9]{1,5}d)\s*$`)

// The proxy's own formats. A value that it cannot parse stops it at start.
var (
	strictDuration = matching("one whole number and a unit (ms, s, m, h or d), such as 10s", proxyDurationPattern.MatchString)
	strictBoolean  = oneOf("true", "false")
	anyText        = matching("any text", func(string) bool { return true })
	count          = integer(0, math.MaxInt32)
	capacity       = integer(1, math.MaxInt32)
	jitter         = matching("a number from 0 to 100", regexp.MustCompile(`^(100|[0-9]{1,2}(\.[0-9]+)?)$`).MatchString)
	dnsName        = matching("a DNS name", isDNSName)
	socket         = matching("IP:PORT", isSocket)
	sockets        = matching("one or two of IP:PORT", func(text string) bool { return strings.Count(text, ",") < 2 && every(text, isSocket) })
	address        = matching("HOST:PORT", func(text string) bool {
		host, port, _ := strings.Cut(text, ":")
		return isSocket(text) || isDNSName(host) && portNumber.check(port) == nil
	})
	addresses = matching("IP addresses separated by commas", func(text string) bool {
		return every(text, func(entry string) bool { _, err := netip.ParseAddr(entry); return err == nil })
	})
	suffixes = matching("DNS suffixes separated by commas", func(text string) bool {
		return every(text, func(entry string) bool { return entry == "" || entry == "." || isDNSName(strings.TrimSpace(entry)) })
	})
	authorityLabels = matching("unsafe, or nothing", func(text string) bool { return text == "" || strings.EqualFold(text, "unsafe") })
)

func matching(accepts string, ok func(string) bool) format[string] {
	return format[string]{accepts, func(text string) (string, error) { return text, validIf(ok(text)) }}
}

func every(list string, ok func(string) bool) bool {
	for entry := range strings.SplitSeq(list, ",") {
		if !ok(entry) {
			return false
		}
	}
	return true
}

func isSocket(text string) bool {
	_, err := netip.ParseAddrPort(text)
	return err == nil
}

func isDNSName(text string) bool {
	return len(validation.IsDNS1123Subdomain(strings.TrimSuffix(text, "."))) == 0
}

// variables holds the check for each name that the pinned proxy reads, without proxyPrefix.
// In this table a leading "*" stands for both INBOUND and OUTBOUND.
var variables = func() map[string]func(string) error {
	checks := map[string]func(string) error{}
	for _, group := range []struct {
		check func(string) error
		names string
	}{
		{strictDuration.check, `*_ACCEPT_KEEPALIVE *_ACCEPT_USER_TIMEOUT *_CONNECT_KEEPALIVE *_CONNECT_USER_TIMEOUT *_CONNECT_TIMEOUT
			*_CONNECT_EXP_BACKOFF_MIN *_CONNECT_EXP_BACKOFF_MAX *_DETECT_TIMEOUT *_DISCOVERY_IDLE_TIMEOUT *_HTTP_FAILFAST_TIMEOUT
			*_HTTP1_CONNECTION_POOL_IDLE_TIMEOUT *_SERVER_HTTP2_KEEP_ALIVE_INTERVAL *_SERVER_HTTP2_KEEP_ALIVE_TIMEOUT
			OUTBOUND_TCP_FAILFAST_TIMEOUT IDENTITY_MIN_REFRESH IDENTITY_MAX_REFRESH DNS_MIN_TTL DNS_MAX_TTL METRICS_RETAIN_IDLE
			DESTINATION_PROFILE_INITIAL_TIMEOUT SHUTDOWN_GRACE_PERIOD
			CONTROL_STREAM_INITIAL_TIMEOUT CONTROL_STREAM_IDLE_TIMEOUT CONTROL_STREAM_LIFETIME`},
		{strictBoolean.check, `*_SERVER_HTTP2_ADAPTIVE_FLOW_CONTROL OUTBOUND_DISABLE_INFORMATIONAL_HEADERS
			OUTBOUND_METRICS_HOSTNAME_LABELS INGRESS_MODE SHUTDOWN_ENDPOINT_ENABLED`},
		{capacity.check, `*_HTTP_QUEUE_CAPACITY *_MAX_IN_FLIGHT *_TCP_LISTEN_BACKLOG OUTBOUND_TCP_QUEUE_CAPACITY
			*_SERVER_HTTP2_INITIAL_STREAM_WINDOW_SIZE *_SERVER_HTTP2_INITIAL_CONNECTION_WINDOW_SIZE *_SERVER_HTTP2_MAX_CONCURRENT_STREAMS
			*_SERVER_HTTP2_MAX_HEADER_LIST_SIZE *_SERVER_HTTP2_MAX_SEND_BUF_SIZE
			HTTP2_INITIAL_STREAM_WINDOW_SIZE HTTP2_INITIAL_CONNECTION_WINDOW_SIZE CORES CORES_MIN CORES_MAX`},
		{count.check, `MAX_IDLE_CONNS_PER_ENDPOINT OUTBOUND_MAX_IDLE_CONNS_PER_ENDPOINT *_SERVER_HTTP2_MAX_PENDING_ACCEPT_RESET_STREAMS`},
		{integer(1<<14, 1<<24-1).check, `*_SERVER_HTTP2_MAX_FRAME_SIZE`},
		{jitter.check, `*_CONNECT_EXP_BACKOFF_JITTER`},
		{ratio.check, `CORES_MAX_RATIO`},
		{socket.check, `*_LISTEN_ADDR ADMIN_LISTEN_ADDR CONTROL_LISTEN_ADDR`},
		{sockets.check, `OUTBOUND_LISTEN_ADDRS`},
		{address.check, `IDENTITY_SVC_ADDR DESTINATION_SVC_ADDR POLICY_SVC_ADDR TRACE_COLLECTOR_SVC_ADDR`},
		{dnsName.check, `IDENTITY_SVC_NAME DESTINATION_SVC_NAME POLICY_SVC_NAME TRACE_COLLECTOR_SVC_NAME
			IDENTITY_LOCAL_NAME IDENTITY_SERVER_NAME TAP_SVC_NAME`},
		{addresses.check, `INBOUND_IPS`},
		{networks.check, `DESTINATION_PROFILE_NETWORKS POLICY_CLUSTER_NETWORKS`},
		{suffixes.check, `DESTINATION_PROFILE_SUFFIXES INBOUND_GATEWAY_SUFFIXES`},
		{watchedPorts.check, `INBOUND_PORTS`},
		{portList.check, `INBOUND_PORTS_DISABLE_PROTOCOL_DETECTION`},
		{inboundPolicy.check, `INBOUND_DEFAULT_POLICY`},
		{authorityLabels.check, `INBOUND_METRICS_AUTHORITY_LABELS`},
		{logFilter.check, `LOG`},
		{anyText.check, `LOG_FORMAT ACCESS_LOG POLICY_WORKLOAD DESTINATION_CONTEXT TRACE_ATTRIBUTES_PATH TRACE_EXTRA_ATTRIBUTES
			TRACE_SERVICE_NAME IDENTITY_DIR IDENTITY_TOKEN_FILE IDENTITY_TRUST_ANCHORS IDENTITY_SERVER_ID IDENTITY_DISABLED
			IDENTITY_SPIRE_SOCKET IDENTITY_SPIRE_WORKLOAD_API_ADDRESS`},
	} {
		for name := range strings.FieldsSeq(group.names) {
			checks[strings.Replace(name, "*", "INBOUND", 1)] = group.check
			checks[strings.Replace(name, "*", "OUTBOUND", 1)] = group.check
		}
	}
	return checks
}()
