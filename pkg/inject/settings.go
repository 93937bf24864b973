package inject

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"example.com/linkerd/internal/suggest"
)

// maxSettings bounds the annotations under our prefixes that are read from one object.
const maxSettings = 256

// The init container and the CNI plugin give one list to both iptables and ip6tables, and each refuses the other's subnets.
var errSubnetsWithIPv6 = errors.New("no pod can start with both this and proxyInit.ipv6; remove it, and skip ports instead")

// settings are one pod's: the install's, then its namespace's annotations, then its own.
type settings struct {
	config *Config

	image, debugImage           Image
	pullPolicy, debugPullPolicy corev1.PullPolicy
	ports                       Ports
	cpu, memory, storage        bounds
	uid, gid, waitBeforeExit    int64
	logLevel, logFormat, policy string
	closeWait                   time.Duration
	skipInbound, skipOutbound   PortSet
	skipSubnets                 string
	opaque                      namedPorts
	awaitMode                   string

	native, await, debug, logHeaders, externalProfiles, gateway, ingress bool

	tapDisabled bool
	// attributes are the resource attributes of the proxy's spans.
	attributes map[string]string

	// env overrides the proxy's default variables.
	env []corev1.EnvVar

	// chosen holds the annotations in force, and place is the kind of object being read.
	chosen   map[string]choice
	place    Place
	problems []Problem
}

type choice struct {
	value string
	place Place
}

// bounds are nil where they are not set.
type bounds struct{ request, limit *resource.Quantity }

func (b bounds) inverted() bool {
	if b.request == nil || b.limit == nil {
		return false
	}
	// Comparing may rewrite a quantity, and the install's are shared between requests.
	request := b.request.DeepCopy()
	return request.Cmp(b.limit.DeepCopy()) > 0
}

func (p Ports) clash() bool {
	all := []int32{p.Inbound, p.Outbound, p.Control, p.Admin}
	slices.Sort(all)
	return len(slices.Compact(all)) < len(all)
}

// fork returns a copy that annotations can change.
func (s settings) fork() *settings {
	s.env, s.chosen = slices.Clone(s.env), map[string]choice{}
	return &s
}

// read applies one object's annotations.
func (s *settings) read(values map[string]string, place Place) {
	s.place = place
	keys := settingKeys(values)
	if len(keys) > maxSettings {
		s.report(keys[maxSettings], fmt.Errorf("only %d %s annotations are read; this and %d more are not", maxSettings, prefix, len(keys)-maxSettings-1))
		keys = keys[:maxSettings]
	}
	for _, key := range keys {
		if err := s.apply(key, values[key]); err != nil {
			s.report(key, err)
		} else {
			s.chosen[key] = choice{values[key], place}
		}
	}
}

// settingKeys returns the keys under our prefixes: the table's in its order, then the rest by name.
func settingKeys(values map[string]string) []string {
	var keys []string
	for key := range values {
		if isSetting(key) {
			keys = append(keys, key)
		}
	}
	rank := func(key string) int {
		if row, ok := rows[key]; ok {
			return row
		}
		return len(rows)
	}
	slices.SortFunc(keys, func(a, b string) int { return cmp.Or(rank(a)-rank(b), strings.Compare(a, b)) })
	return keys
}

func (s *settings) apply(key, value string) error {
	if name, ok := strings.CutPrefix(key, envPrefix); ok {
		return s.applyEnvAnnotation(key, name, value)
	}
	row, known := rows[key]
	switch {
	case key == labelAdmissionWebhooks:
		return errors.New("has an effect only as a label of a namespace")
	case !known:
		return errors.New("unknown annotation" + keyHint(key))
	case annotations[row].flags&podOnly != 0 && s.place == OnNamespace:
		return errors.New("applies only to pods; move it to the pod template")
	case annotations[row].flags&notWithCNI != 0 && s.config.CNIEnabled:
		return errors.New("the CNI plugin does not read it; remove it")
	case key == keySkipSubnets && s.config.ProxyInit.IPv6 && strings.Trim(value, ", ") != "":
		return errSubnetsWithIPv6
	}
	return annotations[row].apply(s, value)
}

