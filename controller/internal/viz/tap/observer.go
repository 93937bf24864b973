package tap

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	pb "github.com/linkerd/linkerd2-proxy-api/go/tap"
	"google.golang.org/grpc/status"

	"example.com/linkerd/controller/internal/live"
	"example.com/linkerd/internal/viz/tapapi"
)

const (
	retryInterval = 500 * time.Millisecond
	// failuresToReport lets a proxy that has just started or is about to stop fail unremarked.
	failuresToReport = 3
	// answerTimeout is how long a proxy may take to accept a call. A frozen one never would.
	answerTimeout = 10 * time.Second
	// maxCalls bounds the calls to one proxy that stay open for the end of a slow request.
	maxCalls = 32
)

// An observer taps one proxy for one session.
//
// A call to the proxy reports a fixed number of requests, and ends when the last of those does. That may take hours, so the
// observer makes the next call as soon as the requests have all begun and the rate allows, and reads the earlier ones to their ends.
type observer struct {
	*session
	proxy proxy
	stop  context.CancelFunc

	mu        sync.Mutex
	connected bool
	failures  int
	lastErr   error
}

// state says whether the proxy is being tapped, and if it ought to be and has failed for a while, why not.
func (o *observer) state(serving bool) (connected bool, problem string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !serving {
		o.failures = 0
	}
	if o.failures >= failuresToReport {
		problem = unreachable(o.proxy, o.lastErr)
	}
	return o.connected, problem
}

func unreachable(p proxy, err error) string {
	return fmt.Sprintf("the proxy does not accept a tap on port %d (%.200s); a NetworkPolicy must let linkerd-tap reach that port",
		p.addr.Port(), status.Convert(err).Message())
}

// record notes the outcome of an attempt. It keeps the error that is being reported, as the next may differ only in a port number.
func (o *observer) record(err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.connected = err == nil
	if o.connected {
		o.failures = 0
	} else if o.failures < failuresToReport {
		o.failures, o.lastErr = o.failures+1, err
	}
}

func (o *observer) run(ctx context.Context) {
	for ctx.Err() == nil {
		o.record(o.observe(ctx))
		live.Sleep(ctx, o.server.app.Clock, retryInterval)
	}
}

// A call is one stream of events from the proxy.
type call struct {
	cancel context.CancelFunc
	// spent receives nil when the call will report no more new requests, or else why it broke.
	spent chan error
	done  <-chan struct{}
}

// observe uses one connection until it fails or ctx ends.
func (o *observer) observe(ctx context.Context) error {
	conn, err := o.server.dial(o.proxy.addr.String(), o.proxy.identity)
	if err != nil {
		return err
	}
	var readers sync.WaitGroup
	defer readers.Wait()
	defer conn.Close()
	var calls []call
	for clock := o.server.app.Clock; ctx.Err() == nil; {
		limit, period := o.allowance()
		began := clock.Now()
		stream, cancel, err := open(ctx, pb.NewTapClient(conn), o.request(limit))
		if err != nil {
			return err
		}
		o.record(nil)
		current := call{cancel: cancel, spent: make(chan error, 1), done: stream.Context().Done()}
		readers.Go(func() { o.read(stream, current, limit) })
		calls = append(slices.DeleteFunc(calls, call.ended), current)
		if len(calls) > maxCalls {
			calls[0].cancel()
		}
		if err := <-current.spent; err != nil {
			return err
		}
		if rest := period - clock.Since(began); rest > 0 {
			o.limited()
			live.Sleep(ctx, clock, rest)
		}
	}
	return ctx.Err()
}

func (c call) ended() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

func (o *observer) request(limit uint32) *pb.ObserveRequest {
	request := &pb.ObserveRequest{Limit: limit, Match: o.match}
	// Without the permission, headers never leave the proxy.
	if o.query.Detail != tapapi.Requests {
		request.Extract = &pb.ObserveRequest_Extract{Extract: &pb.ObserveRequest_Extract_Http_{Http: &pb.ObserveRequest_Extract_Http{
			Extract: &pb.ObserveRequest_Extract_Http_Headers_{Headers: &pb.ObserveRequest_Extract_Http_Headers{}},
		}}}
	}
	return request
}

// open returns a call that the proxy has accepted, and the function that ends it.
func open(ctx context.Context, client pb.TapClient, request *pb.ObserveRequest) (pb.Tap_ObserveClient, context.CancelFunc, error) {
	ctx, cancel := context.WithCancel(ctx)
	timeout := time.AfterFunc(answerTimeout, cancel)
	stream, err := client.Observe(ctx, request)
	if err == nil {
		// A refusal comes with no headers, and only a read returns it.
		if headers, _ := stream.Header(); headers == nil {
			_, err = stream.Recv()
		}
	}
	if !timeout.Stop() {
		err = fmt.Errorf("no answer in %s", answerTimeout)
	}
	if err != nil {
		cancel()
		return nil, nil, err
	}
	return stream, cancel, nil
}

// read passes a call's events on. It never waits for the user, so the proxy's own buffer stays empty.
func (o *observer) read(stream pb.Tap_ObserveClient, c call, limit uint32) {
	defer c.cancel()
	base, spent := o.bases.Add(1), false
	for {
		event, err := stream.Recv()
		if err != nil {
			if errors.Is(err, io.EOF) {
				err = nil
			}
			if !spent {
				c.spent <- err
			}
			return
		}
		if converted := o.converter.event(event, base); converted != nil {
			o.out.event(converted)
		}
		if start := event.GetHttp().GetRequestInit(); start != nil && !spent && start.GetId().GetStream()+1 >= uint64(limit) {
			spent = true
			c.spent <- nil
		}
	}
}
