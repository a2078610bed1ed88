// Package stored checks that the records which Joiner has written on the objects of other projects are still read as they were meant.
// Add to the files in testdata, and never change them. The objects of Joiner's own kinds are in api/crds/testdata/stored.
package stored

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	requestv1 "github.com/joiner-autoscaler/joiner/api/autoscaling/v1"
	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/booking"
	"github.com/joiner-autoscaler/joiner/internal/disruption/move"
	"github.com/joiner-autoscaler/joiner/internal/disruption/payback"
	"github.com/joiner-autoscaler/joiner/internal/nodeclaim"
)

func load[T any](t *testing.T, name string) *T {
	t.Helper()
	object := new(T)
	text, err := os.ReadFile(filepath.Join("testdata", name+".yaml"))
	if err == nil {
		err = yaml.UnmarshalStrict(text, object)
	}
	if err != nil {
		t.Fatal(err)
	}
	return object
}

func expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-stored +read):\n%s", what, diff)
	}
}

func at(hour, minute int) time.Time { return time.Date(2027, 1, 2, hour, minute, 0, 0, time.UTC) }

func TestNodeClaim(t *testing.T) {
	claim := load[karpv1.NodeClaim](t, "nodeclaim")
	expect(t, "waste", payback.WasteOf(claim), payback.Waste{At: at(9, 0), Dollars: 0.0125, Hourly: 0.17})
	purpose, _ := nodeclaim.PurposeOf(claim)
	expect(t, "purpose", purpose, nodeclaim.Purpose{
		Cause: nodeclaim.ForPendingPods, More: 2, Workloads: []nodeclaim.PlannedWorkload{{Kind: "Deployment", Namespace: "shop", Name: "web", Pods: 3}},
	})
	record, _ := move.Of(claim)
	expect(t, "move", record, move.Record{
		Move: move.Move{
			ID: "underutilized-b4n9q", Reason: karpv1.DisruptionUnderutilized, Started: at(9, 5), Phase: joinerv1.DisruptionDraining,
			Nodes: 2, Launches: 1, Relaunches: 1, Saving: 0.17,
		},
		Draining: true, Targets: map[types.UID]string{"9f2c": "general-m3v8d"},
		Serving: []move.Workload{{Owner: "77d1", Version: "5d8f", StartSeconds: 20}},
	})
}

func TestPod(t *testing.T) {
	expect(t, "the deletion cost is Joiner's", payback.IsMarked(load[corev1.Pod](t, "pod")), true)
}

func TestProvisioningRequest(t *testing.T) {
	request := load[requestv1.ProvisioningRequest](t, "provisioningrequest")
	expect(t, "phase", booking.PhaseOf(request), booking.Provisioned)
	expect(t, "record", booking.RecordOf(request), booking.Record{
		Rooms: []booking.Room{{"gpu-a": 1}, {"gpu-a": 1, "gpu-b": 3}}, Zone: "us-east-1b",
		Attempts: booking.Attempts{Rounds: 2, Unheld: true, Failures: 1, Problem: "no capacity", RetryAt: at(8, 55), FailedZones: []string{"us-east-1a"}},
	})
}
