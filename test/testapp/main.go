// Command testapp is the application that the node suites put in the mesh.
//
//	testapp serve [--name NAME] [--fail SHARE] [--drain DURATION]
//	testapp load [--requests N] [--duration DURATION] [--interval DURATION] [--until-eof] URL...
//	testapp relay
//	testapp hold ADDRESS
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"syscall"
	"time"

	"example.com/linkerd/test/testapp/load"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	switch {
	case len(args) == 0:
		return serve(ctx, nil)
	case args[0] == "serve":
		return serve(ctx, args[1:])
	case args[0] == "load":
		return sendLoad(ctx, args[1:])
	case args[0] == "relay":
		return relay(ctx)
	case args[0] == "hold" && len(args) == 2:
		return hold(ctx, args[1])
	}
	return fmt.Errorf("unknown command %q: use serve, load, relay or hold", args[0])
}

// sendLoad prints a load.Report, and fails if any request did.
func sendLoad(ctx context.Context, args []string) error {
	flags := flag.NewFlagSet("load", flag.ContinueOnError)
	requests := flags.Int("requests", 1, "requests for each URL; 0 goes on for the whole duration")
	duration := flags.Duration("duration", 5*time.Minute, "stop after this long")
	interval := flags.Duration("interval", 10*time.Millisecond, "pause between the requests to a URL")
	untilEOF := flags.Bool("until-eof", false, "stop when stdin closes")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if flags.NArg() == 0 {
		return errors.New("give at least one http://, grpc:// or tcp:// URL")
	}
	ctx, stop := context.WithTimeout(ctx, *duration)
	defer stop()
	if *untilEOF {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin)
			stop()
		}()
	}
	report, err := load.Run(ctx, flags.Args(), *requests, *interval)
	if err != nil {
		return err
	}
	if err := json.NewEncoder(os.Stdout).Encode(report); err != nil {
		return err
	}
	if report.Failed > 0 {
		return fmt.Errorf("%d of %d requests failed", report.Failed, report.Sent)
	}
	return nil
}

// hold keeps one TCP connection open, and prints what arrives until the other side closes it.
func hold(ctx context.Context, addr string) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	_, err = io.Copy(os.Stdout, conn)
	return err
}
