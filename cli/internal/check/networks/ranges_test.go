package networks

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
)

func TestRangesOf(t *testing.T) {
	for _, c := range []struct{ addresses, declared, want string }{
		{"34.118.224.1 34.118.239.7", "", "[34.118.224.0/20]"},
		{"34.118.224.1", "34.118.224.0/20", "[34.118.224.0/20]"},
		{"34.118.224.1", "10.96.0.0/12", "[34.118.224.0/24]"},
		{"11.0.0.4 11.0.1.9 240.0.0.1", "", "[11.0.0.0/23 240.0.0.0/24]"},
		{"2001:db8::1 2001:db8::fff", "", "[2001:db8::/64]"},
		{"2001:db8:1:1::4 2001:db8:1:2::4 2001:db8:2::1", "", "[2001:db8:1::/62 2001:db8:2::/64]"},
	} {
		var sorted []netip.Addr
		for text := range strings.FieldsSeq(c.addresses) {
			sorted = append(sorted, netip.MustParseAddr(text))
		}
		ranges := rangesOf(sorted, parseNetworks([]string{c.declared}))
		if got := fmt.Sprint(slices.SortedFunc(maps.Keys(ranges), netip.Prefix.Compare)); got != c.want {
			t.Errorf("%s: got %s, want %s", c.addresses, got, c.want)
		}
	}
}

func TestEstimatedRangesHoldEveryAddressAndStayNarrow(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		sorted := make([]netip.Addr, 1+random.IntN(20))
		for i := range sorted {
			sorted[i] = netip.AddrFrom4([4]byte{34, byte(random.IntN(3)), byte(random.IntN(256)), byte(random.IntN(256))})
		}
		slices.SortFunc(sorted, netip.Addr.Compare)
		ranges := slices.Collect(maps.Keys(rangesOf(sorted, nil)))
		for _, address := range sorted {
			if network, held := networkOf(address, ranges); !held || network.Bits() < 16 {
				t.Fatalf("%s of %v is in %s of %v", address, sorted, network, ranges)
			}
		}
	}
}
