package aws

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	awsv1 "github.com/joiner-autoscaler/joiner/api/aws/v1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/awstest"
)

func (r *rig) images() (ids []string) {
	for _, image := range r.storedClass().Status.AMIs {
		ids = append(ids, image.ID)
	}
	return ids
}

// profiles lists those other than the user's own.
func (r *rig) profiles() (names []string) {
	r.fake.Do(func(s *awstest.State) { names = slices.Sorted(maps.Keys(s.Profiles)) })
	return slices.DeleteFunc(names, func(name string) bool { return name == awstest.Profile })
}

func TestANodeClassSaysWhyItIsNotReady(t *testing.T) {
	tests := map[string]func(*rig){
		"a role that does not exist": func(r *rig) {
			before := r.profiles()
			r.patchSpec(`role: typo`)
			r.wantRetry(r.reconcile(), "typo cannot be found")
			state, err := r.NodeClass(r.ctx, testPool().Spec.Template.Spec.NodeClassRef)
			if err != nil || state.Ready || !strings.Contains(state.Message, "typo cannot be found") {
				r.Errorf("the class is %+v, %v", state, err)
			}
			equal(r, "profiles", r.profiles(), before)
		},
		"AL2023 without EKS": func(r *rig) {
			r.fake.Fail("DescribeCluster", awstest.Denied())
			r.restart("--cluster-endpoint=https://api.invalid")
			r.must(r.reconcile())
			r.wantCondition(awsv1.ConditionValidated, "False", "ClusterCIDRResolutionFailed")
			r.edit(`amiFamily: Custom`)
			r.wantCondition(awsv1.ConditionReady, "True", "")
		},
	}
	for _, action := range []string{"CreateLaunchTemplate", "CreateFleet", "RunInstances"} {
		tests["no permission for "+action] = func(r *rig) {
			r.fake.Fail(action, awstest.Denied())
			r.edit(`tags: {team: web}`)
			r.wantCondition(awsv1.ConditionValidated, "False", action+"AuthCheckFailed")
			r.restart("--disable-dry-run")
			r.must(r.reconcile())
			r.wantCondition(awsv1.ConditionReady, "True", "")
		}
	}
	for _, tc := range []struct{ spec, condition, reason string }{
		{`subnetSelectorTerms: [{tags: {a: "*"}}]`, awsv1.ConditionSubnets, "SubnetsNotFound"},
		{`subnetSelectorTerms: [{tags: {}}]`, awsv1.ConditionSubnets, "SubnetsNotFound: spec"},
		{`securityGroupSelectorTerms: [{id: sg-gone}]`, awsv1.ConditionSecurityGroups, "SecurityGroupsNotFound"},
		{`amiSelectorTerms: [{alias: al2023@v20200101}]`, awsv1.ConditionAMIs, "AMINotFound: AWS has no AL2023 image of version v20200101"},
		{`amiSelectorTerms: [{alias: al2@latest}]`, awsv1.ConditionAMIs, "UnsupportedAlias"},
		{`placementGroupSelector: {id: pg-gone}`, awsv1.ConditionPlacementGroup, "PlacementGroupNotFound"},
		{`role: null, instanceProfile: typo`, awsv1.ConditionValidated, "InstanceProfileNotFound"},
		{`tags: {"aws:mine": x}`, awsv1.ConditionValidated, "TagValidationFailed"},
		{`kubelet: {evictionHard: {memory.available: "-1Gi"}}`, awsv1.ConditionValidated, "InvalidKubeletConfiguration"},
		{`userData: "Content-Type: multipart/mixed; boundary=A\n\nhello"`, awsv1.ConditionValidated, "InvalidUserData"},
		{`userData: ` + strings.Repeat("x", 16000), awsv1.ConditionValidated, "UserDataSizeLimitExceeded"},
	} {
		tests[tc.reason] = func(r *rig) {
			r.edit(tc.spec)
			r.wantCondition(tc.condition, "False", tc.reason)
			r.wantCondition(awsv1.ConditionReady, "False", "")
		}
	}
	runAll(t, tests)
}

