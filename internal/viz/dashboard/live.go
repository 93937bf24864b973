package dashboard

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"example.com/linkerd/internal/viz/metricsapi"
	"example.com/linkerd/internal/viz/tapapi"
)

const (
	// liveRPS is about as many rows as a person can watch go by.
	liveRPS = 20
	// liveFor ends the tap of a tab that has been forgotten.
	liveFor = 15 * time.Minute
)

// A liveLine is one line of the stream to the page. It has one field.
type liveLine struct {
	Request *liveRequest   `json:"request,omitempty"`
	Notice  *tapapi.Notice `json:"notice,omitempty"`
	Error   string         `json:"error,omitempty"`
}

type liveRequest struct {
	From      string  `json:"from"`
	To        string  `json:"to"`
	Method    string  `json:"method"`
	Path      string  `json:"path"`
	Route     string  `json:"route"`
	Status    string  `json:"status"`
	Succeeded bool    `json:"succeeded"`
	LatencyMs float64 `json:"latencyMs"`
	MTLS      bool    `json:"mtls"`
}

// live streams finished requests. It never asks for headers, whatever the request says, because this server takes no credentials.
func (s Sources) live(w http.ResponseWriter, r *http.Request) {
	q, err := tapapi.ParseQuery(r.URL.Query().Get("namespace"), r.URL.RawQuery)
	if err != nil {
		metricsapi.WriteError(w, apierrors.NewBadRequest(err.Error()))
		return
	}
	q.Detail, q.MaxRPS = tapapi.Requests, liveRPS
	w.Header().Set("Content-Type", "application/x-ndjson")
	if r.Method == http.MethodHead {
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), liveFor)
	defer cancel()

	var joiner tapapi.Joiner
	started := false
	send := func(line liveLine) error {
		started = true
		return errors.Join(json.NewEncoder(w).Encode(line), http.NewResponseController(w).Flush())
	}
	err = s.Tap(ctx, q, func(m tapapi.Message) error {
		if m.Event == nil {
			return send(liveLine{Notice: m.Notice})
		}
		if request, finished := joiner.Add(m.Event); finished {
			return send(liveLine{Request: describeRequest(request)})
		}
		return nil
	})
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = fmt.Errorf("the page stops a tap after %.0f minutes; press Start to go on", liveFor.Minutes())
	}
	if started {
		_ = send(liveLine{Error: err.Error()}) // The page may have gone.
	} else {
		metricsapi.WriteError(w, err)
	}
}

func describeRequest(r tapapi.Request) *liveRequest {
	name := func(end tapapi.Endpoint) string {
		return cmp.Or(end.Metadata["workload"], end.Metadata["pod"], end.IP)
	}
	var status string
	switch {
	case r.Response == nil || r.End.EndedBy == tapapi.EndedByReset:
		status = "reset"
	case r.End.EndedBy == tapapi.EndedByGRPC:
		status = fmt.Sprint("gRPC ", r.End.GRPCStatusCode)
	default:
		status = strconv.Itoa(int(r.Response.HTTPStatus))
	}
	return &liveRequest{
		From: name(r.Start.Source), To: name(r.Start.Destination), Method: r.Start.RequestInit.Method, Path: r.Start.RequestInit.Path, Route: r.Start.Route(),
		Status: status, Succeeded: r.Succeeded(), LatencyMs: float64(r.Latency()) / float64(time.Millisecond), MTLS: r.Start.TLS() == "true",
	}
}
