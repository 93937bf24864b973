//go:build tools

// Package conformance pins the Gateway API's conformance suite, in a module of its own so that the product does not depend on
// what the suite needs. It has no code: test/node/conformance builds and runs the suite's own TestConformance.
package conformance

// This import keeps go mod tidy from dropping the suite.
import _ "sigs.k8s.io/gateway-api/conformance"
