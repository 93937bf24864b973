package stats

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"

	"example.com/linkerd/internal/viz/metricsapi"
)

// A series is a counter's growth in the window. Its labels are written as name=value, with spaces between.
type series struct {
	metric, labels string
	count          float64
}

// A fixedPrometheus answers a query for a counter with the series that its first selector matches. test/node/viz runs the PromQL itself.
type fixedPrometheus struct {
	promv1.API

	series []series
}

func (p fixedPrometheus) Query(_ context.Context, query string, _ time.Time, _ ...promv1.Option) (model.Value, promv1.Warnings, promv1.Infos, error) {
	first, found := regexp.MustCompile(`(\w+)\{(.*?)\}`).FindStringSubmatch(query), model.Vector{}
	for _, s := range p.series {
		metric := model.Metric{"job": "linkerd-proxy", "control_plane_ns": "linkerd"}
		for pair := range strings.FieldsSeq(s.labels) {
			name, value, _ := strings.Cut(pair, "=")
			metric[model.LabelName(name)] = model.LabelValue(value)
		}
		if metric["client_id"] != "" {
			metric[mutualLabel] = "true"
		}
		matched := s.metric == first[1]
		for _, m := range regexp.MustCompile(`(\w+)(=~|!~|!=|=)"(.*?)"`).FindAllStringSubmatch(first[2], -1) {
			pattern := regexp.QuoteMeta(m[3])
			if strings.HasSuffix(m[2], "~") {
				pattern = strings.ReplaceAll(m[3], `\\`, `\`)
			}
			matched = matched && regexp.MustCompile("^(?:"+pattern+")$").MatchString(string(metric[model.LabelName(m[1])])) != (m[2][0] == '!')
		}
		if matched {
			found = append(found, &model.Sample{Metric: metric, Value: model.SampleValue(s.count)})
		}
	}
	return found, nil, nil, nil
}

// readerOf has a bare pod for each ServiceAccount, of the same name.
func readerOf(all ...series) *Reader {
	return &Reader{
		ControlPlane: "linkerd", ClusterDomain: "cluster.local", Clock: clock.RealClock{}, Prometheus: fixedPrometheus{series: all},
		Pods: func(_ context.Context, namespace, account string) ([]metav1.PartialObjectMetadata, error) {
			if account == "" {
				return nil, nil
			}
			return []metav1.PartialObjectMetadata{{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: account}}}, nil
		},
	}
}

const (
	atAPI = "namespace=shop workload_kind=pod workload=api target_port=80 "
	toAPI = " direction=outbound tls=true dst_namespace=shop dst_workload_kind=pod dst_workload=api dst_service=api authority=api.shop.svc.cluster.local "
	ofAPI = " parent_kind=Service parent_namespace=shop parent_name=api parent_port=80 "
)

func caller(name string) string { return "namespace=shop workload_kind=pod workload=" + name }

func identity(name string) string {
	return "client_id=" + name + ".shop.serviceaccount.identity.linkerd.cluster.local"
}

func summary(t metricsapi.Traffic) string {
	success := "-"
	if t.SuccessRate != nil {
		success = fmt.Sprint(*t.SuccessRate)
	}
	return fmt.Sprintf("requests=%d success=%s refused=%d", t.Requests, success, t.Refused)
}

func TestEdgesTellRefusalsAndCallersFromLookalikes(t *testing.T) {
	const forbidden = "status_code=403 classification=success"
	probe := series{"inbound_http_authz_allow_total", atAPI + "route_kind=default route_name=probe", 60}
	bytes := series{"tcp_read_bytes_total", atAPI + "direction=inbound peer=src", 900}
	for name, test := range map[string]struct {
		series []series
		want   string
	}{
		"an application's own 403 is no refusal, though its proxy refuses another caller": {[]series{
			{"response_total", caller("a") + toAPI + forbidden, 10}, {"response_total", caller("b") + toAPI + forbidden, 10},
			{"inbound_http_authz_deny_total", atAPI + identity("a"), 9},
		}, "pod/a requests=10 success=0 refused=10; pod/b requests=10 success=1 refused=0; "},
		"only as many as the server refused": {[]series{
			{"response_total", caller("a") + toAPI + forbidden, 10}, {"inbound_http_authz_deny_total", atAPI + identity("a"), 2},
		}, "pod/a requests=10 success=0.8 refused=2; "},
		"a refused caller that is not scraped": {[]series{{"inbound_http_authz_deny_total", atAPI + identity("a.b"), 5}},
			"serviceaccount/a.b requests=5 success=0 refused=5; "},
		"HTTP probes": {[]series{probe, bytes}, ""},
		"TCP probes":  {[]series{{"tcp_open_total", bytes.labels, 60}, {"inbound_tcp_authz_allow_total", atAPI, 60}}, ""},
		"other data among HTTP probes": {[]series{probe, bytes, {"inbound_tcp_authz_allow_total", atAPI, 1}},
			"plaintext requests=0 success=- refused=0; "},
		"a user's route that is named probe": {[]series{probe, {"inbound_http_authz_allow_total", atAPI + "route_kind=HTTPRoute route_name=probe", 1}},
			"plaintext requests=0 success=- refused=0; "},
	} {
		edges, err := readerOf(test.series...).Edges(t.Context(), metricsapi.Query{Namespace: "shop", Window: time.Minute})
		var got strings.Builder
		for _, e := range edges {
			from := map[bool]string{true: "plaintext"}[e.Plaintext]
			if e.From != nil {
				from += e.From.Kind + "/" + e.From.Name
			}
			fmt.Fprintf(&got, "%s %s; ", from, summary(e.Traffic))
		}
		if err != nil || got.String() != test.want {
			t.Errorf("%s: got %q, %v; want %q", name, got.String(), err, test.want)
		}
	}
}

func TestRoutesOfBothPaths(t *testing.T) {
	const statuses = httpFamily + requestStatuses
	grpcFailure := series{"response_total", caller("a") + toAPI + "status_code=200 grpc_status=14 classification=failure", 10}
	for name, test := range map[string]struct {
		series []series
		want   string
	}{
		"a profile's route is one row": {[]series{
			{statuses, caller("a") + ofAPI + "route_kind=ServiceProfile route_namespace=shop route_name=r http_status=500", 10},
			{"route_response_total", caller("b") + " direction=outbound dst=api.shop.svc.cluster.local:80 rt_route=r classification=success", 30},
		}, "ServiceProfile r requests=40 success=0.75 refused=0; "},
		"a lone HTTP route takes the gRPC status from its endpoints": {[]series{
			{statuses, caller("a") + ofAPI + "route_kind=default route_name=http http_status=200", 10}, grpcFailure,
		}, "default [default] requests=10 success=0 refused=0; "},
		"several cannot": {[]series{
			{statuses, caller("a") + ofAPI + "route_kind=HTTPRoute route_name=x http_status=200", 5},
			{statuses, caller("a") + ofAPI + "route_kind=HTTPRoute route_name=y http_status=200", 5}, grpcFailure,
		}, "HTTPRoute x requests=5 success=- refused=0; HTTPRoute y requests=5 success=- refused=0; "},
	} {
		routes, err := readerOf(test.series...).Routes(t.Context(), metricsapi.Query{Namespace: "shop", Kind: metricsapi.KindService, Window: time.Minute})
		var got strings.Builder
		for _, r := range routes {
			fmt.Fprintf(&got, "%s %s %s; ", r.Kind, r.Route, summary(r.Traffic))
		}
		if err != nil || got.String() != test.want {
			t.Errorf("%s: got %q, %v; want %q", name, got.String(), err, test.want)
		}
	}
}

// The caller's access is to the query's namespace, so no parameter may reach calls that have neither end there.
func TestNoParameterLeavesTheNamespace(t *testing.T) {
	r := readerOf(series{"response_total", caller("a") + toAPI + "pod=a dst_pod=api classification=success", 10})
	shop := &metricsapi.Object{Namespace: "shop"}
	for _, q := range []metricsapi.Query{{From: shop}, {To: shop}, {Kind: metricsapi.KindService, From: shop},
		{Kind: metricsapi.KindPod, To: shop, Owner: &metricsapi.Object{Namespace: "shop", Kind: "pod", Name: "a"}}} {
		for namespace, want := range map[string]int{"shop": 1, "office": 0} {
			q.Namespace, q.Window = namespace, time.Minute
			if stats, err := r.Workloads(t.Context(), q); err != nil || len(stats) != want {
				t.Errorf("%+v: got %+v, %v", q, stats, err)
			}
		}
	}
}
