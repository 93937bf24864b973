package discovery

import (
	"encoding/json"
	"fmt"
	"testing"

	destinationpb "github.com/linkerd/linkerd2-proxy-api/go/destination"
	netpb "github.com/linkerd/linkerd2-proxy-api/go/net"
)

func addresses() []*netpb.TcpAddress {
	return []*netpb.TcpAddress{
		{Port: 80, Ip: &netpb.IPAddress{Ip: &netpb.IPAddress_Ipv6{Ipv6: &netpb.IPv6{First: 0xfd00 << 48, Last: 1}}}},
		{Port: 80, Ip: &netpb.IPAddress{Ip: &netpb.IPAddress_Ipv4{Ipv4: 10<<24 | 1}}},
		{Port: 80, Ip: &netpb.IPAddress{Ip: &netpb.IPAddress_Ipv4{Ipv4: 0}}},
	}
}

func TestQualify(t *testing.T) {
	client := &Client{clusterDomain: "corp.test"}
	for authority, want := range map[string]string{
		"web.shop":                     "web.shop.svc.corp.test:80",
		"web.shop.svc:81":              "web.shop.svc.corp.test:81",
		"db-0.db.shop.svc:5432":        "db-0.db.shop.svc.corp.test:5432",
		"web.shop.svc.corp.test.:8080": "web.shop.svc.corp.test.:8080",
		"10.0.0.1:8080":                "10.0.0.1:8080",
		"[fd00::1]:8080":               "[fd00::1]:8080",
	} {
		if got := client.qualify(authority); got != want {
			t.Errorf("qualify(%q) = %q, want %q", authority, got, want)
		}
	}
}

func TestUpdatesAddUp(t *testing.T) {
	set := endpointSet{}
	for _, addr := range addresses() {
		set.apply(&destinationpb.Update{Update: &destinationpb.Update_Add{Add: &destinationpb.WeightedAddrSet{Addrs: []*destinationpb.WeightedAddr{{Addr: addr}}}}})
	}
	set.apply(&destinationpb.Update{Update: &destinationpb.Update_Remove{Remove: &destinationpb.AddrSet{Addrs: addresses()[2:]}}})
	if got := set.sorted(); len(got) != 2 || fmt.Sprint(got[0].IP, got[1].IP) != "10.0.0.1 fd00::1" {
		t.Errorf("the endpoints are %v", got)
	}
}

func TestReadableSpellsAddresses(t *testing.T) {
	tree, err := Readable(&destinationpb.AddrSet{Addrs: addresses()})
	got, _ := json.Marshal(tree)
	if want := `{"addrs":[{"ip":"fd00::1","port":80},{"ip":"10.0.0.1","port":80},{"ip":"0.0.0.0","port":80}]}`; err != nil || string(got) != want {
		t.Errorf("Readable = %s, %v; want %s", got, err, want)
	}
}
