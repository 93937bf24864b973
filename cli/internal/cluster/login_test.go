package cluster

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

func TestAPluginThatHangsIsGivenUp(t *testing.T) {
	client := &Client{Config: &rest.Config{ExecProvider: &clientcmdapi.ExecConfig{
		APIVersion: "client.authentication.k8s.io/v1", InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
		// It ends when the test's directory goes.
		Command: "sh", Args: []string{"-c", `while [ -d "$0" ]; do sleep 0.1; done`, t.TempDir()},
	}}}
	if err := client.login(t.Context(), 50*time.Millisecond); !strings.Contains(fmt.Sprint(err), "plugin sh gave no answer") {
		t.Errorf("got %v", err)
	}
}
