package bench_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"example.com/linkerd/test/harness"
)

func BenchmarkSize(b *testing.B) {
	size := func(path string) float64 {
		if path == "" {
			return 0
		}
		return float64(must(os.Stat(path)).Size()) / (1 << 20)
	}
	figure{what: "CLI", unit: "MiB", value: size(harness.Build(b, harness.CLIPackage, "")), target: 50, peer: size(*peerCLI)}.show()
	figure{what: "controller", unit: "MiB", value: size(harness.Build(b, harness.ControllerPackage, "")), target: 40, peer: size(*peerController)}.show()
}

func BenchmarkInstall(b *testing.B) {
	user := harness.NoCluster(b)
	floor := timeCommand(b, user, 41, "linkerd", "version", "--client")
	ours := timeCommand(b, user, 41, "linkerd", "install", "--ignore-cluster").holding(b, 3, "\nkind: Deployment\n")
	var peer timing
	if *peerCLI != "" {
		peer = timeCommand(b, user, 7, *peerCLI, "install", "--ignore-cluster").holding(b, 3, "\nkind: Deployment\n")
	}
	figure{what: "install --ignore-cluster", unit: "ms", value: ms(ours.wall), target: 3 * ms(floor.wall), floor: ms(floor.wall), peer: ms(peer.wall)}.show()
	figure{what: "  its CPU time", unit: "ms", value: ms(ours.cpu), floor: ms(floor.cpu), peer: ms(peer.cpu)}.show()
}

func BenchmarkInject(b *testing.B) {
	const count = 1000
	c := harness.Start(b)
	install(b, c)
	small, large := deploymentsFile(b, count), deploymentsFile(b, 10*count)
	floor := yamlRoundTrip(small).Seconds()
	for _, mode := range []struct {
		command, sign string
		timesFloor    float64
	}{
		{"inject", "linkerd.io/inject: enabled\n", 1},
		{"inject --manual", "name: linkerd-init\n", 4},
	} {
		run := func(runs int, program string, args ...string) timing {
			return timeCommand(b, c.Admin, runs, program, append(strings.Fields(mode.command), args...)...)
		}
		once := run(7, "linkerd", small).holding(b, count, mode.sign)
		tenfold := run(3, "linkerd", large).holding(b, 10*count, mode.sign)
		var peer timing
		// The peer's --manual needs an install of its own.
		if *peerCLI != "" && mode.command == "inject" {
			peer = run(1, *peerCLI, "--ignore-cluster", small).holding(b, count, mode.sign)
		}
		figure{
			what: mode.command + ", 1,000 Deployments", unit: "s", value: once.wall.Seconds(),
			target: mode.timesFloor * floor, floor: floor, peer: peer.wall.Seconds(),
		}.show()
		figure{what: "  its CPU time", unit: "s", value: once.cpu.Seconds(), peer: peer.cpu.Seconds()}.show()
		figure{what: "  ten times the input takes", unit: "times", value: tenfold.wall.Seconds() / once.wall.Seconds(), target: 12}.show()
	}
}

// yamlRoundTrip is the time that Kubernetes's YAML library takes to read each document of a file and write it again.
func yamlRoundTrip(path string) time.Duration {
	text := string(must(os.ReadFile(path)))
	return medianTime(7, func() {
		for document := range strings.SplitSeq(text, "---\n") {
			must(yaml.JSONToYAML(must(yaml.YAMLToJSON([]byte(document)))))
		}
	})
}

func deploymentsFile(b *testing.B, count int) string {
	var text []byte
	for i := range count {
		text = append(text, deployment(fmt.Sprint("web-", i), 3)...)
	}
	return writeFile(b, text)
}

func deployment(name string, replicas int) string {
	return fmt.Sprintf(`---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: %[1]s
  labels:
    app: %[1]s
spec:
  replicas: %[2]d
  selector:
    matchLabels:
      app: %[1]s
  template:
    metadata:
      labels:
        app: %[1]s
    spec:
      containers:
      - name: app
        image: %[3]s
        ports:
        - name: http
          containerPort: 8080
        env:
        - name: ROLE
          value: %[1]s
        resources:
          requests:
            cpu: 10m
            memory: 16Mi
        readinessProbe:
          httpGet:
            path: /healthz
            port: http
`, name, replicas, harness.TestAppImage)
}
