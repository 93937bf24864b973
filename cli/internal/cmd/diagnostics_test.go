package cmd_test

import (
	"path/filepath"
	"strings"
	"testing"

	"example.com/linkerd/cli/internal/cmd"
	"example.com/linkerd/internal/version"
)

func TestInspectingWithNoCluster(t *testing.T) {
	client := "Client version: " + version.String() + "\n"
	for line, want := range map[string]struct {
		code           int
		stdout, stderr string
	}{
		"version":                  {0, client + "Server version: unavailable\n", "no kubeconfig"},
		"version --short":          {0, version.String() + "\nunavailable\n", "no kubeconfig"},
		"version --client":         {0, client, ""},
		"version --client --short": {0, version.String() + "\n", ""},
		"version --proxy":          {1, client + "Server version: unavailable\n", "no kubeconfig"},
		"version --client --proxy": {1, "", "client proxy"},

		"identity":                    {1, "", "name the pods"},
		"identity web --selector a=b": {1, "", "not both"},
		"identity --selector a=(":     {1, "", `--selector "a=("`},
		"identity -l app=web":         {1, "", "never a selector"},
		"identity web":                {1, "", "no kubeconfig"},

		"diagnostics endpionts":                               {1, "", `unknown command "endpionts"`},
		"diagnostics endpoints":                               {1, "", "usage: linkerd diagnostics endpoints SERVICE"},
		"diagnostics endpoints a.b -o wide":                   {1, "", "table, json, yaml"},
		"diagnostics policy ingress/web 80":                   {1, "", "the kind must be one of"},
		"diagnostics policy svc/web 80 --path books":          {1, "", "starting with /"},
		"diagnostics policy svc/web 80 --path / -o json":      {1, "", "prints the whole policy"},
		"diagnostics policy deploy/web 80 --from-namespace a": {1, "", "needs svc/NAME"},
		"diagnostics policy pod/web 65536":                    {1, "", "from 1 to 65535"},
		"diagnostics policy pod/web 80 excess":                {1, "", "usage:"},
	} {
		t.Run(line, func(t *testing.T) {
			var stdout, stderr strings.Builder
			variables := map[string]string{"KUBECONFIG": filepath.Join(t.TempDir(), "absent")}
			code := cmd.Run(t.Context(), strings.Fields(line), cmd.Streams{Out: &stdout, Err: &stderr}, func(name string) string {
				return variables[name]
			})
			if code != want.code || stdout.String() != want.stdout || !strings.Contains(stderr.String(), want.stderr) ||
				want.stderr == "" && stderr.Len() > 0 {
				t.Errorf("exit %d, stdout %q, stderr %q; want %+v", code, &stdout, &stderr, want)
			}
		})
	}
}
