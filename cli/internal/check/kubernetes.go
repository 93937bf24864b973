package check

import (
	"context"
	"fmt"
	"net/http"
	"time"

	utilversion "k8s.io/apimachinery/pkg/util/version"

	"example.com/linkerd/internal/pki"
)

const (
	oldestKubernetes = "1.30"
	// tolerableSkew is far above the error of the measurement.
	tolerableSkew = time.Minute
)

func (s *subject) apiReachable(context.Context) error {
	if s.clientErr != nil {
		return failf("%v", s.clientErr).fixedBy("kubectl config get-contexts")
	}
	if _, err := s.serverVersion(); err != nil {
		return failf("%v", err).fixedBy("kubectl cluster-info")
	}
	return nil
}

func (s *subject) apiVersion(context.Context) error {
	info, err := s.serverVersion()
	if err != nil {
		return err
	}
	running, err := utilversion.ParseGeneric(info.GitVersion)
	if err != nil {
		return unverifiedf("the API server calls its version %q", info.GitVersion)
	}
	if running.LessThan(utilversion.MustParseGeneric(oldestKubernetes)) {
		return failf("the cluster runs %s; upgrade it to %s or later", info.GitVersion, oldestKubernetes).fixedBy("kubectl version")
	}
	return nil
}

func (s *subject) clockSkew(context.Context) error {
	skew, err := s.skew()
	if err != nil || skew.Abs() <= tolerableSkew {
		return err
	}
	direction := "ahead of"
	if skew < 0 {
		direction = "behind"
	}
	problem := warnf
	// Only an install makes certificates by this machine's clock.
	if s.installing() && skew.Abs() > pki.Backdate {
		problem = failf
	}
	return problem("this machine's clock is %s %s the API server's, so certificates made here would have wrong dates",
		skew.Abs().Round(time.Second), direction).fixedBy("sudo timedatectl set-ntp true")
}

// measureSkew returns how far this machine's clock is ahead of the API server's, at the least.
func (s *subject) measureSkew(ctx context.Context) (time.Duration, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.client.Discovery().RESTClient().Get().AbsPath("/version").URL().String(), nil)
	if err != nil {
		return 0, err
	}
	sent := s.Clock.Now()
	response, err := s.client.HTTP.Do(request)
	if err != nil {
		return 0, fmt.Errorf("asking the API server for the time: %w", err)
	}
	defer response.Body.Close()
	date, err := http.ParseTime(response.Header.Get("Date"))
	if err != nil {
		return 0, unverifiedf("the API server sent no Date header")
	}
	// The header was written between sending and now, and is cut to the second.
	return max(sent.Sub(date)-time.Second, 0) + min(s.Clock.Since(date), 0), nil
}

// now is the cluster's time, by which certificates are judged there.
func (s *subject) now() time.Time {
	skew, _ := s.skew()
	return s.Clock.Now().Add(-skew)
}
