package stage_test

import "testing"

func TestSetupKeepsOutOfTheCNINamespace(t *testing.T) {
	cni := linkerd(t, "install", "cni", "--cni-namespace=nodes")
	both := linkerd(t, "install", "setup").then(cni)
	both.upgrade("setup").ok()
	both.upgrade("setup", "--data-plane-namespaces=shop,nodes").fails("holds the CNI stage")
	linkerd(t, "install", "setup", "-l", "nodes").then(cni).upgrade("setup", "-l", "nodes").fails("holds the CNI stage")
}
