// Package faults_test gives the real programs a bad day: a failing API server, broken credentials and oversized input.
package faults_test

import (
	"fmt"
	"sync"
	"testing"

	"example.com/linkerd/test/harness"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// sideBySide runs tests that mostly wait, however few processors there are.
func sideBySide(t *testing.T, c *harness.Cluster, tests map[string]func(*testing.T, *harness.Cluster)) {
	t.Helper()
	var group sync.WaitGroup
	for name, test := range tests {
		group.Go(func() { t.Run(name, func(t *testing.T) { test(t, c) }) })
	}
	group.Wait()
}

// install sets up a control plane for the namespace NAMESPACE-apps, and runs none of it.
func install(t *testing.T, c *harness.Cluster, namespace string) (apps string) {
	t.Helper()
	apps = c.Namespace(t, namespace+"-apps")
	// With every test at work on a small machine, a burst of pods can outlast the default timeout.
	c.Admin.Shell(t, fmt.Sprintf("linkerd install -l %s --data-plane-namespaces %s --set webhookTimeoutSeconds=30 --skip-checks | "+
		"kubectl apply --server-side -f -", namespace, apps)).OK()
	return apps
}

func TestFaults(t *testing.T) {
	t.Parallel()
	c := harness.Start(t)
	install(t, c, "linkerd")
	c.Admin.Shell(t, "kubectl create serviceaccount cli; kubectl create clusterrolebinding cli --clusterrole cluster-admin --serviceaccount default:cli").OK()
	sideBySide(t, c, map[string]func(*testing.T, *harness.Cluster){
		"CLI, API server silent":      testSilent,
		"CLI, API server away":        testAway,
		"CLI, throttled":              testThrottled,
		"CLI, cut off at work":        testCutOff,
		"CLI, slow plugin":            testSlowPlugin,
		"CLI, broken plugin":          testBrokenPlugin,
		"CLI, proxy-url":              testProxyURL,
		"CLI, air gap":                testAirGap,
		"CLI, stale node status":      testStaleNodeStatus,
		"CLI, expired credentials":    testExpired,
		"CLI, closed stdout":          testClosedStdout,
		"CLI, interrupted":            testInterrupted,
		"injector, API server slow":   testInjectorInABurst,
		"injector, throttled":         injectorThrough("throttled", throttle),
		"injector, watches expire":    injectorThrough("expired", expireWatches),
		"injector, objects and roles": testInjectorLosesItsObjects,
		"injector, cold start":        testInjectorStartsWithoutLists,
		"injector, limits":            testInjectorLimits,
		"identity, limits":            testIdentityLimits,
	})
}
