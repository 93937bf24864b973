package lookup

import "testing"

func TestASiblingNamespaceIsNoMisspelling(t *testing.T) {
	files := FileAccounts{}
	for _, namespace := range []string{"team-a", "app1", "shop"} {
		files.Add(namespace)
	}
	for namespace, misspelt := range map[string]bool{"team-b": false, "app2": false, "shop-staging": false, "shop2": false, "taem-a": true, "shpo": true} {
		if missing := files.Find(Namespace(namespace)); (missing != nil) != misspelt {
			t.Errorf("%s: got %v", namespace, missing)
		}
	}
}
