package profile

import "fmt"

const template = `apiVersion: linkerd.io/v1alpha2
kind: ServiceProfile
metadata:
  name: %s
  namespace: %q
spec:
  # Routes are tried in order, and each has its own metrics.
  routes:
  - name: GET /items/{id}
    # Every field of a condition must hold. Combine conditions with all, any and not.
    condition:
      method: GET
      # The expression must match the whole path.
      pathRegex: /items/[^/]*
    # Without a class that matches, a 5xx response is a failure.
    responseClasses:
    - condition:
        status:
          min: 500
          max: 599
      isFailure: true
    # Retry failures only if sending the request twice does no harm.
    # isRetryable: true
    # The time allowed for a request, retries included.
    # timeout: 2s

  # Retries may add a fifth to the requests of the last 10 seconds, plus 10 each second.
  # retryBudget:
  #   retryRatio: 0.2
  #   minRetriesPerSecond: 10
  #   ttl: 10s
`

// Template returns a commented profile to start from, as YAML.
func Template(service Service) string {
	return fmt.Sprintf(template, service.host(), service.Namespace)
}
