package inject

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/version"
)

const (
	labelWorkloadNamespace = "linkerd.io/workload-ns"
	labelOwnerPrefix       = "linkerd.io/proxy-"
	annotationCreatedBy    = "linkerd.io/created-by"
	annotationProxyVersion = "linkerd.io/proxy-version"
	annotationDefault      = "kubectl.kubernetes.io/default-container"
)

// ownerKinds get a label; each is also the end of its label's key.
var ownerKinds = []string{"deployment", "replicaset", "replicationcontroller", "statefulset", "daemonset", "job", "cronjob"}

// An Injector adds one install's sidecar to pods. It is safe for concurrent use.
type Injector struct {
	defaults    settings
	anchorsHash string
	// What is the same for every pod is encoded once.
	env     sharedEnv
	lock    []byte
	volumes [][]byte
}

// New returns the injector for a complete and valid Config.
func New(config Config) (*Injector, error) {
	defaults, err := config.settings()
	switch {
	case err != nil:
		return nil, err
	case len(validation.IsDNS1123Label(config.Namespace)) > 0:
		return nil, fmt.Errorf("the control plane's namespace %s is not a namespace name", quote(config.Namespace))
	case !strings.Contains(config.TrustAnchors, "-----BEGIN CERTIFICATE-----"):
		return nil, errors.New("the mesh's trust anchors hold no PEM certificate")
	}
	hash := sha256.Sum256([]byte(config.TrustAnchors))
	lock, key, token := volumes()
	mounted := [][]byte{marshal(key), marshal(token)}
	if config.Proxy.Tracing.Enabled {
		mounted = append(mounted, marshal(podInfo()))
	}
	return &Injector{
		defaults: defaults, anchorsHash: hex.EncodeToString(hash[:]), env: newSharedEnv(installEnv(defaults.config)),
		lock: marshal(lock), volumes: mounted,
	}, nil
}

// A Request is one pod to inject.
type Request struct {
	// Pod is the JSON of a pod or of a pod template.
	Pod []byte
	// Namespace is the metadata of the pod's namespace, as far as it is known.
	Namespace metav1.ObjectMeta
	// Owner is the workload of a pod template. A pod's is found from its owner references.
	Owner Owner
	// Manual injects a manifest: one that does not ask for a proxy gets it too, unless it opts out.
	Manual bool
	// Annotations are set on the pod first. [Remove] takes them off again.
	Annotations map[string]string
	// Probe leaves out what Pod Security would refuse, for a pod that only tests the webhook and never runs.
	Probe bool
}

// A Result is what injection does to one pod.
type Result struct {
	Decision
	// Patch is empty if the pod is skipped.
	Patch Patch
	// Problems are the pod's and the namespace's bad settings. The patch does without them.
	Problems []Problem
	// Warnings are side effects of the sidecar on this pod. They include its [Caveats].
	Warnings []string
}

// Inject returns the patch that gives a pod its proxy. An error means that request.Pod is no pod.
func (i *Injector) Inject(request Request) (Result, error) {
	p, err := decodePod(request.Pod)
	if err != nil {
		return Result{}, err
	}
	if len(p.Spec.Containers) == 0 {
		return Result{}, errors.New("spec.containers is empty; a pod needs a container")
	}
	e := newEdit(p)
	e.annotateAll(request.Annotations)
	annotated := *p
	annotated.Metadata = &metadata{Labels: p.Metadata.Labels, Annotations: e.currentAnnotations()}
	decision, choice := decide(&annotated, &request)
	config, account := i.defaults.config, p.Spec.ServiceAccountName
	if decision.Skip == NotSkipped &&
		len(names.MeshIdentity(account, request.Namespace.Name, config.Namespace, config.IdentityTrustDomain)) > validation.DNS1123SubdomainMaxLength {
		decision.Skip, decision.Reason = SkipUnsupported, tooLongAccount(account)
	}
	if decision.Skip != NotSkipped {
		return Result{Decision: decision}, nil
	}
	if e.annotationBytes() > apivalidation.TotalAnnotationSizeLimitB {
		return tooManyAnnotations(), nil
	}

	s := i.settingsFor(&annotated, &request)
	s.ingress = choice.mode == ingress
	s.problems = slices.Concat(choice.invalid, s.problems)
	served := p.Spec.servedPorts()
	env := s.proxyEnv(i.env.variables, served)
	warnings := s.adapt(&p.Spec)
	for _, caveat := range s.meshedPod(&annotated, env).caveats() {
		warnings = append(warnings, caveat.Message)
	}

	i.mark(e, s, &request)
	s.publish(e, served)
	s.addContainers(e, i.env.encode(s.proxyContainer(), env), request.Probe)
	added := i.volumes
	if !request.Probe && !config.CNIEnabled {
		added = append([][]byte{i.lock}, added...)
	}
	insert(e, pathVolumes, p.Spec.Volumes, atEnd, added...)
	if request.Manual {
		e.noteEmptyFields(request.Pod)
	}
	patch := e.patch()
	if e.annotationBytes() > apivalidation.TotalAnnotationSizeLimitB {
		return tooManyAnnotations(), nil
	}
	return Result{Decision: decision, Patch: patch, Problems: s.problems, Warnings: warnings}, nil
}

