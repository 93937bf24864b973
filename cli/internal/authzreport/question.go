package authzreport

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
	"k8s.io/apimachinery/pkg/util/validation"

	"example.com/linkerd/cli/internal/inspect"
	"example.com/linkerd/internal/authz"
)

// The protocols in which a call can be made.
const (
	protocolHTTP1 = "http"
	protocolHTTP2 = "http2"
	protocolGRPC  = "grpc"
	protocolTCP   = "tcp"
)

// maxRequest bounds the bytes of a request's method, path, host and headers.
const maxRequest = 64 << 10

// Flags describe a call as the user typed it. Both namespaces are set.
type Flags struct {
	From, FromNamespace, FromIP string
	To, ToNamespace, Port       string
	// Protocol may be empty, for the version of HTTP that the port expects.
	Protocol           string
	Method, Path, Host string
	Headers            []string
}

// A question is Flags, parsed.
type question struct {
	from     caller
	to       inspect.Target
	port     string
	protocol string
	// request is nil for TCP. Its method is empty if the user gave none.
	request *authz.Request
	// specific says that the user asked about one request, and not about the port as a whole.
	specific bool
}

// A caller is a workload, a ServiceAccount, an identity or only an address.
type caller struct {
	workload          *inspect.Target
	account, identity string
	namespace         string
	ip                netip.Addr
}

func (c caller) String() string {
	switch {
	case c.workload != nil:
		return c.workload.String()
	case c.account != "":
		return "ServiceAccount " + c.namespace + "/" + c.account
	}
	return cmp.Or(c.identity, c.ip.String())
}

// Check reports what is wrong with the flags, without a cluster.
func (f Flags) Check() error {
	_, err := f.parse()
	return err
}

func (f Flags) checkRequired() error {
	var missing []string
	for _, flag := range [][2]string{{"--from", f.From}, {"--to", f.To}, {"--port", f.Port}} {
		if flag[1] == "" {
			missing = append(missing, flag[0])
		}
	}
	const example = "describe the call as in --from deploy/web --to deploy/api --port 8080"
	switch last := len(missing) - 1; len(missing) {
	case 0:
		return nil
	case 1:
		return fmt.Errorf("%s is missing; %s", missing[0], example)
	default:
		return fmt.Errorf("%s and %s are missing; %s", strings.Join(missing[:last], ", "), missing[last], example)
	}
}

func (f Flags) parse() (q question, err error) {
	if err := f.checkRequired(); err != nil {
		return q, err
	}
	q.port, q.protocol, q.specific = f.Port, strings.ToLower(f.Protocol), f.Method != "" || f.Path != ""
	if number, err := strconv.ParseUint(f.Port, 10, 16); err == nil && number > 0 {
		q.port = strconv.FormatUint(number, 10)
	} else if _, err := strconv.Atoi(f.Port); err == nil || len(validation.IsDNS1123Label(f.Port)) > 0 {
		return q, fmt.Errorf("--port %q is neither a number from 1 to 65535 nor the name of a port", f.Port)
	}
	if q.from, err = f.caller(); err != nil {
		return q, err
	}
	if q.to, err = inspect.ParseTarget(f.To, f.ToNamespace); err != nil {
		return q, fmt.Errorf("--to %w", err)
	}
	switch {
	case !slices.Contains([]string{"", protocolHTTP1, protocolHTTP2, protocolGRPC, protocolTCP}, q.protocol):
		err = fmt.Errorf("--protocol %q: use http, http2, grpc or tcp", f.Protocol)
	case q.protocol != protocolTCP:
		q.request, err = f.Request(q.protocol == protocolGRPC)
	case q.specific || f.Host != "" || len(f.Headers) > 0:
		err = errors.New("a TCP connection has no method, path, host or headers; leave them out, or leave out --protocol tcp")
	}
	return q, err
}

