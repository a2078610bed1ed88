// Package status sums up a cluster for someone on call. It plans nothing: every reason is one that the controller has given.
package status

import (
	"cmp"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
)

// Input is a cluster at one moment.
type Input struct {
	Now     time.Time
	Objects *snapshot.Objects
	// Snapshot is built from Objects, with Options.Disrupt.
	Snapshot *snapshot.Snapshot
	// Leases are by the name of their ControllerStatus. One that does not exist is nil, and one that may not be read is left out.
	Leases   map[string]*coordinationv1.Lease
	Rollouts []joinerv1.NodePoolRollout
	// Events are the controller's Nominated and FailedScheduling events.
	Events []*corev1.Event
}

// Status is the answer.
type Status struct {
	// NeedsAttention is set if any item does.
	NeedsAttention bool `json:"needsAttention"`
	// Items are sorted by section. Within one, those that need attention come first, and then the oldest.
	Items []Item `json:"items"`
	Cost  Cost   `json:"cost"`

	now time.Time
}

// Section is a part of the screen.
type Section string

// The sections, in their order.
const (
	Controller  Section = "Controller"
	Pauses      Section = "Pauses"
	Pods        Section = "Pods"
	Pools       Section = "Pools"
	Nodes       Section = "Nodes"
	Moves       Section = "Moves"
	Rollouts    Section = "Rollouts"
	Commitments Section = "Commitments"
)

func sections() []Section {
	return []Section{Controller, Pauses, Pods, Pools, Nodes, Moves, Rollouts, Commitments}
}

// Item is one thing that is happening, or wrong.
type Item struct {
	Section Section `json:"section"`
	// Object is a kind and a name: "Deployment shop/web".
	Object         string    `json:"object"`
	Message        string    `json:"message"`
	Since          time.Time `json:"since,omitzero"`
	NeedsAttention bool      `json:"needsAttention"`
	// Command says more about it, or ends it.
	Command string `json:"command,omitempty"`
}

// Of returns a cluster's status.
func Of(in Input) *Status {
	cost, commitments := in.cost()
	s := &Status{now: in.Now, Cost: cost, Items: slices.Concat(
		in.controllers(), in.pauses(), in.waitingPods(), in.pools(), in.zones(), in.nodes(), in.blockedDrift(), in.moves(), in.rollouts(),
		commitments,
	)}
	rank := func(item Item) int {
		if item.NeedsAttention {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(s.Items, func(a, b Item) int {
		return cmp.Or(slices.Index(sections(), a.Section)-slices.Index(sections(), b.Section), rank(a)-rank(b),
			a.Since.Compare(b.Since), cmp.Compare(a.Object, b.Object))
	})
	for i := range s.Items {
		s.Items[i].Since, s.NeedsAttention = s.Items[i].Since.UTC(), s.NeedsAttention || s.Items[i].NeedsAttention
	}
	return s
}