func tooManyAnnotations() Result {
	return Result{Decision: Decision{Requested: true, Skip: SkipUnsupported, Reason: "its annotations would pass Kubernetes's limit of 256 KiB; shorten them"}}
}

func (i *Injector) settingsFor(p *pod, request *Request) *settings {
	s := i.defaults.fork()
	if !request.Probe {
		s.read(request.Namespace.Annotations, OnNamespace)
		s.checkLabels(request.Namespace.Labels, OnNamespace)
		s.read(p.Metadata.Annotations, OnPod)
		s.checkLabels(p.Metadata.Labels, OnPod)
		s.readAttributes(request.Namespace.Annotations, p.Metadata)
	}
	s.reconcile()
	s.resolveOpaque(&p.Spec)
	return s
}

// mark adds the labels and annotations of a meshed pod.
func (i *Injector) mark(e *edit, s *settings, request *Request) {
	e.label(names.LabelNamespace, s.config.Namespace)
	e.label(labelWorkloadNamespace, request.Namespace.Name)
	owner := request.Owner
	if owner == (Owner{}) {
		owner = e.pod.Metadata.owner()
	}
	if kind := strings.ToLower(owner.Kind); slices.Contains(ownerKinds, kind) {
		e.label(labelOwnerPrefix+kind, owner.Name)
	}
	creator := "linkerd/proxy-injector "
	if request.Manual {
		creator = "linkerd/cli "
	}
	e.annotate(annotationCreatedBy, creator+version.String())
	e.annotate(annotationProxyVersion, s.image.Version)
	e.annotate(names.AnnotationTrustRoots, i.anchorsHash)
}

// publish writes on the pod the settings that the control plane and the CNI plugin read from it.
func (s *settings) publish(e *edit, served []int32) {
	for _, key := range slices.Sorted(maps.Keys(s.chosen)) {
		if s.chosen[key].place == OnNamespace {
			e.annotateIfUnset(key, s.chosen[key].value)
		}
	}
	exposed := slices.DeleteFunc(slices.Clone(served), func(port int32) bool { return !s.opaque.numbers.Contains(port) })
	if len(exposed) > 0 {
		e.annotateIfUnset(AnnotationOpaquePorts, PortSet{}.with(exposed...).String())
	}
	if !s.config.CNIEnabled {
		return
	}
	// The plugin serves every install, and fails a pod's network on a value that it cannot read. So it is told this
	// pod's values, in the plainest form.
	skipInbound, gid := s.skipInbound, ""
	if s.ports != s.config.Proxy.Ports {
		skipInbound = skipInbound.with(s.ports.Control, s.ports.Admin)
	}
	if s.gid >= 0 {
		gid = itoa(s.gid)
	}
	for key, value := range map[string]string{
		keyUID: itoa(s.uid), keyGID: gid,
		AnnotationSkipInboundPorts: skipInbound.String(), keySkipOutbound: s.skipOutbound.String(), keySkipSubnets: s.skipSubnets,
	} {
		if e.annotated(key) || value != "" {
			e.annotate(key, value)
		}
	}
}

func (s *settings) addContainers(e *edit, proxy []byte, probe bool) {
	spec := &e.pod.Spec
	var first [][]byte
	switch {
	case probe:
	case s.config.CNIEnabled:
		first = append(first, marshal(s.validatorContainer()))
	default:
		first = append(first, marshal(s.initContainer()))
	}
	switch {
	case s.native:
		insert(e, pathInitContainers, spec.InitContainers, atStart, append(first, proxy)...)
	case s.await:
		// The pod's own init containers run before traffic is redirected, as no proxy is there to take it.
		insert(e, pathInitContainers, spec.InitContainers, atEnd, first...)
		// The kubelet starts containers in order, and kubectl picks the first unless it is told otherwise.
		insert(e, pathContainers, spec.Containers, atStart, proxy)
		e.annotateIfUnset(annotationDefault, spec.Containers[0].Name)
	default:
		insert(e, pathInitContainers, spec.InitContainers, atEnd, first...)
		insert(e, pathContainers, spec.Containers, atEnd, proxy)
	}
	if spec.has(names.DebugContainer) {
		e.undo.OwnDebug = true
	} else if s.debug {
		insert(e, pathContainers, spec.Containers, atEnd, marshal(s.debugContainer()))
	}
}
