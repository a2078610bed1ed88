package snapshot

import (
	"slices"
	"testing"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	"github.com/joiner-autoscaler/joiner/internal/planner"
)

func TestOnlyTheSameOfferingsOfTheSameTypeAreShared(t *testing.T) {
	original := joinerv1.InstanceType{Name: "a", Labels: map[string]string{"k": "v"}, Offerings: make([]joinerv1.Offering, 2)}
	source := slices.Repeat(catalog{original}, 5)
	source[1].Name = "b"
	source[2].Labels = map[string]string{"k": "other"}
	source[3].Offerings = original.Offerings[:1]
	source[4].Offerings = slices.Clone(original.Offerings)

	var shared sharedOfferings
	first := make([]planner.InstanceType, 1)
	shared.next(catalog{original}, first)
	shared.next(catalog{{Name: "between"}}, make([]planner.InstanceType, 1))
	got := shared.next(source, make([]planner.InstanceType, len(source)))
	if want := []*planner.InstanceType{&first[0], nil, nil, nil, nil}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
