package lookup

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
)

// answering returns the client of a server that fails every request with one status, and the number of its requests.
func answering(t *testing.T, status int) (metadata.Interface, *atomic.Int32) {
	t.Helper()
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		w.WriteHeader(status)
	}))
	t.Cleanup(server.Close)
	return metadata.NewForConfigOrDie(&rest.Config{Host: server.URL, QPS: -1}), &requests
}

func TestAccountsAsksAboutABoundedNumberOfNamespaces(t *testing.T) {
	var wanted []Object
	for i := range MaxNamespaces + 1 {
		wanted = append(wanted, Account(fmt.Sprintf("team-%03d", i), "web"))
	}
	client, requests := answering(t, http.StatusForbidden)
	survey, err := Accounts(t.Context(), client, wanted, true)
	if err != nil {
		t.Fatal(err)
	}
	if len(survey.Missing) > 0 || len(survey.Forbidden) != MaxNamespaces || !slices.Equal(survey.Skipped, []string{wanted[MaxNamespaces].Namespace}) {
		t.Errorf("got %+v", survey)
	}
	if got := requests.Load(); got != 1+MaxNamespaces {
		t.Errorf("it made %d requests", got)
	}
}

func TestAFailedReadIsNotTakenForAMissingAccount(t *testing.T) {
	client, _ := answering(t, http.StatusInternalServerError)
	if survey, err := Accounts(t.Context(), client, []Object{Account("shop", "web")}, false); err == nil {
		t.Errorf("got %+v", survey)
	}
	if missing, err := Find(t.Context(), client, Account("shop", "web")); err == nil || missing != nil {
		t.Errorf("got %v, %v", missing, err)
	}
}
