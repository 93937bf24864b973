package bench_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
	"example.com/linkerd/test/harness"
)

const (
	inFlight = 16
	// The servers take turns, so that a change in the machine's speed touches them alike.
	rounds, reviewsPerRound, peerReviewsPerRound = 5, 5000, 100

	injectorHost = "linkerd-proxy-injector." + home + ".svc"
)

func BenchmarkAdmission(b *testing.B) {
	c := harness.Start(b)
	install(b, c)
	ours := startInjector(b, c)
	floor, peer := startFloor(b, must(ours.review(b.Context(), 0))), startPeerInjector(b, c)
	calls := func() []harness.Request {
		all := c.Audit(b, harness.Request{User: "system:serviceaccount:" + home + ":" + names.Workload(names.Injector)})
		// The injector probes the API server on a timer, however many pods arrive.
		return slices.DeleteFunc(all, func(request harness.Request) bool { return request.URI == "/livez" })
	}
	before := len(calls())
	var o, f, p cost
	for range rounds {
		o.add(ours.load(b, reviewsPerRound))
		f.add(floor.load(b, reviewsPerRound))
		if peer != nil {
			p.add(peer.load(b, peerReviewsPerRound))
		}
	}
	figure{what: "server CPU per admission", unit: "ms", value: o.cpuEach(), target: 2 * f.cpuEach(), floor: f.cpuEach(), peer: p.cpuEach()}.show()
	figure{what: "99th percentile of latency", unit: "ms", value: o.slowest(), floor: f.slowest(), peer: p.slowest()}.show()
	if during := calls()[before:]; len(during) > 0 {
		b.Errorf("the injector made %d API requests during the load, from %+v to %+v", len(during), during[0], during[len(during)-1])
	}
}

func BenchmarkInjectorMemory(b *testing.B) {
	c := harness.Start(b)
	install(b, c)
	peak := func(w *webhook, reviews int) float64 {
		if w == nil {
			return 0
		}
		defer w.Kill()
		w.load(b, reviews)
		return peakMiB(w.PID())
	}
	const reviews, peerReviews = rounds * reviewsPerRound, rounds * peerReviewsPerRound

	first := startInjector(b, c)
	m, patch := admitModel(b, c), must(first.review(b.Context(), 0))
	figure{
		what: "injector's peak, empty cluster", unit: "MiB", value: peak(first, reviews), target: 40,
		floor: peak(startFloor(b, patch), reviews), peer: peak(startPeerInjector(b, c), peerReviews),
	}.show()
	c.Store(b, copies(bigPods, m.podCopy)...)
	c.Store(b, copies(bigPods, m.deploymentCopy)...)
	figure{
		what: "injector's peak, 10,000 pods and 10,000 Deployments", unit: "MiB", value: peak(startInjector(b, c), reviews), target: 40,
		peer: peak(startPeerInjector(b, c), peerReviews),
	}.show()
}

// A webhook is a running server, and a client that keeps connections to it as the API server does.
type webhook struct {
	*harness.Process

	url    string
	client *http.Client
	// fixed says that the patch does not depend on the pod.
	fixed bool
	sent  atomic.Int64
}

func connect(b *testing.B, p *harness.Process, url string, roots ...*x509.Certificate) *webhook {
	b.Helper()
	transport := &http.Transport{
		TLSClientConfig: &tls.Config{ServerName: injectorHost, RootCAs: pki.Pool(roots...)}, MaxIdleConnsPerHost: inFlight,
	}
	w := &webhook{Process: p, url: url + "?timeout=10s", client: &http.Client{Transport: transport, Timeout: time.Minute}}
	harness.Eventually(b, "an answer from "+url, func() error {
		_, err := w.review(b.Context(), 0)
		return err
	})
	return w
}

func startInjector(b *testing.B, c *harness.Cluster) *webhook {
	b.Helper()
	injector := start(b, c, names.Injector)
	configuration := must(c.Admin.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().
		Get(b.Context(), names.MutatingWebhook(home), metav1.GetOptions{}))
	return connect(b, injector.Process, "https://"+injector.Addr+names.PathInject, must(pki.ParseCerts(configuration.Webhooks[0].ClientConfig.CABundle))...)
}

