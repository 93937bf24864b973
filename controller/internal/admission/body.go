package admission

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	kjson "sigs.k8s.io/json"
)

const (
	// maxBody holds an object and its old version, each as large as the API server takes.
	maxBody = 7 << 20
	// Reviews above smallBody are read maxLarge at a time, which bounds memory and never delays an ordinary one.
	smallBody = 128 << 10
	maxLarge  = 2
	// largeReadTimeout frees a stalled sender's place while the API server still waits for the next review.
	largeReadTimeout = 5 * time.Second
	// maxValues bounds what an object decodes into, as a list item of two bytes can become a struct of hundreds.
	maxValues = 100_000
)

var errTooLarge = fmt.Errorf("the review is larger than the limit of %d MiB", maxBody>>20)

// A body reads one review, and holds one of places from when it turns out to be large until release.
type body struct {
	places chan struct{}
	held   bool
}

func (b *body) release() {
	if b.held {
		<-b.places
	}
}

// read returns the review, or an error with its HTTP status.
func (b *body) read(ctx context.Context, w http.ResponseWriter, r *http.Request) (version string, request *Request, status int, err error) {
	switch {
	case r.Method != http.MethodPost:
		w.Header().Set("Allow", http.MethodPost)
		return "", nil, http.StatusMethodNotAllowed, errors.New("send an AdmissionReview with POST")
	case r.ContentLength > maxBody:
		return "", nil, http.StatusRequestEntityTooLarge, errTooLarge
	}
	text := bytes.NewBuffer(make([]byte, 0, min(max(r.ContentLength, 0), smallBody)+bytes.MinRead))
	if _, err = text.ReadFrom(io.LimitReader(r.Body, smallBody)); err == nil && text.Len() == smallBody {
		select {
		case b.places <- struct{}{}:
			b.held = true
		case <-ctx.Done():
			return "", nil, http.StatusServiceUnavailable, errors.New("too many large reviews at once")
		}
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(largeReadTimeout)) // if it cannot be set, the server's own holds
		if _, err = text.ReadFrom(io.LimitReader(r.Body, maxBody+1-smallBody)); errors.Is(err, os.ErrDeadlineExceeded) {
			return "", nil, http.StatusRequestTimeout, fmt.Errorf("a large review took more than the limit of %s to arrive", largeReadTimeout)
		}
	}
	if text.Len() > maxBody {
		return "", nil, http.StatusRequestEntityTooLarge, errTooLarge
	}
	if err == nil {
		version, request, err = decode(text.Bytes())
	}
	return version, request, http.StatusBadRequest, err
}

func decode(text []byte) (version string, request *Request, err error) {
	var review struct {
		APIVersion string   `json:"apiVersion"`
		Request    *Request `json:"request"`
	}
	if err := kjson.UnmarshalCaseSensitivePreserveInts(text, &review); err != nil {
		return "", nil, fmt.Errorf("the body is not an AdmissionReview: %w", err)
	}
	switch {
	case review.Request == nil:
		return "", nil, errors.New("the AdmissionReview has no request")
	case len(review.Request.Object) > maxValues && countValues(review.Request.Object) > maxValues:
		return "", nil, fmt.Errorf("the object has more than the limit of %d values", maxValues)
	case review.APIVersion == "":
		// Only v1 requires the field.
		return versionV1beta1, review.Request, nil
	case review.APIVersion != versionV1 && review.APIVersion != versionV1beta1:
		return "", nil, fmt.Errorf("apiVersion %.64q is not served; use %s or %s", review.APIVersion, versionV1, versionV1beta1)
	}
	return review.APIVersion, review.Request, nil
}

// countValues counts the members and items in valid JSON, by what comes before each.
func countValues(text []byte) (count int) {
	quoted, escaped := false, false
	for _, c := range text {
		switch {
		case escaped:
			escaped = false
		case c == '\\':
			escaped = true
		case c == '"':
			quoted = !quoted
		case !quoted && (c == ',' || c == '[' || c == '{'):
			count++
		}
	}
	return count
}
