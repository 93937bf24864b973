package harness

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"
)

const (
	auditFile = "audit.jsonl"
	// unauditedGroup holds the harness and Kubernetes's own components.
	unauditedGroup = "test:unaudited"
	auditMarkPath  = "/audit-mark/"

	auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- {level: Metadata, nonResourceURLs: ["` + auditMarkPath + `*"]}
- {level: None, userGroups: ["` + unauditedGroup + `"]}
- {level: None, users: ["system:apiserver"]}
- {level: Metadata}
`
)

// Request is one request to the API server, from its audit log.
type Request struct {
	User, Verb string
	// Resource includes the subresource, as in "pods/exec". It is empty for a path like /version.
	Resource, Namespace, Name string
	// URI includes the query, and so shows dryRun and selectors.
	URI  string
	Code int
}

// Audit returns the requests so far, oldest first, that equal like in each field that it sets.
// Requests by the harness and by Kubernetes's own components are not logged.
func (c *Cluster) Audit(t testing.TB, like Request) []Request {
	t.Helper()
	// An event is written just after its response, so send a later request and wait for that.
	mark := auditMarkPath + rand.Text()
	c.own.Client.Discovery().RESTClient().Get().AbsPath(mark).Do(t.Context())
	var log []byte
	Eventually(t, "the audit log", func() (err error) {
		if log, err = os.ReadFile(c.path(auditFile)); err == nil && !bytes.Contains(log, []byte(mark)) {
			return errors.New("the latest request is not in it")
		}
		return err
	})

	var requests []Request
	seen := map[string]bool{}
	for line := range bytes.Lines(log) {
		var event auditEvent
		// A line can be cut short: it is being written, or the server was killed.
		if json.Unmarshal(line, &event) != nil {
			continue
		}
		// A watch is logged when it starts and again when it ends.
		if seen[event.AuditID] || strings.HasPrefix(event.RequestURI, auditMarkPath) {
			continue
		}
		seen[event.AuditID] = true
		if request := event.request(); request.matches(like) {
			requests = append(requests, request)
		}
	}
	return requests
}

type auditEvent struct {
	AuditID, RequestURI, Verb string
	User                      struct{ Username string }
	ObjectRef                 struct{ Resource, Subresource, Namespace, Name string }
	ResponseStatus            struct{ Code int }
}

func (e auditEvent) request() Request {
	return Request{
		User: e.User.Username, Verb: e.Verb, URI: e.RequestURI, Code: e.ResponseStatus.Code,
		Resource:  strings.TrimSuffix(e.ObjectRef.Resource+"/"+e.ObjectRef.Subresource, "/"),
		Namespace: e.ObjectRef.Namespace, Name: e.ObjectRef.Name,
	}
}

func (r Request) matches(like Request) bool {
	return unsetOr(like.User, r.User) && unsetOr(like.Verb, r.Verb) && unsetOr(like.Resource, r.Resource) &&
		unsetOr(like.Namespace, r.Namespace) && unsetOr(like.Name, r.Name) && unsetOr(like.URI, r.URI) && unsetOr(like.Code, r.Code)
}

func unsetOr[T comparable](want, got T) bool {
	var unset T
	return want == unset || want == got
}
