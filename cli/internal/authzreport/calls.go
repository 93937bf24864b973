package authzreport

import (
	"slices"
	"strings"

	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/viz/metricsapi"
)

// WithCalls gives each count of calls to the row that best explains it. Calls to a port that no row has, as it is not declared, get a new row.
func WithCalls(rows []Row, calls []metricsapi.AuthzStat) []Row {
	rows = slices.Clone(rows)
	for _, call := range calls {
		best, bestScore := -1, -1
		for i, row := range rows {
			if score := row.fit(call); score > bestScore {
				best, bestScore = i, score
			}
		}
		if best < 0 {
			server := &Ref{Kind: kindDefault, Name: call.Server.Name}
			if call.Server.Kind != kindDefault {
				server = refTo(kinds.Server, call.Server.Name)
			}
			best, rows = len(rows), append(rows, Row{Port: uint16(call.Port), Server: server, Pods: []string{}})
		}
		rows[best].Calls = append(rows[best].Calls, call)
	}
	return rows
}

// fit is negative for a row that cannot have met a call, and otherwise higher the more of the call it names.
func (r Row) fit(call metricsapi.AuthzStat) (score int) {
	if int(r.Port) != call.Port || r.Route != nil && !r.Route.is(call.Route) {
		return -1
	}
	if r.Authorization.is(call.Authorization) {
		score += 2
	}
	if r.Route != nil {
		score++
	}
	return score
}

func (r *Ref) is(other *metricsapi.PolicyRef) bool {
	return r != nil && other != nil && strings.EqualFold(r.Kind, other.Kind) && r.Name == other.Name
}
