// Package budget is the one ledger of NodePools' disruption budgets.
package budget

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
)

// Unlimited is the limit where no budget applies.
const Unlimited = math.MaxInt32

// Limit returns how many of a pool's nodes may be in disruption at once for a
// reason. A budget that cannot be read allows nothing, whichever reasons it
// names, and is returned as the error.
func Limit(pool *karpv1.NodePool, reason karpv1.DisruptionReason, nodes int, now time.Time) (int, error) {
	budgets := pool.Spec.Disruption.Budgets
	if budgets == nil {
		budgets = []karpv1.Budget{{}}
	}
	limit := Unlimited
	for i, budget := range budgets {
		size, sizeErr := size(budget, nodes)
		active, scheduleErr := isActive(budget, now)
		if err := errors.Join(sizeErr, scheduleErr); err != nil {
			return 0, fmt.Errorf("spec.disruption.budgets[%d]: %w", i, err)
		}
		byDefault := len(budget.Reasons) == 0 && reason != karpv1.DisruptionUnhealthy
		if active && (byDefault || slices.Contains(budget.Reasons, reason)) {
			limit = min(limit, size)
		}
	}
	return limit, nil
}

func size(budget karpv1.Budget, nodes int) (int, error) {
	text := budget.Nodes
	if text == "" {
		text = "10%"
	}
	digits, isShare := strings.CutSuffix(text, "%")
	number, err := strconv.ParseUint(digits, 10, 31)
	switch {
	case errors.Is(err, strconv.ErrRange) && strings.Trim(digits, "0123456789") == "":
		return Unlimited, nil
	case err != nil:
		return 0, fmt.Errorf("nodes %q is neither a number nor a percentage", text)
	case isShare:
		return (int(number)*nodes + 99) / 100, nil
	default:
		return int(number), nil
	}
}

func isActive(budget karpv1.Budget, now time.Time) (bool, error) {
	if budget.Schedule == "" {
		return true, nil
	}
	parsed, err := cron.ParseStandard("TZ=UTC " + budget.Schedule)
	if err != nil {
		return false, fmt.Errorf("schedule %q: %w", budget.Schedule, err)
	}
	schedule, ok := parsed.(*cron.SpecSchedule)
	if !ok {
		return false, fmt.Errorf("schedule %q names no times of day", budget.Schedule)
	}
	length, ok := budget.Duration.Value()
	if !ok {
		return false, fmt.Errorf("schedule %q has no duration", budget.Schedule)
	}
	opened := schedule.Next(now.Add(-length))
	return !opened.IsZero() && !opened.After(now), nil
}
