package meshhttp

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/client-go/transport"

	"example.com/linkerd/internal/names"
)

// credentialsDir is where the chart mounts the Secret that prometheus.secret names.
const credentialsDir = "/var/run/secrets/prometheus"

// Prometheus returns the URL of the install's Prometheus, and the transport that reaches it.
func (p *Peer) Prometheus() (string, http.RoundTripper, error) {
	own := p.Settings().Prometheus.URL
	if own == "" {
		url, roundTripper := p.Dial(names.Prometheus, names.PrometheusMeshPort)
		return url, roundTripper, nil
	}
	roundTripper, err := withCredentials(credentialsDir)
	if err != nil {
		return "", nil, fmt.Errorf("using the Secret that prometheus.secret names: %w", err)
	}
	return own, roundTripper, nil
}

// withCredentials returns a transport that uses whichever of token, username, password and ca.crt a directory holds.
func withCredentials(dir string) (http.RoundTripper, error) {
	var settings transport.Config
	var ca string
	for name, value := range map[string]*string{"token": &settings.BearerToken, "username": &settings.Username, "password": &settings.Password, "ca.crt": &ca} {
		text, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		*value = strings.TrimRight(string(text), "\r\n")
	}
	settings.TLS.CAData = []byte(ca)
	if settings.BearerToken != "" {
		settings.BearerTokenFile = filepath.Join(dir, "token") // read again as it is renewed
	}
	return transport.New(&settings)
}
