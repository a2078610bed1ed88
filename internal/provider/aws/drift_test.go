package aws

import (
	"slices"
	"testing"
	"time"

	awsv1 "github.com/joiner-autoscaler/joiner/api/aws/v1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/provider"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/awstest"
)

func TestDrift(t *testing.T) {
	tests := map[string]func(*rig){
		"a failed lookup changes nothing": func(r *rig) {
			claim := r.launch()
			r.must(r.after(time.Minute))
			before := r.storedClass().Status
			for _, action := range []string{
				"GetParameter", "DescribeImages", "DescribeSubnets", "DescribeSecurityGroups", "GetInstanceProfile", "RunInstances",
			} {
				r.fake.Fail(action, awstest.Throttled())
				r.wantRetry(r.after(25*time.Hour), action)
				r.fake.Fail(action, nil)
				equal(r, "status without "+action, r.storedClass().Status, before)
				equal(r, "drift", r.drift(claim), "")
			}
		},
		"a new release is taken up within a day": func(r *rig) {
			claim := r.launch()
			r.fake.Do(func(s *awstest.State) { s.Release("2") })
			r.must(r.after(time.Hour))
			equal(r, "drift at first", r.drift(claim), "")
			r.must(r.after(24 * time.Hour))
			equal(r, "drift", r.drift(claim), "AMIDrift")
			equal(r, "drift of a new node", r.drift(r.launch()), "")
		},
		"a release that EC2 does not show yet is waited for": func(r *rig) {
			claim := r.launch(ofType("m6g.large"))
			r.fake.Do(func(s *awstest.State) {
				s.Release("2")
				s.Images = s.Images[:3]
			})
			r.must(r.after(25 * time.Hour))
			equal(r, "images", slices.Sorted(slices.Values(r.images())), []string{"ami-arm1", "ami-gpu1", "ami-x861"})
			equal(r, "drift", r.drift(claim), "")
		},
		"a variant that Allowed AMIs hides holds back no other": func(r *rig) {
			plain, gpu := r.launch(ofType("m5.large")), r.launch(ofType("g4dn.xlarge"))
			hide := func(id string) {
				r.fake.Do(func(s *awstest.State) {
					s.Images = slices.DeleteFunc(s.Images, func(image awstest.Image) bool { return image.ID == id })
				})
				r.must(r.after(25 * time.Hour))
				r.wantCondition(awsv1.ConditionReady, "True", "")
				equal(r, "drift", []string{r.drift(plain), r.drift(gpu)}, []string{"AMIDrift", ""})
			}
			r.fake.Do(func(s *awstest.State) { s.Release("2") })
			hide("ami-gpu2")
			equal(r, "images", slices.Sorted(slices.Values(r.images())), []string{"ami-arm2", "ami-gpu1", "ami-x862"})
			hide("ami-gpu1")
			equal(r, "images", slices.Sorted(slices.Values(r.images())), []string{"ami-arm2", "ami-x862"})
			r.wantError(r.tryCreate(r.newClaim(ofType("g4dn.xlarge"))), provider.ErrNoCapacity)
		},
		"a reservation that is no longer selected": func(r *rig) {
			r.reserve(&awstest.Reservation{Available: 1})
			claim := r.launch()
			r.edit(`capacityReservationSelectorTerms: null`)
			equal(r, "drift", r.drift(claim), "CapacityReservationDrift")
		},
		"a placement group that was made again": func(r *rig) {
			r.fake.Do(func(s *awstest.State) {
				s.PlacementGroups = []awstest.PlacementGroup{{ID: "pg-1", Name: "db", Strategy: "spread"}}
			})
			r.edit(`placementGroupSelector: {name: db}`)
			claim := r.launch()
			r.fake.Do(func(s *awstest.State) { s.PlacementGroups[0].ID = "pg-2" })
			r.must(r.reconcile())
			equal(r, "drift", r.drift(claim), "PlacementGroupDrift")
		},
		"a takeover keeps the drift there was, and adds none": func(r *rig) {
			current, drifted, older := r.launch(), r.launch(), r.launch()
			class := r.storedClass()
			stamp := func(hash, version string) map[string]string {
				return map[string]string{awsv1.AnnotationHash: hash, awsv1.AnnotationHashVersion: version}
			}
			class.Annotations, current.Annotations, drifted.Annotations, older.Annotations = stamp("1",
				"v5"), stamp("1", "v5"), stamp("2", "v5"), stamp("3", "v4")
			r.must(r.box.Client.Update(r.ctx, class))
			claims := []*karpv1.NodeClaim{current, drifted, older}
			for _, claim := range claims {
				r.must(r.box.Client.Update(r.ctx, claim))
			}
			reasons := func() []string { return []string{r.drift(current), r.drift(drifted), r.drift(older)} }
			r.restart()
			equal(r, "before adoption", reasons(), []string{"", "", ""})
			r.must(r.reconcile())
			equal(r, "after", reasons(), []string{"", "NodeClassDrift", ""})
			r.edit(`detailedMonitoring: true`)
			equal(r, "after an edit", reasons(), []string{"NodeClassDrift", "NodeClassDrift", "NodeClassDrift"})
		},
	}
	for spec, want := range map[string]string{
		`userData: "echo hi"`: "NodeClassDrift",
		`amiFamily: AL2023, amiSelectorTerms: [{id: ami-gpu1}]`:      "AMIDrift",
		`securityGroupSelectorTerms: [{name: nodes}, {name: other}]`: "SecurityGroupDrift",
		`subnetSelectorTerms: [{id: subnet-b}]`:                      "SubnetDrift",
		`amiFamily: AL2023, amiSelectorTerms: [{id: ami-x861}]`:      "",
		`subnetSelectorTerms: [{id: subnet-a}], ipPrefixCount: 1`:    "",
		`subnetSelectorTerms: [{id: subnet-typo}]`:                   "",
		`securityGroupSelectorTerms: [{name: typo}]`:                 "",
		`amiSelectorTerms: [{alias: al2023@v1}]`:                     "",
	} {
		tests[spec] = func(r *rig) {
			claim := r.launch(ofType("m5.large"))
			equal(r, "drift before", r.drift(claim), "")
			r.edit(spec)
			equal(r, "drift", r.drift(claim), want)
		}
	}
	runAll(t, tests)
}
