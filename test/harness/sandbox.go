package harness

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
)

// Sandbox runs a command on a throwaway node as its admin, with linkerd, kubectl and helm on PATH,
// and returns the exit code. OWNER_KUBECONFIG is that of the user "owner", who holds no role.
// PROXY_IMAGE is set if the stock proxy could be loaded. Call it first thing in main.
func Sandbox(program string, args ...string) int {
	return NodeMain(sandbox{program: program, args: args}, NeedsProxy)
}

type sandbox struct {
	program string
	args    []string
}

func (s sandbox) Run() int {
	err := s.run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "cannot run a node:", err)
		return 1
	}
	return 0
}

func (s sandbox) run() error {
	c, err := packageNode()
	if err != nil {
		return err
	}
	owner, err := c.certifiedUser("owner")
	if err != nil {
		return err
	}
	env := []string{"OWNER_KUBECONFIG=" + owner.Kubeconfig, "PATH=" + c.Admin.searchPath(os.Getenv(builtEnv))}
	switch err := c.loadStock(NeedsProxy); {
	case err == nil:
		env = append(env, "PROXY_IMAGE="+string(NeedsProxy))
	case errors.Is(err, errNoStockImage):
		fmt.Fprintln(os.Stderr, err)
	default:
		return err
	}
	// Through env, so that the program is looked up on the new PATH.
	cmd := exec.Command("env", append([]string{s.program}, s.args...)...)
	cmd.Env = c.Admin.WithEnv(env...).environment()
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	return cmd.Run()
}
