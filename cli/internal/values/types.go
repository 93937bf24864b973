// Package values gathers the user's choices for an install stage, and holds them to a schema.
//
// The schema is the Go types below. Their tags say what a field accepts (format, enum, range), and whether it is
// a value at all (values:"-") or one that only Helm users set (cli:"what to do instead").
package values

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/internal/config"
	"example.com/linkerd/pkg/inject"
)

// Setup are the values of the setup chart.
type Setup struct {
	Common

	Namespace             string        `json:"namespace" format:"namespace" cli:"use --linkerd-namespace"`
	CreateNamespace       bool          `json:"createNamespace"`
	CreateRBAC            bool          `json:"createRBAC"`
	WebhookCA             config.CAMode `json:"webhookCA" enum:"generated,controller,cert-manager"`
	Scope                 config.Scope  `json:"scope" enum:"cluster,namespaces,lockdown,self-service"`
	DataPlaneNamespaces   []string      `json:"dataPlaneNamespaces" format:"namespace"`
	ExcludeNamespaces     []string      `json:"excludeNamespaces" format:"namespace"`
	FailClosed            bool          `json:"failClosed"`
	HighAvailability      bool          `json:"highAvailability"`
	OptInOnly             bool          `json:"optInOnly"`
	WebhookHostNetwork    bool          `json:"webhookHostNetwork"`
	SelfServiceGroup      string        `json:"selfServiceGroup"`
	WebhookTimeoutSeconds int           `json:"webhookTimeoutSeconds" range:"1,30"`
	CNIEnabled            bool          `json:"cniEnabled"`
	Viz                   bool          `json:"viz"`
	Tap                   bool          `json:"tap"`
	PKI                   SetupPKI      `json:"pki" cli:"use --ca-cert-file and --ca-key-file"`
}

// SetupPKI is the PEM material of the setup chart.
type SetupPKI struct {
	CABundle string  `json:"caBundle"`
	CACross  string  `json:"caCross"`
	HandOff  KeyPair `json:"handOff"`
}

// KeyPair is a PEM certificate and its key.
type KeyPair struct {
	Crt string `json:"crt"`
	Key string `json:"key"`
}

// ControlPlane are the values of the control-plane chart.
type ControlPlane struct {
	inject.Config
	Production
	Metrics

	Registry         string                        `json:"registry" format:"registry,optional"`
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets"`
	HighAvailability bool                          `json:"highAvailability"`
	Controller       Controller                    `json:"controller"`
	Resources        ComponentResources            `json:"resources"`
	Webhook          Webhook                       `json:"webhook"`
	Identity         Identity                      `json:"identity"`
	CertManager      CertManager                   `json:"certManager"`
	PodMutations     []json.RawMessage             `json:"podMutations"`
	IgnorePods       config.IgnorePod              `json:"ignorePods"`
	TapServer        config.TapServer              `json:"tapServer"`

	WebhookCA     config.CAMode   `json:"webhookCA" enum:"generated,controller,cert-manager" cli:"it follows the setup stage"`
	SelfService   bool            `json:"selfService" cli:"it follows the setup stage"`
	ProfilesByJob bool            `json:"profilesByJob" cli:"bare install sets it"`
	PKI           ControlPlanePKI `json:"pki" cli:"use the --ca-* and --identity-* flags"`
}

// Controller configures every pod of the control plane.
type Controller struct {
	Scheduling

	Image             string              `json:"image" format:"image,optional"`
	Replicas          int                 `json:"replicas" range:"0,100"`
	LogLevel          string              `json:"logLevel" enum:"debug,info,warn,error"`
	LogFormat         string              `json:"logFormat" enum:"text,json"`
	DrainDelay        metav1.Duration     `json:"drainDelay"`
	UID               int64               `json:"uid" range:"-1,2147483647"`
	GID               int64               `json:"gid" range:"-1,2147483647"`
	NodeSelector      map[string]string   `json:"nodeSelector" format:"label"`
	Tolerations       []corev1.Toleration `json:"tolerations"`
	PriorityClassName string              `json:"priorityClassName" format:"domain,optional"`
	PodLabels         map[string]string   `json:"podLabels" format:"label"`
	PodAnnotations    map[string]string   `json:"podAnnotations"`
}

// ComponentResources are each component's requests and limits.
type ComponentResources struct {
	ProxyInjector inject.Resources `json:"proxyInjector"`
	Identity      inject.Resources `json:"identity"`
	Destination   inject.Resources `json:"destination"`

	ControllerAPI inject.Resources `json:"controllerAPI"`
	Tap           inject.Resources `json:"tap"`
	Web           inject.Resources `json:"web"`
	Prometheus    inject.Resources `json:"prometheus"`
	Grafana       inject.Resources `json:"grafana"`
	Gateway       inject.Resources `json:"gateway"`
}

// Webhook adds the chart's own settings to those that the controllers read.
type Webhook struct {
	config.Webhook

	Port int `json:"port" range:"1024,65535"`
}

// Where an issuer that is in the manifests came from.
const (
	IssuerGenerated = "generated"
	IssuerOwn       = "own"
)

// Identity adds the chart's own settings to those that the controllers read.
type Identity struct {
	config.Identity

	TrustAnchorsPEM string `json:"trustAnchorsPEM" format:"certificates,optional"`
	IssuerSource    string `json:"issuerSource" enum:",generated,own" cli:"use the --identity-* flags"`
}

// ControlPlanePKI is the PEM material of the control-plane chart.
type ControlPlanePKI struct {
	WebhookCA    KeyPair `json:"webhookCA"`
	TrustAnchors string  `json:"trustAnchors"`
	Issuer       KeyPair `json:"issuer"`
	NextIssuer   KeyPair `json:"nextIssuer"`
}
