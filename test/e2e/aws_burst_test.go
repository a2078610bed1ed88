package e2e

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/awstest"
)

func TestAWSLaunchesThatWaitDelayNoRegistration(t *testing.T) {
	const workers = 20
	w := newAWSWorld(t)
	newClaim := func(name string) *karpv1.NodeClaim {
		claim := &karpv1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{karpv1.LabelNodePool: "general"}}}
		claim.Spec.NodeClaimTemplateSpec = ec2Pool(ofType("m5.large")).Spec.Template.Spec
		return claim
	}
	w.aws.Do(func(s *awstest.State) { s.StayPending = true })
	first := newClaim("first")
	w.create(ec2Class(), first)
	w.startAWS(fmt.Sprint("--cpu-requests=", 10*workers))
	w.until("the first NodeClaim is launched", func() bool { return w.refresh(first) && first.Status.ProviderID != "" })

	defer w.aws.Stall("CreateFleet")()
	for i := range workers {
		w.create(newClaim(fmt.Sprint("later-", i)))
	}
	w.until("every worker waits for EC2", func() bool { return w.aws.Waiting() == workers })
	w.aws.Do(func(s *awstest.State) { s.Instances[0].State = "running" })
	w.until("the first node is registered", func() bool {
		return w.refresh(first) && first.Status.Conditions.IsTrue(karpv1.ConditionRegistered)
	})
	w.must(expect(w.aws.Waiting() == workers && len(w.aws.Instances()) == 1, "a launch ended before that"))
}
