// Command collector receives OTLP over gRPC on port 4317, and prints each export as a line of JSON.
package main

import (
	"fmt"
	"net"
	"os"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/emptypb"
)

func main() {
	listener, err := net.Listen("tcp", ":4317")
	if err == nil {
		err = grpc.NewServer(grpc.UnknownServiceHandler(export)).Serve(listener)
	}
	fmt.Fprintln(os.Stderr, "Error:", err)
	os.Exit(1)
}

// export reads the request as TracesData, which OTLP defines with the same fields. The service's own package would bring in an HTTP gateway.
func export(_ any, stream grpc.ServerStream) error {
	if method, _ := grpc.MethodFromServerStream(stream); method != "/opentelemetry.proto.collector.trace.v1.TraceService/Export" {
		return fmt.Errorf("%s is not OTLP's export of traces", method)
	}
	var traces tracepb.TracesData
	if err := stream.RecvMsg(&traces); err != nil {
		return err
	}
	line, err := protojson.Marshal(&traces)
	if err != nil {
		return err
	}
	fmt.Fprintln(os.Stdout, string(line))
	return stream.SendMsg(&emptypb.Empty{})
}
