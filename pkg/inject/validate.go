package inject

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Validate reports each value, by its key, that would make pods invalid or stop their proxies.
// Namespace and TrustAnchors, which are not values, are left to [New].
func (c Config) Validate() error {
	_, err := c.settings()
	return err
}

// faults collects the errors of a Config.
type faults []error

func (f *faults) add(key string, err error) {
	if err != nil {
		*f = append(*f, fmt.Errorf("%s: %w", key, err))
	}
}

func value[T any](f *faults, key string, form format[T], text string) T {
	parsed, err := form.read(text)
	f.add(key, err)
	return parsed
}

func (f *faults) number(key string, form format[int64], number int64) int64 {
	return value(f, key, form, strconv.FormatInt(number, 10))
}

func (f *faults) image(key string, image Image) Image {
	return Image{Name: value(f, key+".name", repository, image.Name), Version: value(f, key+".version", tag, image.Version)}
}

func (f *faults) bounds(key string, limit format[*resource.Quantity], given Bounds) (parsed bounds) {
	before := len(*f)
	if given.Request != "" {
		parsed.request = value(f, key+".request", quantity, given.Request)
	}
	if given.Limit != "" {
		parsed.limit = value(f, key+".limit", limit, given.Limit)
	}
	if len(*f) == before && parsed.inverted() {
		f.add(key, fmt.Errorf("the request of %s exceeds the limit of %s", given.Request, given.Limit))
	}
	return parsed
}

func (f *faults) ports(key string, ports Ports) Ports {
	f.number(key+".inbound", portNumber, int64(ports.Inbound))
	f.number(key+".outbound", portNumber, int64(ports.Outbound))
	f.number(key+".control", portNumber, int64(ports.Control))
	f.number(key+".admin", portNumber, int64(ports.Admin))
	if ports.clash() {
		f.add(key, fmt.Errorf("inbound (%d), outbound (%d), control (%d) and admin (%d) must all differ", ports.Inbound, ports.Outbound, ports.Control, ports.Admin))
	}
	return ports
}

// settings returns the settings of a pod with no annotations.
func (c Config) settings() (settings, error) {
	f, proxy := &faults{}, &c.Proxy
	c.ClusterNetworks = value(f, "clusterNetworks", networks, c.ClusterNetworks)
	if len(*f) == 0 && c.ClusterNetworks == "" {
		f.add("clusterNetworks", errors.New("is empty, so no traffic would be meshed; list the pod and Service ranges"))
	}
	f.add("clusterDomain", dnsName.check(c.ClusterDomain))
	if c.IdentityTrustDomain == "" {
		c.IdentityTrustDomain = c.ClusterDomain
	} else {
		f.add("identityTrustDomain", dnsName.check(c.IdentityTrustDomain))
	}
	f.add("imagePullPolicy", pullPolicy.check(string(c.ImagePullPolicy)))
	f.add("proxyInit.iptablesMode", oneOf("nft", "legacy").check(c.ProxyInit.IptablesMode))
	if proxy.GID >= 0 {
		f.number("proxy.gid", groupID, proxy.GID)
	}
	proxy.AllowedEnv = slices.Clone(proxy.AllowedEnv)
	proxy.Tracing.Labels = maps.Clone(proxy.Tracing.Labels)
	s := settings{
		config: &c, pullPolicy: c.ImagePullPolicy, debugPullPolicy: c.ImagePullPolicy, gid: proxy.GID,
		native: proxy.NativeSidecar, await: proxy.Await, externalProfiles: proxy.EnableExternalProfiles,

		image:          f.image("proxy.image", proxy.Image),
		debugImage:     f.image("debugContainer.image", c.DebugContainer.Image),
		ports:          f.ports("proxy.ports", proxy.Ports),
		cpu:            f.bounds("proxy.resources.cpu", quantity, proxy.Resources.CPU),
		memory:         f.bounds("proxy.resources.memory", memoryLimit, proxy.Resources.Memory),
		storage:        f.bounds("proxy.resources.ephemeralStorage", quantity, proxy.Resources.EphemeralStorage),
		uid:            f.number("proxy.uid", userID, proxy.UID),
		waitBeforeExit: f.number("proxy.waitBeforeExitSeconds", seconds, proxy.WaitBeforeExitSeconds),
		logLevel:       value(f, "proxy.logLevel", logFilter, proxy.LogLevel),
		logFormat:      value(f, "proxy.logFormat", logFormat, proxy.LogFormat),
		policy:         value(f, "proxy.defaultInboundPolicy", inboundPolicy, proxy.DefaultInboundPolicy),
		awaitMode:      value(f, "proxy.awaitMode", awaitMode, cmp.Or(proxy.AwaitMode, AwaitProbe)),
		opaque:         namedPorts{numbers: value(f, "proxy.opaquePorts", portList, proxy.OpaquePorts)},
		skipInbound:    value(f, "proxyInit.ignoreInboundPorts", portList, c.ProxyInit.IgnoreInboundPorts),
		skipOutbound:   value(f, "proxyInit.ignoreOutboundPorts", portList, c.ProxyInit.IgnoreOutboundPorts),
		skipSubnets:    value(f, "proxyInit.skipSubnets", subnets, c.ProxyInit.SkipSubnets),
	}
	f.tuning(&s, proxy)
	if s.skipSubnets != "" && c.ProxyInit.IPv6 {
		f.add("proxyInit.skipSubnets", errSubnetsWithIPv6)
	}
	f.env(&s, proxy.AdditionalEnv)
	f.tracing(proxy.Tracing)
	for _, name := range proxy.AllowedEnv {
		if riskOf(name) == "" && riskOf(proxyPrefix+name) != "" {
			f.add("proxy.allowedEnv", fmt.Errorf("%s allows nothing; use the full name, %s%s", quote(name), proxyPrefix, name))
		}
	}
	return s, errors.Join(*f...)
}

func (f *faults) env(s *settings, list []corev1.EnvVar) {
	for i := range list {
		f.add(fmt.Sprintf("proxy.additionalEnv[%d]", i), checkEnv(list[i], list))
		s.setEnv(*list[i].DeepCopy())
	}
	f.add("proxy.additionalEnv", errors.Join(s.dropBadBackoff("INBOUND"), s.dropBadBackoff("OUTBOUND")))
}
