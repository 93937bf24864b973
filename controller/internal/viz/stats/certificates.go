package stats

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"example.com/linkerd/internal/viz/metricsapi"
	"example.com/linkerd/internal/viz/scrape"
)

// Certificates describes those of the control plane, whose dates every handshake shows, and of the query's proxies.
func (r *Reader) Certificates(ctx context.Context, q metricsapi.Query) ([]metricsapi.CertificateStat, error) {
	b := r.newBatch(ctx, q)
	found := rows[string, metricsapi.CertificateStat]{}
	// The proxy's series have no certificate label.
	row := func(metric labels) *metricsapi.CertificateStat {
		return found.at(cmp.Or(metric.get("certificate"), metricsapi.ProxyCertificates))
	}
	dates := func(by, start, expiry string) {
		first := fmt.Sprintf("bottomk by (%s) (1, %s > 0)", by, expiry)
		b.each(fmt.Sprintf("min by (%s) (%s)", by, first), func(metric labels, value float64) { row(metric).NotAfter = time.Unix(int64(value), 0).UTC() })
		b.each(fmt.Sprintf("min by (%s) (%s and %s)", by, start, first),
			func(metric labels, value float64) { row(metric).NotBefore = time.Unix(int64(value), 0).UTC() })
	}
	controllers, proxies := b.job(scrape.ControllerJob), b.job(scrape.ProxyJob).in(scrape.Namespace, q.Namespace)
	dates("certificate", controllers.of("linkerd_certificate_start_timestamp_seconds"), controllers.of("linkerd_certificate_expiry_timestamp_seconds"))
	dates("job", proxies.of("control_identity_cert_refresh_timestamp_seconds"), proxies.of("control_identity_cert_expiration_timestamp_seconds"))
	b.each(sum([]string{"certificate"}, controllers.of("linkerd_certificate_refresh_failing")),
		func(metric labels, value float64) { row(metric).RefreshFailing = value > 0 })
	if err := b.group.Wait(); err != nil {
		return nil, err
	}
	return found.sorted(cmp.Compare, func(name string, stat *metricsapi.CertificateStat) bool {
		stat.Name = name
		return !stat.NotAfter.IsZero()
	}), nil
}
