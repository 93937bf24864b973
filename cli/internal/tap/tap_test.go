package tap

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/linkerd/internal/viz/tapapi"
)

// request returns the three events of a call from a pod to web-1.
func request(n uint64, from, path string, status uint32, millis int32) []*tapapi.Event {
	base := tapapi.Event{
		Source:      tapapi.Endpoint{IP: "10.0.0.1", Port: 5000, Metadata: map[string]string{"pod": from, "tls": "true"}},
		Destination: tapapi.Endpoint{IP: "fd00::2", Port: 80, Metadata: map[string]string{"pod": "web-1"}},
		RouteMeta:   map[string]string{"route": "GET /a"}, ProxyDirection: tapapi.Inbound,
	}
	id, took := tapapi.ID{Base: 1, Stream: n}, &tapapi.Duration{Nanos: millis * 1e6}
	start, response, end := base, base, base
	start.RequestInit = &tapapi.RequestInit{ID: id, Method: "GET", Authority: "web", Path: path}
	response.ResponseInit = &tapapi.ResponseInit{ID: id, HTTPStatus: status, SinceRequestInit: took}
	end.ResponseEnd = &tapapi.ResponseEnd{ID: id, SinceRequestInit: took, SinceResponseInit: &tapapi.Duration{}, ResponseBytes: 12345678}
	end.ResponseEnd.EndedBy = tapapi.EndedByGRPC
	return []*tapapi.Event{&start, &response, &end}
}

func TestFormats(t *testing.T) {
	const flow = "id=1:0 proxy=in  src=10.0.0.1:5000 dst=[fd00::2]:80 tls=true "
	for output, want := range map[string]string{
		"": "req " + flow + `:method=GET :authority=web :path="/a\u009b2J b"` + "\nrsp " + flow + ":status=200 latency=2000µs\nend " + flow +
			"grpc-status=OK duration=0µs response-length=12345678B\n",
		"wide": `B src_pod=a dst_pod=web-1 rt_route="GET /a"` + "\n",
		"json": `"grpcStatusCode": 0,` + "\n    " + `"endedBy": "grpcStatus"` + "\n  }\n}\n",
		"jsonpath={.responseEndEvent.responseBytes}": "12345678\n",
	} {
		printer, _, err := NewPrinter(output)
		if err != nil {
			t.Fatal(err)
		}
		var got strings.Builder
		for _, event := range request(0, "a", "/a\u009b2J b", 200, 2) {
			if err := printer(&got, event); err != nil {
				t.Fatal(err)
			}
		}
		if !strings.HasSuffix(got.String(), want) || strings.HasPrefix(got.String(), "\n") {
			t.Errorf("-o %s printed:\n%s\nwant it to end with:\n%s", output, got.String(), want)
		}
	}
}

func TestAMisspeltFieldOfATemplateIsRefused(t *testing.T) {
	for template, want := range map[string]string{
		"{range .requestInitEvent.hedrs[*]}{.name}{end}":           `no field "hedrs"; the nearest is headers`,
		"{.requestInitEvent.pth}":                                  `no field "pth"; the nearest is path`,
		"{.source.ip} {.sorce.port}":                               `no field "sorce"; the nearest is source`,
		"{.path}":                                                  "use one of source, destination, routeMeta",
		`{.requestInitEvent.headers[?(@.name=="host")].value}`:     `no field "value"; the nearest is valueStr`,
		"{.source.metadata.anything}{.routeMeta.route}{..path}{.}": "",
		"{range .requestInitEvent.headers[*]}{.name}{end}":         "",
		"{.*.id.stream}{['source','destination'].ip}":              "",
	} {
		_, _, err := NewPrinter("jsonpath=" + template)
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", template, err, want)
		}
	}
}

// An event has no headers if the user may not see them, and most responses have no trailers.
func TestATemplateMayFilterAListThatAnEventLacks(t *testing.T) {
	printer, _, err := NewPrinter(`jsonpath={.responseEndEvent.trailers[?(@.name=="grpc-message")].valueStr}`)
	if err != nil {
		t.Fatal(err)
	}
	events := slices.Concat(request(0, "a", "/a", 200, 1), request(1, "a", "/a", 200, 1))
	events[5].ResponseEnd.Trailers = []tapapi.Header{{Name: "grpc-message", ValueStr: new("out of stock")}}
	var got strings.Builder
	for _, event := range events {
		if err := printer(&got, event); err != nil {
			t.Fatal(err)
		}
	}
	if got.String() != "out of stock\n" {
		t.Errorf("it printed %q", got.String())
	}
}

func TestTheScreenKeepsSeveralReasonsForWhatIsSkipped(t *testing.T) {
	screen := &Screen{top: &Top{}, out: io.Discard, fd: -1, notices: map[tapapi.NoticeKind]string{}}
	notes, err := screen.Show(t.Context(), func(handle func(tapapi.Message) error) error {
		for _, text := range []string{"Not a.", "Not b.", "Not c.", "Not d.", "Not e.", "Not c.", "Not f."} {
			if err := handle(tapapi.Message{Notice: &tapapi.Notice{Kind: tapapi.NoticeSkipped, Text: text}}); err != nil {
				return err
			}
		}
		return nil
	})
	want := []string{"Not b.", "Not c.", "Not d.", "Not e.", "Not f."}
	if err != nil || !slices.Equal(notes, want) || strings.Count(screen.frame(), "Not ") != len(want) {
		t.Errorf("the notes are %q, the error is %v, and the screen is %q", notes, err, screen.frame())
	}
}

func TestTop(t *testing.T) {
	for _, test := range []struct {
		top  Top
		want []string
	}{
		{Top{}, []string{
			"PROXY  SOURCE  DESTINATION  METHOD  PATH     COUNT  BEST  WORST  LAST  SUCCESS  4XX",
			"in     a       web-1        GET     /a       2      3ms   9ms    3ms   50.00%   0",
			`in     b       web-1        GET     "/\x1b"  1      5ms   5ms    5ms   100.00%  1`,
		}},
		{Top{HideSources: true, Routes: true}, []string{
			"PROXY  DESTINATION  ROUTE   COUNT  BEST  WORST  LAST  SUCCESS  4XX",
			"in     web-1        GET /a  3      3ms   9ms    5ms   66.66%   1",
		}},
	} {
		for _, events := range [][]*tapapi.Event{request(0, "a", "/a", 503, 9), request(1, "a", "/a", 200, 3), request(2, "b", "/\x1b", 404, 5)} {
			for _, event := range events {
				test.top.Add(event)
			}
		}
		if diff := cmp.Diff(test.want, test.top.Lines()); diff != "" {
			t.Error(diff)
		}
	}
}

func TestTopIsBounded(t *testing.T) {
	var top Top
	for n := range uint64(3 * maxRows) {
		for _, event := range request(n, "a", fmt.Sprint("/", n), 200, 1) {
			top.Add(event)
		}
	}
	if first := strings.Fields(top.Lines()[1]); top.Len() != maxRows+1 || first[4] != other || first[5] != fmt.Sprint(2*maxRows) {
		t.Errorf("%d rows, of which the first is %q", top.Len(), first)
	}
}
