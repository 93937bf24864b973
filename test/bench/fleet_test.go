package bench_test

import (
	"bytes"
	"context"
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	destinationpb "github.com/linkerd/linkerd2-proxy-api/go/destination"
	inboundpb "github.com/linkerd/linkerd2-proxy-api/go/inbound"
	outboundpb "github.com/linkerd/linkerd2-proxy-api/go/outbound"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/internal/proxyapi"
)

const (
	streamsPerProxy = 5
	// patience bounds each wait for all the proxies.
	patience = 3 * time.Minute

	getEndpoints  = destinationpb.Destination_Get_FullMethodName
	getProfile    = destinationpb.Destination_GetProfile_FullMethodName
	watchOutbound = outboundpb.OutboundPolicies_Watch_FullMethodName
	watchInbound  = inboundpb.InboundServerPolicies_WatchPort_FullMethodName
)

// A dialer opens a proxy's connections. Like the stock proxy, it has one for discovery and one for policy.
type dialer func() (discovery, policy *grpc.ClientConn)

// A fleet stands in for the proxies of an estate's first pods. It decodes no message, so as to leave the CPU to the server.
type fleet struct {
	ctx  context.Context
	stop context.CancelFunc
	size int

	// updates counts the messages after each stream's first.
	updates atomic.Int64
	awaited atomic.Pointer[news]

	// Once standby is set, a stream that ends is opened again on its connection's standby, and then reports to moved.
	standby atomic.Pointer[standbys]
	moved   chan struct{}
	refused atomic.Int64
}

type standbys = map[*grpc.ClientConn]*grpc.ClientConn

// news is a change that every proxy is about to hear of, on its stream of one method.
type news struct {
	method string
	mark   []byte
	heard  chan time.Time
}

// A question is one stream of a proxy. Its first answer must have the text so many times at least.
type question struct {
	method  string
	request proto.Message
	text    string
	times   int
}

// questions returns what proxy i asks: two things about one of the first Services, two about Service 0, and one about its own port.
func (e *estate) questions(i, services int) [streamsPerProxy]question {
	pod, own := e.pod(i), i%services
	token := fmt.Sprintf(`{"ns":%q,"nodeName":%q,"pod":%q}`, pod.Namespace, pod.Spec.NodeName, pod.Name)
	workload := fmt.Sprintf(`{"ns":%q,"pod":%q}`, pod.Namespace, pod.Name)
	endpoints := func(service int) question {
		path := fmt.Sprintf("%s.%s.svc.cluster.local:80", serviceName(service), e.namespaceOf(service))
		return question{getEndpoints, &destinationpb.GetDestination{Path: path, ContextToken: token}, meshIdentity("default", e.namespaceOf(service)), podsPerService}
	}
	shared := &outboundpb.TrafficSpec_Addr{Addr: proxyapi.TCPAddress(netip.MustParseAddrPort(serviceIP(0) + ":80"))}
	return [...]question{
		{getProfile, &destinationpb.GetDestination{Path: serviceIP(own) + ":80", ContextToken: token}, serviceName(own), 1},
		endpoints(max(own, 1)),
		endpoints(0),
		{watchOutbound, &outboundpb.TrafficSpec{SourceWorkload: workload, Target: shared}, markPrefix, 1},
		{watchInbound, &inboundpb.PortSpec{Workload: workload, Port: 8080}, markPrefix, 1},
	}
}

// profileOf asks which pod has this one's address.
func profileOf(pod *corev1.Pod) question {
	return question{getProfile, &destinationpb.GetDestination{Path: pod.Status.PodIP + ":8080"}, pod.Name, 1}
}

// connectFleet returns when each of so many proxies has its first answers. Between them they call the first Services.
func (e *estate) connectFleet(b *testing.B, dial dialer, size, services int) *fleet {
	b.Helper()
	f := &fleet{size: size, moved: make(chan struct{}, size*streamsPerProxy)}
	f.ctx, f.stop = context.WithCancel(b.Context())
	defer time.AfterFunc(patience, f.stop).Stop()
	var group errgroup.Group
	group.SetLimit(inFlight)
	for i := range size {
		group.Go(func() error {
			discovery, policy := dial()
			context.AfterFunc(f.ctx, func() { _, _ = discovery.Close(), policy.Close() })
			for _, q := range e.questions(i, services) {
				conn := discovery
				if q.method == watchOutbound || q.method == watchInbound {
					conn = policy
				}
				stream, err := f.ask(conn, q)
				if err != nil {
					return err
				}
				go f.follow(conn, q, stream)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		b.Fatal(err)
	}
	return f
}

func (f *fleet) ask(conn *grpc.ClientConn, q question) (grpc.ClientStream, error) {
	codec := grpc.ForceCodecV2(undecoded{encoding.GetCodecV2(grpcproto.Name)})
	stream, err := conn.NewStream(f.ctx, &grpc.StreamDesc{ServerStreams: true}, q.method, codec)
	if err != nil {
		return nil, err
	}
	// An error in sending also ends the stream, and RecvMsg gives the reason.
	_, _ = stream.SendMsg(q.request), stream.CloseSend()
	var answer []byte
	if err := stream.RecvMsg(&answer); err != nil {
		return nil, fmt.Errorf("%s %v: %w", q.method, q.request, err)
	}
	if bytes.Count(answer, []byte(q.text)) < q.times {
		return nil, fmt.Errorf("%s %v: want %q %d times in the answer %q", q.method, q.request, q.text, q.times, answer)
	}
	return stream, nil
}

func (f *fleet) follow(conn *grpc.ClientConn, q question, stream grpc.ClientStream) {
	for stream != nil {
		f.listen(q, stream)
		standby := f.standby.Load()
		if standby == nil || f.ctx.Err() != nil {
			return
		}
		var err error
		conn = (*standby)[conn]
		if stream, err = f.ask(conn, q); err != nil && f.ctx.Err() == nil && f.refused.Add(1) == 1 {
			fmt.Println("the first stream to be refused:", err)
		}
		f.moved <- struct{}{}
	}
}

// listen returns when the stream ends.
func (f *fleet) listen(q question, stream grpc.ClientStream) {
	var message []byte
	var told *news
	for stream.RecvMsg(&message) == nil {
		f.updates.Add(1)
		if n := f.awaited.Load(); n != nil && n != told && n.method == q.method && bytes.Contains(message, n.mark) {
			told = n
			n.heard <- time.Now()
		}
	}
}

// timeChange returns how long after the start of a write 99% of the proxies had a message with the mark. It waits for them all.
func (f *fleet) timeChange(b *testing.B, method, mark string, write func()) time.Duration {
	b.Helper()
	n := &news{method: method, mark: []byte(mark), heard: make(chan time.Time, f.size)}
	f.awaited.Store(n)
	began, timeout := time.Now(), time.After(patience)
	var writing sync.WaitGroup
	writing.Go(write)
	defer writing.Wait()
	delays := make([]time.Duration, f.size)
	for i := range delays {
		select {
		case at := <-n.heard:
			delays[i] = at.Sub(began)
		case <-timeout:
			b.Fatalf("only %d proxies heard of a change on %s", i, method)
		}
	}
	return percentile(delays, 99)
}

// undecoded is a codec that receives a message as its bytes.
type undecoded struct{ encoding.CodecV2 }

func (undecoded) Unmarshal(data mem.BufferSlice, into any) error {
	message, _ := into.(*[]byte)
	*message = (*message)[:0]
	for _, part := range data {
		*message = append(*message, part.ReadOnlyData()...)
	}
	return nil
}