// keyHint compares only what follows the prefixes, which would make any two annotations look alike.
func keyHint(key string) string {
	short := make([]string, len(annotations))
	for i := range annotations {
		short[len(short)-1-i] = path.Base(annotations[i].key) // A later row outranks a deprecated one of the same name.
	}
	if i := slices.Index(short, suggest.Near(path.Base(key), short)); i >= 0 {
		return "; the nearest is " + annotations[len(short)-1-i].key
	}
	return "; docs/reference/annotations.md lists them all"
}

func (s *settings) report(key string, err error) {
	s.problems = append(s.problems, Problem{Key: key, Place: s.place, Message: err.Error()})
}

func (s *settings) advise(key, message string) {
	s.problems = append(s.problems, Problem{Key: key, Place: s.place, Message: message, Advisory: true})
}

// blame reports a conflict under each of the keys that is in force.
func (s *settings) blame(message string, advisory bool, keys ...string) {
	for _, key := range keys {
		if chosen, ok := s.chosen[key]; ok {
			s.problems = append(s.problems, Problem{Key: key, Place: chosen.place, Message: message, Advisory: advisory})
		}
	}
}

// reconcile settles values that are valid alone but not together, so that the pod is valid and the proxy starts.
func (s *settings) reconcile() {
	if s.ports.clash() {
		keys := []string{keyInboundPort, keyOutboundPort, keyControlPort, keyAdminPort}
		s.blame("the proxy's inbound, outbound, control and admin ports must all differ", false, keys...)
		s.ports = s.config.Proxy.Ports
		for _, key := range keys {
			delete(s.chosen, key)
		}
	}
	s.reconcileBounds(corev1.ResourceCPU, &s.cpu)
	s.reconcileBounds(corev1.ResourceMemory, &s.memory)
	s.reconcileBounds(corev1.ResourceEphemeralStorage, &s.storage)
	if s.native && s.waitBeforeExit > 0 {
		s.blame("has no effect on a native sidecar, which outlives the application anyway", true, keyWaitBeforeEnd)
	}
	for _, side := range []string{"INBOUND", "OUTBOUND"} {
		if err := s.dropBadBackoff(side); err != nil {
			s.report(envKey(side+"_CONNECT_EXP_BACKOFF_MIN"), err)
		}
	}
}

func (s *settings) reconcileBounds(name corev1.ResourceName, b *bounds) {
	if !b.inverted() {
		return
	}
	requestKey, limitKey := prefix+"proxy-"+string(name)+"-request", prefix+"proxy-"+string(name)+"-limit"
	request, limit := b.request.DeepCopy(), b.limit.DeepCopy()
	message := fmt.Sprintf("the request of %s exceeds the limit of %s, and is lowered to it", &request, &limit)
	if _, asked := s.chosen[requestKey]; asked {
		s.blame(message, false, requestKey)
	} else {
		s.blame(message, true, limitKey)
	}
	b.request = b.limit
}

// resolveOpaque turns the names among the opaque ports into the pod's numbers.
func (s *settings) resolveOpaque(spec *podSpec) {
	if len(s.opaque.names) > 0 {
		var missing []string
		s.opaque.numbers, missing = spec.resolve(s.opaque.numbers, s.opaque.names)
		// A namespace names ports for many pods, and few have them all.
		if len(missing) > 0 && s.chosen[AnnotationOpaquePorts].place == OnPod {
			s.blame(fmt.Sprintf("no container has a TCP port named %s; use %s", quote(missing[0]), namedPortList.accepts), false, AnnotationOpaquePorts)
		}
	}
	if s.opaque.numbers.Contains(s.ports.Admin) {
		s.opaque.numbers = s.opaque.numbers.without(s.ports.Admin)
		s.blame(fmt.Sprintf("the admin port %d is left out, or the proxy would never be ready", s.ports.Admin), true, AnnotationOpaquePorts)
	}
}
