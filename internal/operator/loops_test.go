package operator

import (
	"reflect"
	"testing"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	"github.com/joiner-autoscaler/joiner/internal/events"
	"github.com/joiner-autoscaler/joiner/internal/metrics"
	"github.com/joiner-autoscaler/joiner/internal/state"
	"github.com/joiner-autoscaler/joiner/internal/state/statetest"
)

func TestEveryDependencyIsWired(t *testing.T) {
	settings := &Settings{}
	settings.AddFlags(pflag.NewFlagSet("", pflag.ContinueOnError))
	settings.LeaseName = JoinerLease
	settings.Scheduler.DefaultConstraints = []corev1.TopologySpreadConstraint{{}}
	s := newShared(&state.Client{}, statetest.Provider{}, &events.Recorder{}, metrics.New(), settings, joinerv1.Leader{Identity: "host"})
	wired := []any{s.extensions, s.revisions, s.holds, s.teamIndex, s.observer, s.creator, s.deleter}
	for _, c := range s.controllers(settings, nil) {
		wired = append(wired, c)
	}
	for _, user := range wired {
		for field, value := range reflect.ValueOf(user).Elem().Fields() {
			mayBeZero := field.Type.Kind() == reflect.Bool || field.Name == "Gates" || field.Name == "Catalog"
			if field.IsExported() && !mayBeZero && value.IsZero() {
				t.Errorf("%T has no %s", user, field.Name)
			}
		}
	}
}
