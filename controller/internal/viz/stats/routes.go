package stats

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/common/model"

	"example.com/linkerd/internal/viz/metricsapi"
	"example.com/linkerd/internal/viz/scrape"
)

type route struct {
	object          metricsapi.Object
	authority, name string
}

// A link is what the routes of a query share their encryption with: an object, the Service that it calls, or both.
type link struct{ object, service metricsapi.Object }

// Routes describes the routes that proxies have seen. A Service's are as its meshed clients see them, after retries.
func (r *Reader) Routes(ctx context.Context, q metricsapi.Query) ([]metricsapi.RouteStat, error) {
	b, l := r.newBatch(ctx, q), level(q.Kind)
	proxies, ofService := b.job(scrape.ProxyJob), q.Kind == metricsapi.KindService
	own := proxies.in(scrape.Namespace, q.Namespace)
	service := []string{peerPrefix + scrape.Namespace, peerPrefix + metricsapi.KindService}

	routes, links, mutual := measure{series: own.and(inbound), by: l.labels("")}, measure{series: own.and(inbound, notProbe), by: l.labels("")}, mutualInbound
	switch {
	case ofService:
		routes = measure{series: proxies.and(outbound)}
		if q.Namespace != "" {
			routes.series = routes.series.and("dst=~" + strconv.Quote(`.+\.`+regexp.QuoteMeta(q.Namespace)+`\.svc\..+`))
		}
		links, mutual = measure{series: proxies.and(outbound).in(service[0], q.Namespace), by: service}, mutualOutbound
	case q.Outbound:
		routes.series = own.and(outbound)
		links, mutual = measure{series: routes.series, by: slices.Concat(routes.by, service)}, mutualOutbound
	}
	routes.family, routes.by = "route_", slices.Concat(routes.by, []string{"dst", "rt_route"})

	found, shares := rows[route, metricsapi.RouteStat]{}, map[link]*float64{}
	b.traffic(routes, "", func(metric model.Metric) *metricsapi.Traffic {
		return &found.at(route{l.object(metric, ""), string(metric["dst"]), string(metric["rt_route"])}).Traffic
	})
	b.each(b.share(links, mutual), func(metric model.Metric, value float64) {
		shares[link{l.object(metric, ""), serviceNamed(string(metric[model.LabelName(service[0])]), string(metric[model.LabelName(service[1])]))}] = rounded(value)
	})
	if err := b.group.Wait(); err != nil {
		return nil, err
	}
	compare := func(a, b route) int {
		return cmp.Or(compareObjects(a.object, b.object), cmp.Compare(a.authority, b.authority), cmp.Compare(a.name, b.name))
	}
	return found.sorted(compare, func(key route, stat *metricsapi.RouteStat) bool {
		stat.Object, stat.Authority, stat.Route = key.object, key.authority, cmp.Or(key.name, metricsapi.DefaultRoute)
		shared := link{object: key.object}
		if mutual == mutualOutbound {
			shared.service = serviceOf(key.authority)
		}
		if ofService {
			stat.Object = shared.service
		}
		if stat.RequestRate > 0 {
			stat.MTLSShare = shares[shared]
		}
		return q.Matches(stat.Object)
	}), nil
}

func serviceNamed(namespace, name string) metricsapi.Object {
	if name == "" {
		return metricsapi.Object{}
	}
	return metricsapi.Object{Namespace: namespace, Kind: metricsapi.KindService, Name: name}
}

// serviceOf reads [POD.]SERVICE.NAMESPACE.svc.DOMAIN:PORT.
func serviceOf(authority string) metricsapi.Object {
	labels := strings.Split(authority, ".")
	for i := 2; i < len(labels); i++ {
		if labels[i] == "svc" {
			return serviceNamed(labels[i-1], labels[i-2])
		}
	}
	return metricsapi.Object{}
}
