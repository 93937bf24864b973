package scrape

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
)

type podMonitor struct {
	metav1.TypeMeta

	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     podMonitorSpec    `json:"spec"`
}

type podMonitorSpec struct {
	NamespaceSelector namespaceSelector    `json:"namespaceSelector"`
	Selector          metav1.LabelSelector `json:"selector"`
	Endpoints         []endpoint           `json:"podMetricsEndpoints"`
}

type namespaceSelector struct {
	Any        bool     `json:"any,omitempty"`
	MatchNames []string `json:"matchNames,omitempty"`
}

type endpoint struct {
	Port        string       `json:"port"`
	Interval    string       `json:"interval"`
	TargetRules []relabeling `json:"relabelings"`
	SeriesRules []relabeling `json:"metricRelabelings,omitempty"`
}

// A relabeling is a rule as the Prometheus operator spells it.
type relabeling struct {
	Action       string   `json:"action"`
	SourceLabels []string `json:"sourceLabels,omitempty"`
	Regex        string   `json:"regex,omitempty"`
	TargetLabel  string   `json:"targetLabel,omitempty"`
	Replacement  string   `json:"replacement,omitempty"`
}

func relabelings(rules []rule) []relabeling {
	var converted []relabeling
	for _, r := range rules {
		converted = append(converted, relabeling(r))
	}
	return converted
}

// PodMonitors returns the jobs for the Prometheus operator, as a YAML stream.
func PodMonitors(setup *config.Setup, mesh *config.Mesh) ([]byte, error) {
	var stream []byte
	for _, j := range jobs(setup, mesh) {
		operator, _ := j.selects()
		document, err := yaml.Marshal(podMonitor{
			TypeMeta: metav1.TypeMeta{APIVersion: "monitoring.coreos.com/v1", Kind: "PodMonitor"},
			Metadata: metav1.ObjectMeta{Name: j.name, Namespace: setup.Namespace},
			Spec: podMonitorSpec{
				NamespaceSelector: namespaceSelector{Any: j.namespaces == nil, MatchNames: j.namespaces},
				Selector: metav1.LabelSelector{
					MatchLabels:      map[string]string{names.LabelNamespace: setup.Namespace},
					MatchExpressions: []metav1.LabelSelectorRequirement{{Key: names.LabelComponent, Operator: metav1.LabelSelectorOperator(operator)}},
				},
				Endpoints: []endpoint{{
					Port: j.port, Interval: duration(mesh.Prometheus.ScrapeInterval.Duration),
					TargetRules: relabelings(j.targetRules), SeriesRules: relabelings(j.seriesRules),
				}},
			},
		})
		if err != nil {
			return nil, err
		}
		stream = append(append(stream, "---\n"...), document...)
	}
	return stream, nil
}
