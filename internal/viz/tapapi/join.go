package tapapi

import (
	"net/http"
	"slices"
	"time"
)

// maxOpen bounds the requests that a Joiner waits for. Their ends may have been dropped.
const maxOpen = 10000

// A Request is the events of one finished request.
type Request struct {
	// Start holds both endpoints, the route and the RequestInit.
	Start *Event
	// Response is nil if the request failed before it had one.
	Response *ResponseInit
	End      *ResponseEnd
}

// Latency returns the time from the start of the request to the end of its response.
func (r Request) Latency() time.Duration { return r.End.SinceRequestInit.Value() }

// Succeeded judges as the proxy's metrics do by default: a 5xx status, a reset and the gRPC codes that blame the server are failures.
func (r Request) Succeeded() bool {
	const unknown, deadlineExceeded, permissionDenied, internal, unavailable, dataLoss = 2, 4, 7, 13, 14, 15
	failures := []uint32{unknown, deadlineExceeded, permissionDenied, internal, unavailable, dataLoss}
	return r.Response != nil && r.Response.HTTPStatus < http.StatusInternalServerError &&
		r.End.EndedBy != EndedByReset && !slices.Contains(failures, r.End.GRPCStatusCode)
}

// A Joiner gathers the events of one stream into requests. The zero Joiner is ready to use.
type Joiner struct {
	// When current is full it replaces previous, which forgets the oldest requests without keeping them in order.
	current, previous map[ID]*Request
}

// Add takes the next event, and returns the request that it finishes, if any. A request that has lost an event is left out.
func (j *Joiner) Add(event *Event) (finished Request, ok bool) {
	switch {
	case event.RequestInit != nil:
		if j.current == nil || len(j.current) >= maxOpen/2 {
			j.previous, j.current = j.current, map[ID]*Request{}
		}
		j.current[event.RequestInit.ID] = &Request{Start: event}
	case event.ResponseInit != nil:
		if request := j.find(event.ResponseInit.ID); request != nil {
			request.Response = event.ResponseInit
		}
	case event.ResponseEnd != nil:
		end := event.ResponseEnd
		request := j.find(end.ID)
		delete(j.current, end.ID)
		delete(j.previous, end.ID)
		if request != nil && (request.Response != nil || end.SinceResponseInit == nil) {
			request.End = end
			return *request, true
		}
	}
	return Request{}, false
}

func (j *Joiner) find(id ID) *Request {
	if request := j.current[id]; request != nil {
		return request
	}
	return j.previous[id]
}