func TestNodeClass(t *testing.T) {
	runAll(t, map[string]func(*rig){
		"subnets are listed roomiest first, and each once": func(r *rig) {
			r.fake.Do(func(s *awstest.State) { s.Subnets[2].Free++ })
			r.edit(`subnetSelectorTerms: [{tags: {karpenter.sh/discovery: "de*"}}, {id: subnet-a}, {id: subnet-gone}]`)
			equal(r, "subnets", r.storedClass().Status.Subnets, []awsv1.Subnet{
				{ID: "subnet-c", Zone: "us-east-1c", ZoneID: "use1-az3"}, {ID: "subnet-a", Zone: "us-east-1a", ZoneID: "use1-az1"},
				{ID: "subnet-b", Zone: "us-east-1b", ZoneID: "use1-az2"},
			})
		},
		"each architecture gets its best image": func(r *rig) {
			day := func(n int) time.Time { return time.Date(2026, 1, n, 0, 0, 0, 0, time.UTC) }
			r.fake.Do(func(s *awstest.State) {
				s.Parameters["/team/ami"] = "ami-old"
				s.Images = append(s.Images,
					awstest.Image{ID: "ami-old", Name: "ours-1", Arch: "x86_64", Owner: "self", Created: day(1), Tags: awstest.Tags{"stage": "prod"}},
					awstest.Image{ID: "ami-new", Name: "ours-2", Arch: "x86_64", Owner: "self", Created: day(3)},
					awstest.Image{ID: "ami-recalled", Name: "ours-3", Arch: "x86_64", Owner: "self", Created: day(4), Deprecated: true},
					awstest.Image{ID: "ami-stranger", Name: "ours-4", Arch: "x86_64", Owner: "999999999999", Created: day(5)},
					awstest.Image{ID: "ami-onlyarm", Name: "ours-5", Arch: "arm64", Owner: "self", Created: day(2), Deprecated: true},
					awstest.Image{ID: "ami-i386", Name: "ours-6", Arch: "i386", Owner: "self", Created: day(6)})
			})
			for terms, want := range map[string][]string{
				`{name: "ours-*"}`:                                   {"ami-new", "ami-onlyarm"},
				`{name: "ours-*", owner: "999999999999"}`:            {"ami-stranger"},
				`{tags: {stage: prod}}`:                              {"ami-old"},
				`{ssmParameter: /team/ami}, {ssmParameter: /absent}`: {"ami-old"},
				`{ssmParameter: /absent}`:                            nil,
			} {
				r.edit(`amiFamily: AL2023, amiSelectorTerms: [` + terms + `]`)
				equal(r, terms, r.images(), want)
			}
		},
		"a latest image that is deprecated is dropped early": func(r *rig) {
			r.fake.Do(func(s *awstest.State) {
				for i := range s.Images {
					s.Images[i].Deprecated = true
				}
				s.Release("2")
			})
			r.must(r.after(31 * time.Minute))
			r.must(r.after(time.Minute))
			equal(r, "images", slices.Sorted(slices.Values(r.images())), []string{"ami-arm2", "ami-gpu2", "ami-x862"})
		},
		"the version can come from EKS, and is followed": func(r *rig) {
			r.fake.Do(func(s *awstest.State) {
				s.Parameters["/aws/service/eks/optimized-ami/1.32/amazon-linux-2-gpu/amazon-eks-gpu-node-1.32-v20250101/image_id"] = "ami-gpu1"
			})
			r.restart("--eks-control-plane")
			r.edit(`amiSelectorTerms: [{alias: al2@v20250101}]`)
			equal(r, "one image for two kinds of device", r.images(), []string{"ami-gpu1", "ami-gpu1"})
			r.fake.Do(func(s *awstest.State) { s.Version = "1.33" })
			r.must(r.after(6 * time.Minute))
			r.wantCondition(awsv1.ConditionAMIs, "False", "UnsupportedAlias")
		},
		"lookups keep to their intervals": func(r *rig) {
			r.restart("--ami-refresh-interval=10m", "--security-group-refresh-interval=10m")
			r.must(r.reconcile())
			count := func() []int {
				return []int{len(r.fake.Calls("DescribeImages")), len(r.fake.Calls("RunInstances")), len(r.fake.Calls("DescribeSecurityGroups"))}
			}
			before := count()
			r.must(r.after(9 * time.Minute))
			equal(r, "calls", count(), before)
			r.must(r.after(30 * time.Minute))
			if after := count(); after[0] == before[0] || after[1] == before[1] || after[2] == before[2] {
				r.Errorf("calls went from %v to %v", before, after)
			}
		},
		"an old role's profile lasts as long as its nodes, and an hour more": func(r *rig) {
			claim := r.launch()
			r.edit(`role: some/path/` + awstest.Role + `-2`)
			sweep := func(want int) {
				r.Helper()
				r.clock.Step(time.Hour)
				r.must(r.classes.SweepProfiles(r.ctx))
				equal(r, "profiles", len(r.profiles()), want)
			}
			sweep(2)
			sweep(2)
			r.must(r.box.Client.Delete(r.ctx, claim))
			sweep(2)
			sweep(1)
			equal(r, "the one left", r.profiles(), []string{r.storedClass().Status.InstanceProfile})
		},
		"deletion waits for NodeClaims, and then cleans up": func(r *rig) {
			claim := r.launch()
			r.must(r.box.Client.Delete(r.ctx, r.storedClass()))
			r.must(r.reconcile())
			equal(r, "finalizers", r.storedClass().Finalizers, []string{awsv1.Finalizer})
			equal(r, "profiles", len(r.profiles()), 1)
			r.must(r.box.Client.Delete(r.ctx, claim))
			r.must(r.reconcile())
			if err := r.box.Client.Get(r.ctx, client.ObjectKey{Name: className}, &awsv1.EC2NodeClass{}); !apierrors.IsNotFound(err) {
				r.Errorf("reading the class gave %v", err)
			}
			r.fake.Do(func(s *awstest.State) {
				equal(r, "templates and profiles", []int{len(s.Templates), len(s.Profiles)}, []int{0, 1})
			})
		},
		"a policy that allows only a pool's types leaves the class ready": func(r *rig) {
			r.fake.Do(func(s *awstest.State) { s.AllowedTypes = []string{"m5.xlarge"} })
			r.must(r.after(time.Hour))
			r.wantCondition(awsv1.ConditionValidated, "False", "RunInstancesAuthCheckFailed")
			for name, instanceType := range map[string]string{"denied": "c5.large", "permitted": "m5.xlarge"} {
				pool := testPool()
				pool.Name, pool.Spec.Template.Spec.Requirements = name, []karpv1.Requirement{
					ofType(instanceType), in(karpv1.LabelCapacityType, karpv1.CapacityTypeSpot),
				}
				r.must(r.box.Client.Create(r.ctx, pool))
			}
			r.must(r.after(time.Minute))
			r.wantCondition(awsv1.ConditionReady, "True", "")
		},
		"so does one that allows only the type that is running": func(r *rig) {
			r.launch(ofType("m5.2xlarge"))
			r.fake.Do(func(s *awstest.State) { s.AllowedTypes = []string{"m5.2xlarge"} })
			r.restart()
			r.must(r.reconcile())
			r.wantCondition(awsv1.ConditionReady, "True", "")
		},
		"a role that may not list profiles can still delete a class": func(r *rig) {
			r.fake.Fail("ListInstanceProfiles", &awstest.Fault{Status: http.StatusForbidden, Code: "AccessDenied"})
			r.must(r.box.Client.Delete(r.ctx, r.storedClass()))
			r.must(r.reconcile())
			equal(r, "profiles", r.profiles(), nil)
		},
		"a class with a profile of its own needs no IAM": func(r *rig) {
			r.fake.Fail("GetInstanceProfile", awstest.Denied())
			r.fake.Fail("ListInstanceProfiles", awstest.Denied())
			r.edit(`role: null, instanceProfile: ` + awstest.Profile)
			r.wantCondition(awsv1.ConditionReady, "True", "")
			r.must(r.box.Client.Delete(r.ctx, r.storedClass()))
			r.must(r.reconcile())
		},
	})
}
