package meshtls

import (
	"context"
	"log/slog"
	"runtime/debug"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"
	"k8s.io/utils/clock"

	"example.com/linkerd/controller/internal/offstack"
)

// Limits on a client.
const (
	// maxMessageSize bounds a request. A proxy's largest, Certify, is under 4 KiB.
	maxMessageSize = 64 << 10
	// maxStreams bounds the open calls of one connection. A proxy keeps about three for each address that it talks to.
	maxStreams = 30_000
	// requestTimeout bounds the handshake, and the time from the start of a call to the end of its request.
	requestTimeout = 10 * time.Second

	maxHeaderSize = 16 << 10
)

// A guard holds every call to the limits, and keeps a fault in one from ending the others.
type guard struct {
	running context.Context
	clock   clock.Clock
	log     *slog.Logger
}

// A call is what admit leaves for the interceptors, in the context under callKey.
type call struct {
	cancel context.CancelFunc
	// received stops the call's requestTimeout.
	received chan struct{}
}

type callKey struct{}

// admit refuses the call that is one too many. An HTTP/2 stream limit would make the proxy queue it for ever instead.
func (g *guard) admit(ctx context.Context, _ *tap.Info) (context.Context, error) {
	if client, ok := peer.FromContext(ctx); ok {
		if conn, ok := client.AuthInfo.(*connection); ok {
			if conn.streams.Load() >= maxStreams {
				return nil, status.Errorf(codes.ResourceExhausted, "this connection already has %d open calls", maxStreams)
			}
			conn.streams.Add(1)
			context.AfterFunc(ctx, func() { conn.streams.Add(-1) })
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	timer := g.clock.NewTimer(requestTimeout)
	received := make(chan struct{}, 1)
	go func() {
		defer timer.Stop()
		select {
		case <-timer.C():
			cancel()
		case <-received:
		case <-ctx.Done():
		}
	}()
	return context.WithValue(ctx, callKey{}, &call{cancel, received}), nil
}

func callOf(ctx context.Context) *call {
	admitted, _ := ctx.Value(callKey{}).(*call)
	return admitted
}

func markReceived(ctx context.Context) {
	select {
	case callOf(ctx).received <- struct{}{}:
	default:
	}
}

func (g *guard) unary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (_ any, err error) {
	defer g.contain(info.FullMethod, &err)
	markReceived(ctx)
	return handler(ctx, request)
}

func (g *guard) stream(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) (err error) {
	defer g.contain(info.FullMethod, &err)
	defer context.AfterFunc(g.running, callOf(stream.Context()).cancel)()
	err = handler(service, &guardedStream{stream})
	if g.running.Err() != nil {
		// A proxy reopens a stream that ends cleanly too, and does not log a warning for it.
		return nil
	}
	return err
}

func (g *guard) contain(method string, err *error) {
	if fault := recover(); fault != nil {
		g.log.Error("a call panicked", "method", method, "panic", fault, "stack", string(debug.Stack()))
		*err = status.Error(codes.Internal, "internal error")
	}
}

type guardedStream struct{ grpc.ServerStream }

// RecvMsg decodes on another stack, as the caller may then wait for hours with the one that it has.
func (s *guardedStream) RecvMsg(message any) (err error) {
	offstack.Run(func() {
		defer markReceived(s.Context())
		err = s.ServerStream.RecvMsg(message)
	})
	return err
}
