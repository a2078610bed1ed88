package account

import (
	"cmp"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"
)

// calls lists the IAM action of each call that compiles.
func calls() (actions []string) {
	for service := range reflect.TypeFor[clients]().Fields() {
		for method := range service.Type.Methods() {
			actions = append(actions, cmp.Or(service.Tag.Get("iam"), strings.ToLower(service.Name))+":"+method.Name)
		}
	}
	return actions
}

func TestThePolicyGrantsWhatIsCalledAndNoMore(t *testing.T) {
	text, err := os.ReadFile("../../../../deploy/cloudformation/joiner.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var template struct {
		Resources struct {
			ControllerPolicy struct {
				Properties struct {
					PolicyDocument struct{ Statement []struct{ Action []string } }
				}
			}
		}
	}
	if err := yaml.Unmarshal(text, &template); err != nil {
		t.Fatal(err)
	}
	var granted []string
	for _, statement := range template.Resources.ControllerPolicy.Properties.PolicyDocument.Statement {
		granted = append(granted, statement.Action...)
	}
	// IAM checks these two in the course of other calls.
	needed := append(calls(), "iam:PassRole", "iam:TagInstanceProfile")
	slices.Sort(needed)
	slices.Sort(granted)
	if diff := gocmp.Diff(needed, slices.Compact(granted)); diff != "" {
		t.Errorf("-needed +granted:\n%s", diff)
	}
}

func TestKarpentersRoleIsEnough(t *testing.T) {
	granted := strings.Fields(`
		ec2:DescribeImages ec2:DescribeInstances ec2:DescribeInstanceStatus ec2:DescribeInstanceTypes ec2:DescribeInstanceTypeOfferings
		ec2:DescribeLaunchTemplates ec2:DescribeSecurityGroups ec2:DescribeSubnets ec2:DescribeSpotPriceHistory
		ec2:DescribeCapacityReservations ec2:DescribePlacementGroups
		ec2:CreateFleet ec2:RunInstances ec2:CreateLaunchTemplate ec2:CreateTags ec2:TerminateInstances ec2:DeleteLaunchTemplate
		iam:CreateInstanceProfile iam:AddRoleToInstanceProfile iam:RemoveRoleFromInstanceProfile iam:DeleteInstanceProfile
		iam:GetInstanceProfile iam:ListInstanceProfiles
		ssm:GetParameter pricing:GetProducts eks:DescribeCluster sqs:GetQueueUrl sqs:ReceiveMessage sqs:DeleteMessage
		arc-zonal-shift:GetManagedResource`)
	for _, action := range calls() {
		if !slices.Contains(granted, action) {
			t.Errorf("a role made for Karpenter does not allow %s", action)
		}
	}
}
