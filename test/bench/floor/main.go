// Command floor is the least that an admission webhook can do: it decodes each review and its pod, and sends a fixed patch.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"os"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
)

func main() {
	addr := flag.String("addr", "127.0.0.1:8443", "address to listen on")
	cert, key := flag.String("cert", "", "PEM certificate file"), flag.String("key", "", "PEM key file")
	patchFile := flag.String("patch", "", "file that holds the patch")
	flag.Parse()
	patch, err := os.ReadFile(*patchFile)
	if err == nil {
		server := &http.Server{Addr: *addr, Handler: fixedPatch(patch), ReadHeaderTimeout: time.Minute}
		err = server.ListenAndServeTLS(*cert, *key)
	}
	fmt.Fprintln(os.Stderr, "Error:", err)
	os.Exit(1)
}

type fixedPatch []byte

func (patch fixedPatch) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var review struct {
		Request struct {
			admissionv1.AdmissionRequest

			Object corev1.Pod `json:"object"`
		} `json:"request"`
	}
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	// The load generator reports an answer that does not arrive.
	_ = json.NewEncoder(w).Encode(admissionv1.AdmissionReview{Response: &admissionv1.AdmissionResponse{
		UID: review.Request.UID, Allowed: true, Patch: patch, PatchType: new(admissionv1.PatchTypeJSONPatch),
	}})
}
