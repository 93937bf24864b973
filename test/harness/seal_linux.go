package harness

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

const (
	namespaceFlags = syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC

	cgroupMount  = "/sys/fs/cgroup"
	cgroupPrefix = "linkerd-test-"
)

func canSeal() error {
	if os.Geteuid() != 0 {
		return errors.New("it needs root")
	}
	probe := exec.Command("true")
	probe.SysProcAttr = &syscall.SysProcAttr{Cloneflags: namespaceFlags}
	if err := probe.Run(); err != nil {
		return fmt.Errorf("it needs to create namespaces: %w", err)
	}
	return nil
}

func copyOfSelf(env []string, stage string) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self, os.Args[1:]...)
	cmd.Env = slices.Concat(env, []string{stageEnv + "=" + stage})
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	return cmd, nil
}

// runSealed runs this program again, as the first process of new namespaces.
func runSealed(env []string) (int, error) {
	cgroup := cgroupPrefix + strconv.Itoa(os.Getpid())
	defer removeCgroups(cgroup)
	if err := createCgroup(cgroup); err != nil {
		return 0, err
	}
	cmd, err := copyOfSelf(slices.Concat(cleanEnv(), env, []string{cgroupEnv + "=" + cgroup}), stageInit)
	if err != nil {
		return 0, err
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: namespaceFlags}

	interrupted := make(chan os.Signal, 1)
	signal.Notify(interrupted, os.Interrupt, syscall.SIGTERM)
	p, err := startProcess(cmd)
	if err != nil {
		return 0, err
	}
	select {
	case <-p.done:
		return cmd.ProcessState.ExitCode(), nil
	case <-interrupted:
		p.Kill()
		return 0, errors.New("interrupted")
	}
}

// runInit prepares the namespaces, then runs this program once more and reaps orphans until it ends.
// The tests cannot do the reaping themselves: it would take the exit statuses of their commands.
func runInit() (int, error) {
	if os.Getpid() != 1 {
		return 0, fmt.Errorf("%s is set outside the node's namespaces; unset it", stageEnv)
	}
	for _, step := range []func() error{sealMounts, sealNetwork} {
		if err := step(); err != nil {
			return 0, err
		}
	}
	cmd, err := copyOfSelf(os.Environ(), stageSealed)
	if err != nil {
		return 0, err
	}
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		switch {
		case err != nil && !errors.Is(err, syscall.EINTR):
			return 0, err
		case pid == cmd.Process.Pid && status.Signaled():
			return 0, fmt.Errorf("the tests were ended by a signal: %s", status.Signal())
		case pid == cmd.Process.Pid:
			return status.ExitStatus(), nil
		}
	}
}

// sealMounts puts all of the node's state in memory that goes with the mount namespace.
func sealMounts() error {
	// Private first, to cut the tie to the host; then shared, as containers' mounts need.
	for _, propagation := range []uintptr{syscall.MS_PRIVATE, syscall.MS_SHARED} {
		if err := mount("", "/", "", syscall.MS_REC|propagation); err != nil {
			return err
		}
	}
	if err := mount("proc", "/proc", "proc", 0); err != nil {
		return err
	}
	for _, dir := range []string{"/run", "/var/log", "/var/lib/cni", "/var/lib/kubelet", "/etc/cni", "/opt/cni"} {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
		if err := mount("tmpfs", dir, "tmpfs", 0); err != nil {
			return err
		}
	}
	// The kubelet rewrites these machine-wide settings, so it gets copies.
	for _, key := range []string{
		"vm/overcommit_memory", "vm/panic_on_oom", "kernel/panic", "kernel/panic_on_oops",
		"kernel/keys/root_maxkeys", "kernel/keys/root_maxbytes",
	} {
		value, err := os.ReadFile("/proc/sys/" + key)
		if err != nil {
			continue // This kernel has no such setting.
		}
		if err := shadow("/proc/sys/"+key, "/run/"+strings.ReplaceAll(key, "/", "."), value); err != nil {
			return err
		}
	}
	// Under systemd-resolved, /etc/resolv.conf is a link into the /run that was just hidden.
	if target, err := os.Readlink("/etc/resolv.conf"); err == nil && strings.Contains(target, "/run/") {
		target = filepath.Join("/", strings.TrimPrefix(target, ".."))
		if err := errors.Join(os.MkdirAll(filepath.Dir(target), 0o755), os.WriteFile(target, nil, 0o644)); err != nil {
			return err
		}
	}
	return shadow("/etc/resolv.conf", resolvConfPath, []byte("nameserver "+Primary().NodeIP+"\n"))
}

