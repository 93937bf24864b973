package discovery

import (
	"encoding/json"

	netpb "github.com/linkerd/linkerd2-proxy-api/go/net"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// Readable returns an answer as JSON data, with IP addresses as text where the API has integers.
func Readable(answer proto.Message) (any, error) {
	text, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(answer)
	if err != nil {
		return nil, err
	}
	var tree any
	if err := json.Unmarshal(text, &tree); err != nil {
		return nil, err
	}
	spellAddresses(tree)
	return tree, nil
}

func spellAddresses(node any) {
	switch node := node.(type) {
	case []any:
		for _, item := range node {
			spellAddresses(item)
		}
	case map[string]any:
		for key, value := range node {
			if ip := (&netpb.IPAddress{}); key == "ip" && decodes(value, ip) {
				node[key] = ipAddr(ip).String()
			} else {
				spellAddresses(value)
			}
		}
	}
}

func decodes(value any, message proto.Message) bool {
	text, err := json.Marshal(value)
	return err == nil && protojson.Unmarshal(text, message) == nil
}
