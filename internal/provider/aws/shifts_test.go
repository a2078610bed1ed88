package aws

import (
	"net/http"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/joiner-autoscaler/joiner/internal/provider"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/awstest"
)

func TestZonalShift(t *testing.T) {
	const flag = "--enable-zonal-shift"
	shift := func(r *rig, shifts ...awstest.ZonalShift) {
		r.fake.Do(func(s *awstest.State) { s.ZonalShifts = shifts })
	}
	state := func(r *rig) provider.NodeClass {
		class, err := r.NodeClass(r.ctx, testPool().Spec.Template.Spec.NodeClassRef)
		r.must(err)
		return class
	}
	outage := &awstest.Fault{Status: http.StatusInternalServerError, Code: "InternalServerException"}
	auto, inB := awstest.ZonalShift{ZoneID: "use1-az2"}, map[string]string{"us-east-1b": "zonal autoshift"}
	runAll(t, map[string]func(*rig){
		"ARC is not asked without the flag": func(r *rig) {
			shift(r, auto)
			r.restart()
			equal(r, "zones", state(r).ShiftedZones, nil)
			equal(r, "calls", len(r.fake.Calls("GetManagedResource")), 0)
		},
		"only shifts in effect count, until they end": func(r *rig) {
			until := time.Date(r.clock.Now().Year()+2, 1, 2, 3, 0, 0, 0, time.UTC)
			shift(r, awstest.ZonalShift{ZoneID: "use1-az1", Expires: until}, awstest.ZonalShift{ZoneID: "use1-az2", Overridden: true},
				awstest.ZonalShift{ZoneID: "use1-az3", Expires: until, Overridden: true}, awstest.ZonalShift{ZoneID: "use1-az6"})
			r.restart(flag)
			equal(r, "zones", state(r).ShiftedZones, map[string]string{"us-east-1a": "zonal shift until " + until.Format(time.RFC3339)})
			r.clock.SetTime(until)
			equal(r, "zones once it has expired", state(r).ShiftedZones, nil)
		},
		"a failed read starts and ends none": func(r *rig) {
			shift(r, auto)
			r.fake.Fail("GetManagedResource", outage)
			r.restart(flag)
			equal(r, "zones after a start in an outage", state(r).ShiftedZones, nil)
			r.fake.Fail("GetManagedResource", nil)
			r.must(r.shifts.Refresh(r.ctx))
			shift(r)
			r.fake.Fail("GetManagedResource", outage)
			r.wantRetry(r.shifts.Refresh(r.ctx), outage.Code)
			equal(r, "zones after a failure", state(r).ShiftedZones, inB)
			r.fake.Fail("GetManagedResource", nil)
			r.must(r.shifts.Refresh(r.ctx))
			equal(r, "zones after the end", state(r).ShiftedZones, nil)
		},
		"nothing drifts, and a NodeClaim that needs the zone is launched": func(r *rig) {
			there := in(corev1.LabelTopologyZone, "us-east-1b")
			claim, want := r.launch(there), state(r)
			shift(r, auto)
			r.restart(flag)
			want.ShiftedZones = inB
			equal(r, "the NodeClass", state(r), want)
			equal(r, "drift", r.drift(claim), "")
			equal(r, "unavailable", r.unavailable(), nil)
			equal(r, "zone", r.instanceOf(r.launch(there)).Zone, "us-east-1b")
		},
		"a cluster or a role that is not set up stops the start": func(r *rig) {
			r.fake.Do(func(s *awstest.State) { s.NoZonalShift = true })
			_, err := r.newProvider(flag)
			r.wantRetry(err, "zonal shift turned on for the EKS cluster")
			r.fake.Fail("GetManagedResource", &awstest.Fault{Status: http.StatusForbidden, Code: "AccessDeniedException"})
			_, err = r.newProvider(flag)
			r.wantRetry(err, "AccessDeniedException")
		},
	})
}
