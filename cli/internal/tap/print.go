// Package tap shows tapped requests: one event at a time for linkerd tap, and summed up for linkerd top.
package tap

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"google.golang.org/grpc/codes"

	"example.com/linkerd/internal/viz/tapapi"
)

const maxTemplate = 4096

// A Printer writes one event.
type Printer func(io.Writer, *tapapi.Event) error

// NewPrinter returns the printer for a value of --output, and whether that format can show headers.
func NewPrinter(output string) (printer Printer, showsHeaders bool, err error) {
	switch template, isPath := strings.CutPrefix(output, "jsonpath="); {
	case output == "" || output == "wide":
		return func(w io.Writer, event *tapapi.Event) error {
			_, err := fmt.Fprintln(w, line(event, output == "wide"))
			return err
		}, false, nil
	case output == "json":
		return func(w io.Writer, event *tapapi.Event) error {
			encoder := json.NewEncoder(w)
			encoder.SetIndent("", "  ")
			return encoder.Encode(event)
		}, true, nil
	case isPath && template != "" && len(template) <= maxTemplate:
		printer, err := pathPrinter(template)
		return printer, true, err
	}
	return nil, false, fmt.Errorf("--output %.100q: use wide, json, or jsonpath= and a template of at most %d bytes, "+
		"such as jsonpath='{.requestInitEvent.path}'", output, maxTemplate)
}

// word quotes text that could pass for another field, or that a terminal would act on. Whoever sent the request chose it.
func word(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return r == ' ' || r == '"' || !unicode.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

func direction(event *tapapi.Event) string {
	if event.ProxyDirection == tapapi.Inbound {
		return "in"
	}
	return "out"
}

func line(event *tapapi.Event, wide bool) string {
	var step, details string
	var id tapapi.ID
	switch start, response, end := event.RequestInit, event.ResponseInit, event.ResponseEnd; {
	case start != nil:
		step, id = "req", start.ID
		details = fmt.Sprintf(":method=%s :authority=%s :path=%s", word(start.Method), word(start.Authority), word(start.Path))
	case response != nil:
		step, id = "rsp", response.ID
		details = fmt.Sprintf(":status=%d latency=%dµs", response.HTTPStatus, response.SinceRequestInit.Value().Microseconds())
	case end != nil:
		step, id = "end", end.ID
		switch end.EndedBy {
		case tapapi.EndedByGRPC:
			details = fmt.Sprintf("grpc-status=%s ", codes.Code(end.GRPCStatusCode))
		case tapapi.EndedByReset:
			details = fmt.Sprintf("reset-error=%d ", end.ResetErrorCode)
		}
		details += fmt.Sprintf("duration=%dµs response-length=%dB", end.SinceResponseInit.Value().Microseconds(), end.ResponseBytes)
	}
	address := func(e tapapi.Endpoint) string { return word(net.JoinHostPort(e.IP, strconv.Itoa(int(e.Port)))) }
	text := fmt.Sprintf("%s id=%d:%d proxy=%-3s src=%s dst=%s tls=%s %s",
		step, id.Base, id.Stream, direction(event), address(event.Source), address(event.Destination), word(event.TLS()), details)
	if wide {
		text += pairs("src_", event.Source.Metadata) + pairs("dst_", event.Destination.Metadata) + pairs("rt_", event.RouteMeta)
	}
	return text
}

func pairs(prefix string, labels map[string]string) string {
	var text strings.Builder
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if labels[key] != "" && key != "tls" {
			text.WriteString(" " + word(prefix+key) + "=" + word(labels[key]))
		}
	}
	return text.String()
}
