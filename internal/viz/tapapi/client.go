package tapapi

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// MaxMessage bounds one line of a stream, and any other answer.
const MaxMessage = 1 << 20

// The errors that a caller may want to tell apart, with errors.Is. The error's own text says what to do next.
var (
	// ErrOff says that the install has no tap.
	ErrOff = errors.New("tap is off")
	// ErrForbidden says that the user may not tap the namespace, or not in that detail.
	ErrForbidden = errors.New("forbidden")
)

// A StreamFunc calls handle with each message for a query, one at a time, until ctx ends or something fails. It never returns nil.
type StreamFunc func(ctx context.Context, q Query, handle func(Message) error) error

// A Client asks one control plane. A refusal is a Kubernetes status error, so apierrors.IsNotFound and its like work too.
type Client struct {
	// HTTP must have no Timeout, which would end every stream.
	HTTP *http.Client
	// Server is the URL of the API server, or of linkerd-tap itself.
	Server       string
	ControlPlane string
}

// Discover returns nil if the API is served.
func (c Client) Discover(ctx context.Context) error {
	body, err := c.open(ctx, Root(c.ControlPlane))
	if err != nil {
		return err
	}
	return body.Close()
}

// Health has linkerd-tap test itself against a few proxies.
func (c Client) Health(ctx context.Context) (health Health, err error) {
	body, err := c.open(ctx, HealthPath)
	if err != nil {
		return health, err
	}
	defer body.Close()
	err = json.NewDecoder(io.LimitReader(body, MaxMessage)).Decode(&health)
	return health, err
}

// Stream is a StreamFunc.
func (c Client) Stream(ctx context.Context, q Query, handle func(Message) error) error {
	if err := q.Validate(); err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	body, err := c.open(ctx, Root(c.ControlPlane)+q.uri())
	if err != nil {
		return err
	}
	defer body.Close()
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, MaxMessage)
	for lines.Scan() {
		var message Message
		if err := json.Unmarshal(lines.Bytes(), &message); err != nil {
			// A connection that breaks leaves part of a line.
			return cmp.Or(ctx.Err(), fmt.Errorf("the stream from linkerd-tap broke off (%w); run this again", cmp.Or(lines.Err(), err)))
		}
		if message.Error != nil {
			return refusal(*message.Error)
		}
		if message == (Message{}) {
			continue
		}
		if err := handle(message); err != nil {
			return err
		}
	}
	return cmp.Or(ctx.Err(), fmt.Errorf("the stream from linkerd-tap broke off (%w); run this again", cmp.Or(lines.Err(), io.EOF)))
}

func (c Client) open(ctx context.Context, uri string) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(c.Server, "/")+uri, nil)
	if err != nil {
		return nil, err
	}
	response, err := c.HTTP.Do(request)
	if err != nil {
		if failure, ok := errors.AsType[*url.Error](err); ok {
			err = failure.Err
		}
		return nil, err
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(response.Body, MaxMessage))
	var status metav1.Status
	if json.Unmarshal(text, &status) != nil || status.Kind != "Status" {
		status = metav1.Status{Code: int32(response.StatusCode), Message: fmt.Sprintf("%s: %.300s", response.Status, strings.TrimSpace(string(text)))}
	}
	return nil, refusal(status)
}

func refusal(status metav1.Status) error {
	err := &apierrors.StatusError{ErrStatus: status}
	if apierrors.IsForbidden(err) {
		return Classified(ErrForbidden, err)
	}
	return err
}

// Classified returns an error that reads as err, and that errors.Is also finds to be class.
func Classified(class, err error) error { return classifiedError{class, err} }

type classifiedError struct{ class, cause error }

func (e classifiedError) Error() string   { return e.cause.Error() }
func (e classifiedError) Unwrap() []error { return []error{e.class, e.cause} }
