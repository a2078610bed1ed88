package aws

import (
	"slices"
	"testing"
)

func TestAWSFeatureGatesAreNamed(t *testing.T) {
	for gates, want := range map[string][]string{
		"": nil,
		"NodeClassCEL=true, DRAEFA=false,": {
			"AWS feature gate NodeClassCEL=true has no effect: Joiner does not implement it",
			"AWS feature gate DRAEFA=false has no effect: Joiner plans for DRA unless --ignore-dra-requests is given",
		},
	} {
		if got := (&Settings{gates: gates}).Warnings(); !slices.Equal(got, want) {
			t.Errorf("%q gives %q, want %q", gates, got, want)
		}
	}
}
