package inject

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"example.com/linkerd/internal/names"
)

const (
	podInfoVolume = "linkerd-podinfo"
	podInfoDir    = "/var/run/linkerd/podinfo"
	// attributePrefix begins the annotations that OpenTelemetry defines for a pod's resource attributes.
	attributePrefix = "resource.opentelemetry.io/"
	// The limits hold for the install's attributes, the namespace's and the pod's alike, which together fit in one variable.
	maxAttributes     = 32
	maxAttributeValue = 256
)

// Tracing has the proxy send a span for each request that belongs to a sampled trace.
type Tracing struct {
	Enabled bool `json:"enabled"`
	// TraceServiceName is the service.name of a pod that has no better one.
	TraceServiceName string `json:"traceServiceName"`
	// Labels are resource attributes of every span. Their values may refer to the proxy's variables, as $(NAME).
	Labels    map[string]string `json:"labels"`
	Collector Collector         `json:"collector"`
}

// A Collector receives spans, as OTLP over gRPC.
type Collector struct {
	// Endpoint is a host and port.
	Endpoint string `json:"endpoint" format:"address,optional"`
	// MeshIdentity is what the collector's own proxy must prove. A collector on the pod's loopback address needs none.
	MeshIdentity ServiceAccount `json:"meshIdentity"`
}

// A ServiceAccount stands for its mesh identity.
type ServiceAccount struct {
	ServiceAccountName string `json:"serviceAccountName" format:"domain,optional"`
	Namespace          string `json:"namespace" format:"namespace,optional"`
}

// OnLoopback reports whether the collector is in the proxy's own pod, where the proxy uses no TLS.
func (c Collector) OnLoopback() bool {
	addr, err := netip.ParseAddrPort(c.Endpoint)
	return err == nil && addr.Addr().IsLoopback()
}

var attributeValue = matching(fmt.Sprintf("one line of at most %d bytes", maxAttributeValue), func(text string) bool {
	return len(text) <= maxAttributeValue && !strings.ContainsFunc(text, unicode.IsControl)
})

// tracing refuses what would stop the proxy at start, or garble its attributes.
func (f *faults) tracing(t Tracing) {
	if !t.Enabled {
		return
	}
	const key = "proxy.tracing."
	f.add(key+"traceServiceName", attributeValue.check(t.TraceServiceName))
	if len(t.Labels) > maxAttributes {
		f.add(key+"labels", fmt.Errorf("has %d entries; use at most %d", len(t.Labels), maxAttributes))
	}
	for _, name := range slices.Sorted(maps.Keys(t.Labels)) {
		if len(validation.IsQualifiedName(strings.ToLower(name))) > 0 {
			f.add(key+"labels", fmt.Errorf("%s is not a valid key; use one such as k8s.cluster.name", quote(name)))
		}
		f.add(key+"labels."+name, attributeValue.check(t.Labels[name]))
	}
	switch collector, identity := t.Collector, t.Collector.MeshIdentity; {
	case collector.Endpoint == "":
		f.add(key+"collector.endpoint", errors.New("is required with tracing; use the host and port of an OTLP gRPC receiver, such as collector.tracing:4317"))
	case address.check(collector.Endpoint) != nil:
		f.add(key+"collector.endpoint", address.check(collector.Endpoint))
	case collector.OnLoopback():
	case identity.ServiceAccountName == "" || identity.Namespace == "":
		f.add(key+"collector.meshIdentity", errors.New("needs the serviceAccountName and namespace of the collector's pods, which must be meshed; "+
			"only a collector at 127.0.0.1 does without"))
	default:
		f.add(key+"collector.meshIdentity", dnsName.check(identity.ServiceAccountName+"."+identity.Namespace))
	}
}

// readAttributes gathers the resource attributes of a pod's spans: the install's, then its namespace's, then its own.
func (s *settings) readAttributes(namespace map[string]string, pod *metadata) {
	if !s.config.Proxy.Tracing.Enabled {
		return
	}
	s.attributes = map[string]string{}
	maps.Copy(s.attributes, s.config.Proxy.Tracing.Labels)
	s.readAttributeAnnotations(namespace, OnNamespace)
	if name := cmp.Or(pod.Labels["app.kubernetes.io/instance"], pod.Labels["app.kubernetes.io/name"]); name != "" && attributeValue.check(name) == nil {
		s.attributes["service.name"] = literal(name)
	}
	s.readAttributeAnnotations(pod.Annotations, OnPod)
}

func (s *settings) readAttributeAnnotations(annotations map[string]string, place Place) {
	s.place = place
	read := 0
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		name, ok := strings.CutPrefix(key, attributePrefix)
		if !ok || len(validation.IsQualifiedName(key)) > 0 {
			continue
		}
		read++
		if read > maxAttributes {
			s.report(key, fmt.Errorf("only %d %s annotations are read; this and any after it are not", maxAttributes, attributePrefix))
			return
		}
		if err := attributeValue.check(annotations[key]); err != nil {
			s.report(key, err)
		} else {
			s.attributes[name] = literal(annotations[key])
		}
	}
}

// literal keeps the kubelet from expanding text, which would send the proxy's variables to the collector.
func literal(text string) string { return strings.ReplaceAll(text, "$", "$$") }

func (s *settings) tracingEnv() []corev1.EnvVar {
	c, t := s.config, s.config.Proxy.Tracing
	if !t.Enabled {
		return nil
	}
	env := []corev1.EnvVar{
		fieldVar("_pod_ip", "status.podIP"), fieldVar("_pod_uid", "metadata.uid"), {Name: "_pod_containerName", Value: ProxyContainerName},
		proxyVar("TRACE_ATTRIBUTES_PATH", podInfoDir+"/labels"), proxyVar("TRACE_COLLECTOR_SVC_ADDR", t.Collector.Endpoint),
	}
	if identity := t.Collector.MeshIdentity; !t.Collector.OnLoopback() {
		name := names.MeshIdentity(identity.ServiceAccountName, identity.Namespace, c.Namespace, c.IdentityTrustDomain)
		env = append(env, proxyVar("TRACE_COLLECTOR_SVC_NAME", name))
	}
	if t.TraceServiceName != "" {
		env = append(env, proxyVar("TRACE_SERVICE_NAME", t.TraceServiceName))
	}
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(s.attributes)) {
		// An empty value takes out an attribute that a less specific place set.
		if s.attributes[name] != "" {
			lines = append(lines, name+"="+s.attributes[name])
		}
	}
	if len(lines) > 0 {
		env = append(env, proxyVar("TRACE_EXTRA_ATTRIBUTES", strings.Join(lines, "\n")))
	}
	return env
}

// podInfo gives the proxy its pod's labels, including those that a manifest does not have yet. Each becomes an attribute.
func podInfo() corev1.Volume {
	labels := corev1.DownwardAPIVolumeFile{Path: "labels", FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.labels"}}
	return corev1.Volume{Name: podInfoVolume, VolumeSource: corev1.VolumeSource{
		DownwardAPI: &corev1.DownwardAPIVolumeSource{Items: []corev1.DownwardAPIVolumeFile{labels}},
	}}
}
