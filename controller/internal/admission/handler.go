// Package admission serves admission webhooks, in versions v1 and v1beta1.
package admission

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// The API server cuts every warning short once a response's total passes 4 KiB, and then drops the rest.
	maxWarnings = 12

	kindReview     = "AdmissionReview"
	versionV1      = "admission.k8s.io/v1"
	versionV1beta1 = "admission.k8s.io/v1beta1"
)

// A Request is the part of an AdmissionRequest that the webhooks read.
type Request struct {
	UID         types.UID               `json:"uid"`
	Kind        metav1.GroupVersionKind `json:"kind"`
	SubResource string                  `json:"subResource"`
	Namespace   string                  `json:"namespace"`
	Name        string                  `json:"name"`
	Operation   admissionv1.Operation   `json:"operation"`
	DryRun      bool                    `json:"dryRun"`
	Object      json.RawMessage         `json:"object"`
	OldObject   json.RawMessage         `json:"oldObject"`
}

// CreatesPod reports whether the request is for a new pod.
func (r *Request) CreatesPod() bool {
	return r.Kind.Group == "" && r.Kind.Kind == "Pod" && r.SubResource == "" && r.Operation == admissionv1.Create
}

// A Response is a webhook's answer. The zero value admits the object as it is.
type Response struct {
	// Refusal, if set, is why the object is not admitted.
	Refusal error
	// Failure, if set, is why the webhook cannot decide. The API server then follows its failurePolicy.
	Failure error
	// Patch is a JSON Patch.
	Patch    []byte
	Warnings []string
}

// A Func decides on one request.
type Func func(context.Context, *Request) Response

type handler struct {
	log      *slog.Logger
	recorder recorder
	admit    Func
	// large has a place for each large review that may be in memory.
	large chan struct{}
}

// NewHandler serves admit. The name labels its metrics and logs.
func NewHandler(name string, log *slog.Logger, metrics *Metrics, admit Func) http.Handler {
	return &handler{log: log.With("webhook", name), recorder: metrics.recorder(name), admit: admit, large: make(chan struct{}, maxLarge)}
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	start := time.Now()
	ctx, cancel := withDeadline(r)
	defer cancel()
	body := &body{places: h.large}
	defer body.release()
	version, request, status, err := body.read(ctx, w, r)
	if err != nil {
		h.log.Warn("cannot read an admission review", "from", r.RemoteAddr, "error", err)
		http.Error(w, err.Error(), status)
		h.recorder.observe(malformed, start)
		return
	}
	response := h.admit(ctx, request)
	if response.Failure != nil {
		h.log.Warn("cannot review the object", "kind", request.Kind.Kind, "namespace", request.Namespace, "name", request.Name, "error", response.Failure)
		http.Error(w, response.Failure.Error(), http.StatusServiceUnavailable)
		h.recorder.observe(failed, start)
		return
	}
	answer, outcome := respond(request.UID, response)
	h.log.Debug("reviewed", "kind", request.Kind.Kind, "namespace", request.Namespace, "name", request.Name, "result", outcome, "refusal", response.Refusal)
	review := admissionv1.AdmissionReview{TypeMeta: metav1.TypeMeta{APIVersion: version, Kind: kindReview}, Response: answer}
	if err := json.NewEncoder(wholeBody{w}).Encode(&review); err != nil {
		h.log.Warn("cannot send an admission response", "to", r.RemoteAddr, "error", err)
	}
	h.recorder.observe(outcome, start)
}

// A wholeBody takes the encoder's one write, and states its length so that it is not sent in chunks.
type wholeBody struct{ http.ResponseWriter }

func (w wholeBody) Write(text []byte) (int, error) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(text)))
	return w.ResponseWriter.Write(text)
}

// withDeadline leaves time to answer within the limit that the API server puts in the query.
func withDeadline(r *http.Request) (context.Context, context.CancelFunc) {
	if text, ok := strings.CutPrefix(r.URL.RawQuery, "timeout="); ok {
		if timeout, err := time.ParseDuration(text); err == nil {
			return context.WithTimeout(r.Context(), timeout*3/4)
		}
	}
	return r.Context(), func() {}
}

// respond returns the wire form, which is the same in both versions.
func respond(uid types.UID, response Response) (*admissionv1.AdmissionResponse, result) {
	answer := &admissionv1.AdmissionResponse{UID: uid, Allowed: response.Refusal == nil, Warnings: fitWarnings(response.Warnings)}
	switch {
	case response.Refusal != nil:
		answer.Result = &metav1.Status{Status: metav1.StatusFailure, Code: http.StatusBadRequest, Message: response.Refusal.Error()}
		return answer, refused
	case len(response.Patch) > 0:
		answer.Patch, answer.PatchType = response.Patch, new(admissionv1.PatchTypeJSONPatch)
		return answer, patched
	}
	return answer, allowed
}

// fitWarnings keeps the warnings within what the API server passes on: it drops one with a control character.
func fitWarnings(warnings []string) []string {
	var fitted []string
	for i, warning := range warnings {
		if i == maxWarnings {
			return append(fitted, "and "+strconv.Itoa(len(warnings)-i)+" more warnings")
		}
		fitted = append(fitted, strings.Map(func(r rune) rune {
			if unicode.IsControl(r) {
				return ' '
			}
			return r
		}, warning))
	}
	return fitted
}
