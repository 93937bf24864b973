package tap_test

import (
	"encoding/hex"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/encoding/protojson"

	"example.com/linkerd/test/harness"
)

// applicationSpan is the client's own span, in the manual too.
const applicationSpan = "b7ad6b7169203331"

type span struct {
	*tracepb.Span
	resource map[string]string
}

// spans returns what the collector has of one trace.
func (m mesh) spans(t *testing.T, trace string) (all []span) {
	t.Helper()
	for line := range strings.Lines(m.Admin.Kubectl(t, "logs", "-n", "tracing", "deploy/collector", "-c", "app").OK()) {
		var export tracepb.TracesData
		if protojson.Unmarshal([]byte(line), &export) != nil {
			continue // The last line may be unfinished.
		}
		for _, batch := range export.GetResourceSpans() {
			resource := map[string]string{}
			for _, attribute := range batch.GetResource().GetAttributes() {
				resource[attribute.GetKey()] = attribute.GetValue().GetStringValue()
			}
			for _, scope := range batch.GetScopeSpans() {
				for _, s := range scope.GetSpans() {
					if hex.EncodeToString(s.GetTraceId()) == trace {
						all = append(all, span{s, resource})
					}
				}
			}
		}
	}
	return all
}

// awaitChain returns four spans that descend one from another, and the first from the application's.
func (m mesh) awaitChain(t *testing.T, trace string) (chain []span) {
	t.Helper()
	harness.Eventually(t, "the spans of both proxies", func() error {
		all, parent := m.spans(t, trace), applicationSpan
		chain = nil
		for range all {
			for _, s := range all {
				if hex.EncodeToString(s.GetParentSpanId()) == parent {
					chain, parent = append(chain, s), hex.EncodeToString(s.GetSpanId())
				}
			}
		}
		if len(chain) != 4 {
			return fmt.Errorf("%d of %d spans descend from the application's: %v", len(chain), len(all), all)
		}
		return nil
	})
	return chain
}

func (m mesh) testTracing(t *testing.T) {
	w3c, b3, unsampled := strings.Repeat("1a", 16), strings.Repeat("2b", 16), strings.Repeat("3c", 16)
	send := func(headers ...string) (received string) {
		command := []string{"wget", "-qO-", "http://api/headers"}
		for _, header := range headers {
			command = append(command, "--header", header)
		}
		return m.Exec(t, shop, "deploy/front", "app", command...).OK()
	}
	harness.Eventually(t, "the server", func() error { return m.Exec(t, shop, "deploy/front", "app", "/testapp", "load", "http://api/").Err() })
	send("traceparent: 00-" + unsampled + "-" + applicationSpan + "-00")
	received := send("traceparent: 00-" + w3c + "-" + applicationSpan + "-01")
	send("x-b3-traceid: "+b3, "x-b3-spanid: "+applicationSpan, "x-b3-sampled: 1")
	m.replay(t, "docs/tracing.md")

	describe := func(chain []span) (lines []string) {
		for _, s := range chain {
			lines = append(lines, fmt.Sprint(s.resource["service.name"], " ", s.resource["app"], " ", s.GetKind()))
		}
		return lines
	}
	chain := m.awaitChain(t, w3c)
	want := []string{"front front SPAN_KIND_SERVER", "front front SPAN_KIND_CLIENT", "api api SPAN_KIND_SERVER", "api api SPAN_KIND_CLIENT"}
	if diff := cmp.Diff(want, describe(chain)) + cmp.Diff(want, describe(m.awaitChain(t, b3))); diff != "" {
		t.Error(diff)
	}
	t.Logf("the first span: %v", chain[0])
	wantAll(t, received, "Traceparent: 00-"+w3c+"-"+hex.EncodeToString(chain[3].GetSpanId())+"-01")
	front := m.ReadyPods(t, shop, "app=front", 1)[0]
	for key, want := range map[string]string{
		"k8s.pod.ip": front.Status.PodIP, "k8s.pod.uid": string(front.UID), "k8s.container.name": "linkerd-proxy", "team": "$(_pod_sa) & co",
	} {
		if got := chain[0].resource[key]; got != want {
			t.Errorf("the attribute %s is %q, want %q", key, got, want)
		}
	}
	// That request came first, so its spans would have arrived by now.
	if spans := m.spans(t, unsampled); len(spans) > 0 {
		t.Errorf("a trace that is not sampled has spans: %v", spans)
	}
	example := regexp.MustCompile(`traceparent: 00-(\w+)-`).FindStringSubmatch(harness.ReadFile(t, "docs/tracing.md"))[1]
	if got := describe(m.awaitChain(t, example))[3]; got != "linkerd-proxy server SPAN_KIND_CLIENT" {
		t.Errorf("the last span of the manual's example is %s", got)
	}
}