func (f Flags) caller() (c caller, err error) {
	c.namespace = f.FromNamespace
	if f.FromIP != "" {
		if c.ip, err = netip.ParseAddr(f.FromIP); err != nil {
			return c, fmt.Errorf("--from-ip %q is not one IP address", f.FromIP)
		}
	}
	kind, name, hasKind := strings.Cut(f.From, "/")
	switch ip, notIP := netip.ParseAddr(kind); {
	case notIP == nil && (hasKind || f.FromIP != ""):
		return c, fmt.Errorf("--from %q: give one address, with no prefix length and no --from-ip", f.From)
	case notIP == nil:
		c.ip = ip
	case strings.HasPrefix(f.From, "spiffe://"):
		c.identity = f.From
	case slices.Contains([]string{"sa", "serviceaccount", "serviceaccounts"}, strings.ToLower(kind)) && hasKind:
		if c.account = name; len(validation.IsDNS1123Subdomain(name)) > 0 {
			return c, fmt.Errorf("--from %q does not name a ServiceAccount; give its namespace with --from-namespace", f.From)
		}
	case !hasKind && strings.ContainsAny(f.From, ".:"):
		if c.identity = f.From; len(validation.IsDNS1123Subdomain(f.From)) > 0 || strings.Trim(f.From, "0123456789.") == "" {
			return c, fmt.Errorf("--from %q is neither an IP address nor an identity, such as "+
				"web.shop.serviceaccount.identity.linkerd.cluster.local", f.From)
		}
	default:
		target, err := inspect.ParseTarget(f.From, f.FromNamespace)
		if err != nil {
			return c, fmt.Errorf("--from %w", err)
		}
		c.workload = &target
	}
	c.ip = c.ip.Unmap().WithZone("")
	return c, nil
}

// Request returns the request that the flags describe. Its method is empty if they give none.
func (f Flags) Request(grpc bool) (*authz.Request, error) {
	if len(f.Method)+len(f.Path)+len(f.Host)+len(strings.Join(f.Headers, "")) > maxRequest {
		return nil, fmt.Errorf("the method, path, host and headers pass the limit of %d KiB", maxRequest>>10)
	}
	request := &authz.Request{Method: strings.ToUpper(f.Method), Header: http.Header{}}
	if f.Method != "" && !httpguts.ValidHeaderFieldName(f.Method) || grpc && cmp.Or(request.Method, http.MethodPost) != http.MethodPost {
		return nil, fmt.Errorf("--method %q: give one HTTP method, such as GET; for gRPC, leave it out and give --path /SERVICE/METHOD",
			f.Method)
	}
	path := cmp.Or(f.Path, "/")
	request.Path, _, _ = strings.Cut(path, "?")
	parsed, err := url.ParseRequestURI(path)
	if err != nil || path[0] != '/' || parsed.EscapedPath() != request.Path {
		return nil, fmt.Errorf("--path %q: give it as a client sends it, starting with / and with other characters escaped as in %%20", path)
	}
	if request.Query, err = url.ParseQuery(parsed.RawQuery); err != nil {
		return nil, fmt.Errorf("--path %q: the query: %w", path, err)
	}
	host := f.Host
	for i, header := range f.Headers {
		name, value, ok := strings.Cut(header, ":")
		if value = strings.TrimSpace(value); !ok || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			// The text is left out, as it may hold a token.
			return nil, fmt.Errorf("--header number %d is not of the form 'NAME: VALUE'", i+1)
		}
		if request.Header.Add(name, value); strings.EqualFold(name, "host") {
			host = cmp.Or(host, value)
		}
	}
	if !httpguts.ValidHostHeader(host) {
		return nil, fmt.Errorf("--host %q: give a name such as api.shop.svc.cluster.local, with or without a port", host)
	}
	request.Host = (&url.URL{Host: host}).Hostname()
	if grpc && request.Header.Get("Content-Type") == "" {
		request.Header.Set("Content-Type", "application/grpc")
	}
	return request, nil
}
