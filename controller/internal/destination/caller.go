package destination

import (
	"encoding/json"
)

const maxToken = 1024

// A caller is who a proxy says it is. Nothing vouches for it.
type caller struct {
	Namespace string `json:"ns"`
	Pod       string `json:"pod"`
	Node      string `json:"nodeName"`
	// Heartbeat asks for an empty update on a quiet stream of endpoints.
	Heartbeat bool `json:"heartbeat"`
}

// parseCaller returns the zero caller for a token that it cannot read: most answers need none.
func parseCaller(token string) caller {
	var parsed caller
	if len(token) > maxToken || json.Unmarshal([]byte(token), &parsed) != nil {
		return caller{}
	}
	return parsed
}
