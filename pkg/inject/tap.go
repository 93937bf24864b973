package inject

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/internal/names"
)

// disableTap fails closed: a pod cannot undo its namespace's opt-out, and a value that cannot be read opts out.
func disableTap(s *settings, text string) error {
	disabled, err := boolean.read(text)
	s.tapDisabled = s.tapDisabled || disabled || err != nil
	if err != nil {
		return fmt.Errorf("%w; until then tap is disabled", err)
	}
	return nil
}

// tapEnv starts the proxy's tap server, for the one identity that it then accepts.
func (s *settings) tapEnv() []corev1.EnvVar {
	c := s.config
	if !c.Tap || s.tapDisabled {
		return nil
	}
	return []corev1.EnvVar{proxyVar("TAP_SVC_NAME", names.MeshIdentity(names.Workload(names.Tap), c.Namespace, c.Namespace, c.IdentityTrustDomain))}
}
