package viz_test

import (
	"slices"
	"testing"

	"example.com/linkerd/test/grants"
	"example.com/linkerd/test/harness"
)

// grantsUsed covers the accounts that --viz adds.
func (in install) grantsUsed(t *testing.T) {
	rendered := func(flags ...string) []grants.Grant {
		return grants.In(t, harness.NoCluster(t).Linkerd(t, append([]string{"install", "--webhook-ca=controller"}, flags...)...).OK())
	}
	without := rendered()
	added := slices.DeleteFunc(rendered("--viz"), func(g grants.Grant) bool {
		return g.Standby(plane) || slices.ContainsFunc(without, func(base grants.Grant) bool { return base.Account == g.Account })
	})
	for _, g := range added {
		if g.Resource == "secrets" && g.Namespace != plane {
			t.Errorf("a Secret outside the namespace: %+v", g)
		}
	}
	if unused := grants.Unused(added, plane, in.Audit(t, harness.Request{})); len(added) == 0 || len(unused) > 0 {
		t.Errorf("of %d grants, unused: %+v", len(added), unused)
	}
}
