package scrape

import (
	"fmt"
	"time"

	"sigs.k8s.io/yaml"

	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
)

type prometheusFile struct {
	Global        *global        `json:"global,omitempty"`
	RuleFiles     []string       `json:"rule_files,omitempty"`
	Alerting      *alerting      `json:"alerting,omitempty"`
	ScrapeConfigs []scrapeConfig `json:"scrape_configs"`
}

type global struct {
	EvaluationInterval string `json:"evaluation_interval"`
}

type alerting struct {
	Alertmanagers []alertmanager `json:"alertmanagers"`
}

type alertmanager struct {
	StaticConfigs []staticConfig `json:"static_configs"`
}

type staticConfig struct {
	Targets []string `json:"targets"`
}

type scrapeConfig struct {
	Name        string      `json:"job_name"`
	Interval    string      `json:"scrape_interval"`
	Timeout     string      `json:"scrape_timeout"`
	Discovery   []discovery `json:"kubernetes_sd_configs"`
	TargetRules []rule      `json:"relabel_configs"`
	SeriesRules []rule      `json:"metric_relabel_configs,omitempty"`
}

type discovery struct {
	Role       string     `json:"role"`
	Namespaces *nameList  `json:"namespaces,omitempty"`
	Selectors  []selector `json:"selectors"`
}

type nameList struct {
	Names []string `json:"names"`
}

type selector struct {
	Role  string `json:"role"`
	Label string `json:"label"`
}

// duration writes a duration as Prometheus reads it, which is without fractions.
func duration(d time.Duration) string {
	if d%time.Second == 0 {
		return fmt.Sprintf("%ds", d/time.Second)
	}
	return fmt.Sprintf("%dms", d.Milliseconds())
}

func scrapeConfigs(setup *config.Setup, mesh *config.Mesh) []scrapeConfig {
	interval := duration(mesh.Prometheus.ScrapeInterval.Duration)
	var configs []scrapeConfig
	for _, j := range jobs(setup, mesh) {
		_, component := j.selects()
		pods := discovery{Role: "pod", Selectors: []selector{{Role: "pod", Label: names.LabelNamespace + "=" + setup.Namespace + "," + component}}}
		if j.namespaces != nil {
			pods.Namespaces = &nameList{j.namespaces}
		}
		port := rule{Action: "keep", SourceLabels: []string{podMeta + "container_port_name"}, Regex: j.port}
		configs = append(configs, scrapeConfig{
			// One Prometheus may scrape several control planes, and its jobs need names of their own.
			Name: j.name + "/" + setup.Namespace, Interval: interval, Timeout: interval,
			Discovery: []discovery{pods}, TargetRules: append([]rule{port}, j.targetRules...), SeriesRules: j.seriesRules,
		})
	}
	return configs
}

// Jobs returns the scrape_configs to add to a Prometheus's own, as YAML.
func Jobs(setup *config.Setup, mesh *config.Mesh) ([]byte, error) {
	return yaml.Marshal(prometheusFile{ScrapeConfigs: scrapeConfigs(setup, mesh)})
}

// Config returns the whole configuration of linkerd-prometheus.
func Config(setup *config.Setup, mesh *config.Mesh, ruleFile string) ([]byte, error) {
	file := prometheusFile{
		Global:    &global{EvaluationInterval: duration(3 * mesh.Prometheus.ScrapeInterval.Duration)},
		RuleFiles: []string{ruleFile}, ScrapeConfigs: scrapeConfigs(setup, mesh),
	}
	if len(mesh.Prometheus.Alertmanagers) > 0 {
		file.Alerting = &alerting{[]alertmanager{{[]staticConfig{{mesh.Prometheus.Alertmanagers}}}}}
	}
	return yaml.Marshal(file)
}