func startFloor(b *testing.B, patch []byte) *webhook {
	b.Helper()
	root, cert, key := servingPair()
	addr := harness.FreeAddr(b)
	p := harness.NoCluster(b).Start(b, harness.Build(b, "./test/bench/floor", ""),
		"--addr", addr, "--cert", writeFile(b, cert), "--key", writeFile(b, key), "--patch", writeFile(b, patch))
	w := connect(b, p, "https://"+addr+"/", root)
	w.fixed = true
	return w
}

// reviewText takes the pod's number, its proxy's memory limit and its port.
const reviewText = `{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1","request":{"uid":"%[1]d",` +
	`"kind":{"group":"","version":"v1","kind":"Pod"},"resource":{"group":"","version":"v1","resource":"pods"},` +
	`"namespace":"default","operation":"CREATE","userInfo":{"username":"bench"},"dryRun":false,"oldObject":null,` +
	`"object":{"kind":"Pod","apiVersion":"v1","metadata":{"generateName":"web-%[1]d-","namespace":"default","labels":{"app":"web-%[1]d"},` +
	`"annotations":{"linkerd.io/inject":"enabled","config.linkerd.io/proxy-memory-limit":"%[2]s"}},` +
	`"spec":{"volumes":[{"name":"token","projected":{"sources":[{"serviceAccountToken":{"expirationSeconds":3607,"path":"token"}}]}}],` +
	`"containers":[{"name":"app","image":"registry.example.com/web:%[1]d","ports":[{"name":"http","containerPort":%[3]d,"protocol":"TCP"}],` +
	`"env":[{"name":"ROLE","value":"web-%[1]d"}],"resources":{"requests":{"cpu":"10m","memory":"16Mi"}},` +
	`"volumeMounts":[{"name":"token","readOnly":true,"mountPath":"/var/run/secrets/kubernetes.io/serviceaccount"}],` +
	`"readinessProbe":{"httpGet":{"path":"/healthz","port":"http","scheme":"HTTP"}}}],` +
	`"restartPolicy":"Always","dnsPolicy":"ClusterFirst","serviceAccountName":"default"},"status":{}}}}`

// review sends pod number i, and returns a patch that is that pod's own.
func (w *webhook) review(ctx context.Context, i int64) ([]byte, error) {
	limit := fmt.Sprint(100+i%900, "Mi")
	request := must(http.NewRequestWithContext(ctx, http.MethodPost, w.url, bytes.NewReader(fmt.Appendf(nil, reviewText, i, limit, 10000+i%20000))))
	request.Header.Set("Content-Type", "application/json")
	response, err := w.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, err
	}
	review := admissionv1.AdmissionReview{Response: &admissionv1.AdmissionResponse{}}
	if err := json.Unmarshal(body, &review); err != nil {
		return nil, fmt.Errorf("%s: %.200s: %w", response.Status, body, err)
	}
	if answer := review.Response; string(answer.UID) != fmt.Sprint(i) || !answer.Allowed || !w.fixed && !bytes.Contains(answer.Patch, []byte(`"`+limit+`"`)) {
		return nil, fmt.Errorf("pod %d did not get a proxy with the limit %s: %.300s", i, limit, body)
	}
	return review.Response.Patch, nil
}

// A cost is the server's CPU time for some reviews, and how long each took.
type cost struct {
	cpu       time.Duration
	latencies []time.Duration
}

func (w *webhook) load(b *testing.B, reviews int) cost {
	b.Helper()
	latencies, before := make([]time.Duration, reviews), cpuTime(w.PID())
	var group errgroup.Group
	group.SetLimit(inFlight)
	for i := range latencies {
		group.Go(func() error {
			began := time.Now()
			_, err := w.review(b.Context(), w.sent.Add(1))
			latencies[i] = time.Since(began)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		b.Fatal(err)
	}
	return cost{cpuTime(w.PID()) - before, latencies}
}

func (c *cost) add(more cost) {
	c.cpu, c.latencies = c.cpu+more.cpu, append(c.latencies, more.latencies...)
}

func (c *cost) cpuEach() float64 { return ms(c.cpu) / float64(max(len(c.latencies), 1)) }

func (c *cost) slowest() float64 {
	if len(c.latencies) == 0 {
		return 0
	}
	return ms(percentile(c.latencies, 99))
}
