package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/joiner-autoscaler/joiner/internal/provider/aws/awstest"
)

func TestAWSAShiftedZoneGetsOnlyThePodsThatNeedIt(t *testing.T) {
	const shifted = "us-east-1a" // where the fake launches when it may choose
	w := newAWSWorld(t)
	w.aws.Do(func(s *awstest.State) { s.ZonalShifts = []awstest.ZonalShift{{ZoneID: "use1-az1"}} })
	w.create(ec2Class(), ec2Pool(), deployment("web", 1, "1", "1Gi"))
	w.startAWS("--enable-zonal-shift")
	w.awaitPods(1, app("web"))
	w.must(expect(w.aws.Instances()[0].Zone != shifted, "the first instance is in the shifted zone"))
	w.awaitEvent("ZonalShiftActive", "zonal autoshift")

	pinned := deployment("db", 1, "1", "1Gi")
	pinned.Spec.Template.Spec.NodeSelector = map[string]string{corev1.LabelTopologyZone: shifted}
	w.create(pinned)
	w.awaitPods(1, app("db"))
}