// shadow covers target with a new file.
func shadow(target, file string, content []byte) error {
	if err := os.WriteFile(file, content, 0o644); err != nil {
		return err
	}
	return mount(file, target, "", syscall.MS_BIND)
}

func mount(source, target, fstype string, flags uintptr) error {
	if err := syscall.Mount(source, target, fstype, flags, ""); err != nil {
		return fmt.Errorf("mounting %s: %w", target, err)
	}
	return nil
}

func sealNetwork() error {
	if err := syscall.Sethostname([]byte(NodeName)); err != nil {
		return err
	}
	for _, f := range Families() {
		for _, setting := range f.sysctls() {
			if err := os.WriteFile(setting[0], []byte(setting[1]), 0); err != nil {
				return fmt.Errorf("%w; the kernel needs %s, and modprobe br_netfilter", err, f.Name)
			}
		}
	}
	// The bridge has a fixed MAC address, as it would otherwise take a new one whenever a worker joins or leaves.
	errs := []error{feed(exec.Command("ip", "-batch", "-"), "link set lo up", "link add node0 address 02:00:00:00:00:01 type bridge", "link set node0 up")}
	for _, f := range Families() {
		// Service addresses need a route before kube-proxy can rewrite them. This one leads nowhere.
		errs = append(errs, feed(exec.Command("ip", f.ip()...), "addr add "+f.NodeIP+f.linkBits+" dev node0", "route add default dev node0"))
	}
	return errors.Join(errs...)
}

// cgroupHierarchies is the one root of cgroup v2, or each root of cgroup v1.
func cgroupHierarchies() []string {
	if _, err := os.Stat(cgroupMount + "/cgroup.controllers"); err == nil {
		return []string{cgroupMount}
	}
	roots, _ := filepath.Glob(cgroupMount + "/*")
	return roots
}

// createCgroup makes the parent of the node's pods, which keeps them from other kubelets.
func createCgroup(name string) error {
	for _, root := range cgroupHierarchies() {
		if err := os.MkdirAll(filepath.Join(root, name), 0o755); err != nil {
			return err
		}
		// A v1 cpuset starts empty, and nothing can join it until it is filled.
		for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
			if value, err := os.ReadFile(filepath.Join(root, file)); err == nil {
				if err := os.WriteFile(filepath.Join(root, name, file), value, 0); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// createChildCgroup makes the parent of one worker's pods. It is inside the run's cgroup, so it is removed with that.
func createChildCgroup(name string) error {
	// Under cgroup v2, a child has only the controllers that its parent passes on.
	parent := filepath.Join(cgroupMount, filepath.Dir(name))
	if controllers, err := os.ReadFile(filepath.Join(parent, "cgroup.controllers")); err == nil {
		enable := "+" + strings.Join(strings.Fields(string(controllers)), " +")
		if err := os.WriteFile(filepath.Join(parent, "cgroup.subtree_control"), []byte(enable), 0); err != nil {
			return err
		}
	}
	return createCgroup(name)
}

// removeCgroups removes this run's cgroups, and the empty ones left by runs that were killed.
func removeCgroups(own string) {
	for _, root := range cgroupHierarchies() {
		groups, _ := filepath.Glob(filepath.Join(root, cgroupPrefix+"*"))
		for _, group := range groups {
			name := filepath.Base(group)
			if _, err := os.Stat("/proc/" + strings.TrimPrefix(name, cgroupPrefix)); err == nil && name != own {
				continue
			}
			var dirs []string
			_ = filepath.WalkDir(group, func(path string, entry fs.DirEntry, err error) error {
				if err == nil && entry.IsDir() {
					dirs = append(dirs, path)
				}
				return nil
			})
			for _, dir := range slices.Backward(dirs) {
				_ = syscall.Rmdir(dir)
			}
		}
	}
}
