package demo

import (
	"context"
	"fmt"
	"time"

	"github.com/joiner-autoscaler/joiner/internal/analysis/display"
	"github.com/joiner-autoscaler/joiner/internal/sandbox"
)

// step is one part of the tour. It says what is done to the cluster. What Joiner does about it is measured.
type step struct {
	title string
	shop  shop
	// policy is the spec of the NodePoolPolicy, and class that of the SimNodeClass.
	policy, class string
	// act, if set, does something that no manifest describes.
	act func(context.Context, *sandbox.Sandbox, state) error
	// effect, if set, reports whether what the step is to show has happened.
	effect func(before, now state) bool
	// detail, if set, returns a sentence about that, or nothing.
	detail func(now state) string
}

const (
	goodImage = "{image: v1}"
	badImage  = "{image: v2, fault: NeverJoins}"
	// tourPolicy makes moves wait for longer than any step takes, and fails a canary soon.
	tourPolicy = "{consolidation: {evictionCost: 1h}, rollout: {joinTimeout: 10s}}"
	// noPolicy leaves the NodePool with the controller's flags.
	noPolicy = "{}"
)

// script returns the steps that the options ask for.
func script(options Options) []step {
	var (
		withReports = shop{web: 16, api: 8, cache: 4, reports: 9, version: "v1"}
		day         = shop{web: 16, api: 8, cache: 4, version: "v1"}
		deployed    = shop{web: 16, api: 8, cache: 4, version: "v2"}
		night       = shop{web: 8, api: 4, cache: 2, version: "v2"}
	)
	const opening = "A shop opens. Joiner launches nodes for its pods."
	if options.SkipTour {
		return []step{{title: opening, shop: night, policy: noPolicy, class: goodImage}}
	}
	last := step{
		title: "The shop closes. Empty nodes are removed.", shop: shop{version: "v2"}, policy: noPolicy, class: goodImage,
		effect: func(_, now state) bool { return now.nodes == 0 },
	}
	if options.Stay {
		last = step{title: "The image is reverted.", shop: night, policy: noPolicy, class: goodImage}
	}
	cheaper := func(before, now state) bool { return now.hourly < before.hourly }
	return []step{
		{title: opening, shop: withReports, policy: tourPolicy, class: goodImage},
		{
			title: "Its reports end, and leave the nodes mostly empty. Joiner evicts nothing yet, and marks nodes for new pods to avoid.",
			shop:  day, policy: tourPolicy, class: goodImage,
			effect: func(_, now state) bool { return now.unneeded > 0 },
			detail: func(now state) string { return display.Count(now.unneeded, "node") + " marked." },
		},
		{
			title: "The shop deploys a new version. That empties the marked nodes, and Joiner removes them.",
			shop:  deployed, policy: tourPolicy, class: goodImage, effect: cheaper,
		},
		{
			title: "Traffic halves, and no deploy comes. Joiner evicts pods once the saving has paid for the move.",
			shop:  night, policy: noPolicy, class: goodImage,
			effect: func(before, now state) bool {
				return cheaper(before, now) && now.evictions > before.evictions && now.unneeded == 0
			},
		},
		{
			title: "A spot instance gets an interruption notice. Joiner drains it, and launches what its pods need.",
			shop:  night, policy: tourPolicy, class: goodImage, act: interruptBusiest,
			effect: func(before, now state) bool { return now.removed() > before.removed() },
		},
		{
			title: "A node image that does not boot is released. Joiner tests it on one canary node, and rolls it back.",
			shop:  night, policy: tourPolicy, class: badImage,
			effect: func(_, now state) bool { return now.rolledBack != "" },
			detail: func(now state) string { return now.rolledBack },
		},
		last,
	}
}

func (s step) apply(ctx context.Context, box *sandbox.Sandbox, now state) error {
	if err := box.Apply(ctx, poolManifests(s.policy, s.class, box.Machines != nil)+s.shop.manifests()); err != nil {
		return fmt.Errorf("changing the demo's cluster: %w", err)
	}
	if s.act == nil {
		return nil
	}
	return s.act(ctx, box, now)
}

// isDone is told for how long nothing has changed.
func (s step) isDone(before, now state, still time.Duration) bool {
	asExpected := now.shopPods == s.shop.pods() && now.shopReady[s.shop.version] == s.shop.pods() &&
		(s.effect == nil || s.effect(before, now))
	return still >= patience || asExpected && still >= stableTime
}

func (s step) result(before, now state) string {
	if s.detail == nil || s.detail(now) == "" {
		return changes(before, now)
	}
	return changes(before, now) + "\n" + s.detail(now)
}
