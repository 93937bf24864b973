package inject

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	kjson "sigs.k8s.io/json"

	"example.com/linkerd/internal/meshpod/workload"
	"example.com/linkerd/internal/names"
)

// ProxyContainerName is the sidecar's name, among the init containers or the containers.
const ProxyContainerName = names.ProxyContainer

// The volumes that injection adds.
const (
	lockVolume     = "linkerd-proxy-init-xtables-lock"
	identityVolume = "linkerd-identity-end-entity"
	tokenVolume    = "linkerd-identity-token"
)

const (
	pathMetadata       = "/metadata"
	pathLabels         = "/metadata/labels"
	pathAnnotations    = "/metadata/annotations"
	pathContainers     = "/spec/containers"
	pathInitContainers = "/spec/initContainers"
	pathVolumes        = "/spec/volumes"
)

// ProxyContainer returns the pod's proxy, native or classic, or nil if it has none.
func ProxyContainer(spec *corev1.PodSpec) *corev1.Container {
	for _, list := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range list {
			if list[i].Name == ProxyContainerName {
				return &list[i]
			}
		}
	}
	return nil
}

// A pod is the little that injection reads. It is never written back, so other fields cost nothing and are never lost.
type pod struct {
	Metadata *metadata `json:"metadata"`
	Spec     podSpec   `json:"spec"`
}

type metadata struct {
	Labels          map[string]string `json:"labels"`
	Annotations     map[string]string `json:"annotations"`
	OwnerReferences []ownerReference  `json:"ownerReferences"`

	absent bool
}

type ownerReference struct {
	Kind       string `json:"kind"`
	Name       string `json:"name"`
	Controller bool   `json:"controller"`
}

type podSpec struct {
	InitContainers     []container          `json:"initContainers"`
	Containers         []container          `json:"containers"`
	Volumes            []named              `json:"volumes"`
	HostNetwork        bool                 `json:"hostNetwork"`
	HostUsers          *bool                `json:"hostUsers"`
	ServiceAccountName string               `json:"serviceAccountName"`
	RestartPolicy      corev1.RestartPolicy `json:"restartPolicy"`
	NodeSelector       map[string]string    `json:"nodeSelector"`
	OS                 named                `json:"os"`
	SecurityContext    runAs                `json:"securityContext"`
	Resources          requirements         `json:"resources"`
	RuntimeClassName   string               `json:"runtimeClassName"`
	GracePeriod        *int64               `json:"terminationGracePeriodSeconds"`
	DNSPolicy          corev1.DNSPolicy     `json:"dnsPolicy"`
	DNSConfig          dnsConfig            `json:"dnsConfig"`
}

type dnsConfig struct {
	Searches []string `json:"searches"`
}

type named struct {
	Name string `json:"name"`
}

type container struct {
	Name            string                 `json:"name"`
	Image           string                 `json:"image"`
	Ports           []corev1.ContainerPort `json:"ports"`
	Resources       requirements           `json:"resources"`
	SecurityContext containerSecurity      `json:"securityContext"`
	RestartPolicy   corev1.RestartPolicy   `json:"restartPolicy"`
	Lifecycle       lifecycle              `json:"lifecycle"`
	LivenessProbe   *probe                 `json:"livenessProbe"`
	ReadinessProbe  *probe                 `json:"readinessProbe"`
	StartupProbe    *probe                 `json:"startupProbe"`
}

type runAs struct {
	User  *int64 `json:"runAsUser"`
	Group *int64 `json:"runAsGroup"`
}

type containerSecurity struct {
	runAs
	Capabilities corev1.Capabilities `json:"capabilities"`
}

type lifecycle struct {
	PostStart *probe `json:"postStart"`
	PreStop   *probe `json:"preStop"`
}

// A probe is also a lifecycle hook, which has the same fields.
type probe struct {
	HTTPGet   probeTarget `json:"httpGet"`
	TCPSocket probeTarget `json:"tcpSocket"`
	GRPC      probeTarget `json:"grpc"`
}

type probeTarget struct {
	Port   intstr.IntOrString `json:"port"`
	Host   string             `json:"host"`
	Path   string             `json:"path"`
	Scheme corev1.URIScheme   `json:"scheme"`
}

type requirements struct {
	Requests amounts `json:"requests"`
	Limits   amounts `json:"limits"`
}

// amounts stay as JSON, a string or a number, until one is needed.
type amounts struct {
	CPU    json.RawMessage `json:"cpu"`
	Memory json.RawMessage `json:"memory"`
}

func decodePod(raw []byte) (*pod, error) {
	if !bytes.HasPrefix(bytes.TrimSpace(raw), []byte("{")) {
		return nil, errors.New("the pod is not an object")
	}
	p := &pod{}
	if err := kjson.UnmarshalCaseSensitivePreserveInts(raw, p); err != nil {
		return nil, explainDecoding(err)
	}
	if p.Metadata == nil {
		p.Metadata = &metadata{absent: true}
	}
	return p, nil
}

// explainDecoding names the field as the user wrote it, without this package's types.
func explainDecoding(err error) error {
	var mismatch *json.UnmarshalTypeError
	if !errors.As(err, &mismatch) {
		return fmt.Errorf("reading the pod: %w", err)
	}
	if mismatch.Type.String() == "string" && (mismatch.Value == "bool" || mismatch.Value == "number") {
		return fmt.Errorf("%s holds a %s where Kubernetes wants a string; put it in quotes", mismatch.Field, mismatch.Value)
	}
	return fmt.Errorf("%s holds a value of the wrong type (%s)", mismatch.Field, mismatch.Value)
}

// viewOf keeps what a decision needs.
func viewOf(typed *corev1.Pod) *pod {
	spec := &typed.Spec
	view := func(list []corev1.Container) []container {
		containers := make([]container, len(list))
		for i := range list {
			containers[i] = container{Name: list[i].Name, Image: list[i].Image, Ports: list[i].Ports}
		}
		return containers
	}
	p := &pod{
		Metadata: &metadata{Labels: typed.Labels, Annotations: typed.Annotations},
		Spec: podSpec{
			InitContainers: view(spec.InitContainers), Containers: view(spec.Containers),
			HostNetwork: spec.HostNetwork, ServiceAccountName: spec.ServiceAccountName, NodeSelector: spec.NodeSelector,
		},
	}
	for i := range spec.Volumes {
		p.Spec.Volumes = append(p.Spec.Volumes, named{spec.Volumes[i].Name})
	}
	if spec.OS != nil {
		p.Spec.OS.Name = string(spec.OS.Name)
	}
	return p
}

// all yields the init containers, then the containers.
func (s *podSpec) all(yield func(*container) bool) {
	for _, list := range [][]container{s.InitContainers, s.Containers} {
		for i := range list {
			if !yield(&list[i]) {
				return
			}
		}
	}
}

func (s *podSpec) has(name string) bool {
	for c := range s.all {
		if c.Name == name {
			return true
		}
	}
	return false
}

// An Owner is the workload that a pod belongs to.
type Owner struct{ Kind, Name string }

// owner works out the workload from the pod alone, by the names that the workload controllers give.
func (m *metadata) owner() Owner {
	index := slices.IndexFunc(m.OwnerReferences, func(reference ownerReference) bool { return reference.Controller })
	if index < 0 {
		return Owner{}
	}
	kind, name := workload.Above(m.OwnerReferences[index].Kind, m.OwnerReferences[index].Name, m.Labels)
	if cronJob, ok := workload.CronJobOf(name); ok && kind == "Job" {
		return Owner{Kind: "CronJob", Name: cronJob}
	}
	return Owner{Kind: kind, Name: name}
}
