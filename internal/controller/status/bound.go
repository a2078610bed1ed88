package status

import (
	"encoding/json"
	"slices"
	"strings"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
)

const (
	maxMessageBytes = 1024
	maxNodes        = 500
	maxWorkloads    = 500
	// maxListBytes is the most that each list may take. An object holds up to 1.5 MB.
	maxListBytes = 400_000
)

// keepOnlyBackoffs drops what holds only for as long as someone confirms it.
func keepOnlyBackoffs(s *joinerv1.ControllerState) {
	s.ShiftedZones = nil
	for i := range s.Pools {
		s.Pools[i].Problem, s.Pools[i].Shortages = "", nil
	}
}

// bound makes a state what the API server will return for it: small enough, with valid text, and with times in whole seconds.
func bound(s *joinerv1.ControllerState) {
	s.UpdatedAt, s.Leader.ElectedAt = s.UpdatedAt.Rfc3339Copy(), s.Leader.ElectedAt.Rfc3339Copy()
	for i := range s.StalledLoops {
		loop := &s.StalledLoops[i]
		loop.Since, loop.Message = loop.Since.Rfc3339Copy(), clip(loop.Message)
	}
	for zone, cause := range s.ShiftedZones {
		s.ShiftedZones[zone] = clip(cause)
	}
	s.Nodes = s.Nodes[:min(len(s.Nodes), maxNodes)]
	for i := range s.Nodes {
		boundBackoff(&s.Nodes[i].Backoff)
	}
	for size(s.Nodes) > maxListBytes {
		s.Nodes = s.Nodes[:len(s.Nodes)/2]
	}
	s.Workloads = s.Workloads[:min(len(s.Workloads), maxWorkloads)]
	for size(s.Workloads) > maxListBytes {
		s.Workloads = s.Workloads[:len(s.Workloads)/2]
	}
	s.Pools = slices.DeleteFunc(s.Pools, func(p joinerv1.PoolState) bool { return p.Problem == "" && len(p.Backoffs)+len(p.Shortages) == 0 })
	for i := range s.Pools {
		s.Pools[i].Problem = clip(s.Pools[i].Problem)
		for j := range s.Pools[i].Backoffs {
			boundBackoff(&s.Pools[i].Backoffs[j])
		}
	}
	for size(s.Pools) > maxListBytes {
		if !halveLongestShortages(s.Pools) {
			s.Pools = s.Pools[:len(s.Pools)/2]
		}
	}
}

// halveLongestShortages reports whether it could shorten any list of types.
func halveLongestShortages(pools []joinerv1.PoolState) bool {
	longest := 0
	for _, pool := range pools {
		for _, shortage := range pool.Shortages {
			longest = max(longest, len(shortage.InstanceTypes))
		}
	}
	if longest <= 1 {
		return false
	}
	for _, pool := range pools {
		for i := range pool.Shortages {
			types := &pool.Shortages[i].InstanceTypes
			*types = (*types)[:min(len(*types), longest/2)]
		}
	}
	return true
}

func boundBackoff(b *joinerv1.Backoff) {
	b.Since, b.Until, b.Message = b.Since.Rfc3339Copy(), b.Until.Rfc3339Copy(), clip(b.Message)
}

func clip(message string) string {
	const more = "..."
	if len(message) > maxMessageBytes {
		message = message[:maxMessageBytes-len(more)] + more
	}
	return strings.ToValidUTF8(message, "")
}

func size(list any) int {
	text, _ := json.Marshal(list) // The API's types always encode.
	return len(text)
}
