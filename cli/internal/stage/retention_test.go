package stage_test

import (
	"regexp"
	"testing"
	"time"

	"github.com/prometheus/common/model"
)

func TestPrometheusCanReadItsRetention(t *testing.T) {
	t.Parallel()
	flag := regexp.MustCompile(`retention\.time=(\S+)`)
	for text, want := range map[string]time.Duration{"7d": 168 * time.Hour, "1.5h": 90 * time.Minute, "30m1000h": 60030 * time.Minute} {
		chosen := "{viz: true, prometheus: {retention: " + text + "}}"
		for _, rendered := range []result{cli(t, "control-plane", chosen), helm(t, "control-plane", chosen)} {
			given := flag.FindStringSubmatch(rendered.ok())[1]
			if got, err := model.ParseDuration(given); err != nil || time.Duration(got) != want {
				t.Errorf("%s became %s: %v", text, given, err)
			}
		}
	}
}
