package aws

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	awsv1 "github.com/joiner-autoscaler/joiner/api/aws/v1"
	"github.com/joiner-autoscaler/joiner/internal/provider"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/awstest"
)

// karpenters adds instances as Karpenter tags them, and returns their provider IDs.
func (r *rig) karpenters(cluster string, count int) (ids []string) {
	r.fake.Do(func(s *awstest.State) {
		for range count {
			instance := &awstest.Instance{ID: fmt.Sprint("i-", len(s.Instances)), Type: "m5.large",
				Zone: "us-east-1a", State: "running", Tags: awstest.Tags{
					"kubernetes.io/cluster/" + cluster: "owned", "eks:eks-cluster-name": cluster, "karpenter.sh/nodepool": "general",
					awsv1.LabelNodeClass: className,
				}}
			s.Instances, ids = append(s.Instances, instance), append(ids, instance.ProviderID())
		}
	})
	return ids
}

func TestInstances(t *testing.T) {
	runAll(t, map[string]func(*rig){
		"a new instance that EC2 does not show is not gone": func(r *rig) {
			r.fake.Do(func(s *awstest.State) { s.HideNew = true })
			claim := r.launch()
			r.must(r.tryGet(claim))
			r.must(r.Delete(r.ctx, claim.Status.ProviderID))
			r.restart()
			r.wantRetry(r.tryGet(claim), "may yet")
			r.must(r.Delete(r.ctx, claim.Status.ProviderID))
			equal(r, "drift", r.drift(claim), "")
			r.clock.Step(visibilityLag)
			r.wantError(r.tryGet(claim), provider.ErrNotFound)
			r.wantError(r.Delete(r.ctx, claim.Status.ProviderID), provider.ErrNotFound)
		},
		"EC2's state reason tells a spot loss from a failed launch": func(r *rig) {
			taken, broken := r.launch(ofType("m5.large")), r.launch(ofType("c5.large"))
			r.fake.Do(func(s *awstest.State) {
				s.End(s.Instance(taken.Status.ProviderID), awstest.SpotTaken)
				s.End(s.Instance(broken.Status.ProviderID), awstest.BadKey)
			})
			r.wantError(r.tryGet(taken), provider.ErrNotFound)
			r.wantError(r.tryGet(taken), provider.ErrReclaimed)
			r.wantError(r.tryGet(broken), provider.ErrNotFound)
			equal(r, "the failed launch is reclaimed", errors.Is(r.tryGet(broken), provider.ErrReclaimed), false)
			equal(r, "blocked", r.unavailable(), []string{offeringOf(taken)})
		},
		"a failed look is no proof of absence": func(r *rig) {
			claim := r.launch()
			r.clock.Step(time.Hour)
			r.fake.Fail("DescribeInstances", awstest.Throttled())
			r.wantError(r.tryGet(claim), provider.ErrThrottled)
			r.wantError(r.Delete(r.ctx, claim.Status.ProviderID), provider.ErrThrottled)
		},
		"a zone's outage leaves the other zones' instances to be found and terminated": func(r *rig) {
			ids := r.karpenters(awstest.Cluster, 6)
			r.fake.Do(func(s *awstest.State) {
				s.DisruptedZone, s.Instances[0].Zone, s.Instances[1].Hidden = "us-east-1b", "us-east-1b", true
				ids[0] = s.Instances[0].ProviderID()
			})
			errs := make([]error, len(ids))
			var callers sync.WaitGroup
			for i, id := range ids {
				callers.Go(func() { errs[i] = r.Delete(r.ctx, id) })
			}
			callers.Wait()
			r.wantRetry(errs[0], "Unavailable")
			r.wantError(errs[1], provider.ErrNotFound)
			r.must(errors.Join(errs[2:]...))
			for _, instance := range r.fake.Instances()[2:] {
				equal(r, instance.ID, instance.State, "terminated")
			}
		},
		"in a zone's outage, a NodeClaim goes only if it surely launched nothing": func(r *rig) {
			unknown, refused := r.newClaim(), r.newClaim()
			r.fake.Do(func(s *awstest.State) { s.DisruptedZone, s.LoseReplies = "us-east-1b", true })
			r.wantRetry(r.tryCreate(unknown), "not known yet")
			r.fake.Fail("CreateFleet", awstest.Denied())
			r.wantRetry(r.tryCreate(refused), "UnauthorizedOperation")
			r.clock.Step(time.Hour)
			r.wantRetry(r.tryGet(unknown), "Unavailable")
			r.wantError(r.tryGet(refused), provider.ErrNotFound)
		},
		"in a zone's outage, a recent launch whose reply was lost is completed": func(r *rig) {
			recent, old := r.newClaim(), r.newClaim()
			r.fake.Do(func(s *awstest.State) { s.DisruptedZone, s.LoseReplies = "us-east-1b", true })
			r.wantRetry(r.tryCreate(old), "not known yet")
			r.clock.Step(visibilityLag + time.Second)
			r.wantRetry(r.tryCreate(recent), "not known yet")
			r.fake.Do(func(s *awstest.State) { s.LoseReplies = false })
			r.must(r.tryCreate(recent))
			r.wantRetry(r.tryCreate(old), "Unavailable")
			equal(r, "tokens", r.tokens(recent), []string{string(old.UID) + "-1", "-1", "-1"})
			equal(r, "instances", len(r.fake.Instances()), 2)
		},
		"a listing has all of this cluster's nodes or fails": func(r *rig) {
			want := r.karpenters(awstest.Cluster, 9)
			r.karpenters("another", 1)
			r.fake.Do(func(s *awstest.State) {
				s.Instances[0].State, s.Instances[2].State = "terminated", "stopped"
				delete(s.Instances[1].Tags, awsv1.LabelNodeClass)
			})
			listed, err := r.List(r.ctx)
			r.must(err)
			var got []string
			for _, described := range listed {
				got = append(got, described.ProviderID)
			}
			equal(r, "listed", got, want[2:])
			fault := awstest.Denied()
			fault.LaterPages = true
			r.fake.Fail("DescribeInstances", fault)
			if listed, err := r.List(r.ctx); err == nil || len(listed) > 0 {
				r.Errorf("with its second page lost, a listing gave %d instances and %v", len(listed), err)
			}
		},
		"another cluster's instance is not ended": func(r *rig) {
			r.wantRetry(r.Delete(r.ctx, r.karpenters("another", 1)[0]), "check --cluster-name")
			r.wantRetry(r.Delete(r.ctx, "kind://docker/kind/node"), "not the provider ID")
			equal(r, "calls", len(r.fake.Calls("TerminateInstances")), 0)
		},
		"terminations are merged, and a protected instance spares no other": func(r *rig) {
			ids := r.karpenters(awstest.Cluster, 300)
			r.fake.Do(func(s *awstest.State) { s.Instances[7].Protected = true })
			errs := make([]error, len(ids))
			var callers sync.WaitGroup
			for i, id := range ids {
				callers.Go(func() { errs[i] = r.Delete(r.ctx, id) })
			}
			callers.Wait()
			for i, instance := range r.fake.Instances() {
				if ended := instance.State == "terminated"; ended == instance.Protected || ended != (errs[i] == nil) {
					r.Errorf("%s is %s, and Delete gave %v", instance.ID, instance.State, errs[i])
				}
			}
			if describes, ends := len(r.fake.Calls("DescribeInstances")), len(r.fake.Calls("TerminateInstances")); max(describes,
				ends) > len(ids)/2 {
				r.Errorf("it took %d and %d calls", describes, ends)
			}
		},
		"an instance is named after its node, unless the class names it": func(r *rig) {
			for spec, want := range map[string]string{`tags: null`: "node-1", `tags: {Name: mine}`: "mine"} {
				r.edit(spec)
				claim := r.launch()
				claim.Status.NodeName = "node-1"
				_, err := taggingLoop{r.Provider}.Reconcile(r.ctx, claim)
				r.must(err)
				tags, annotations := r.instanceOf(claim).Tags, r.fresh(claim).Annotations
				equal(r, "tags", []string{tags["Name"], tags["karpenter.sh/nodeclaim"]}, []string{want, claim.Name})
				equal(r, "annotations", []string{annotations[awsv1.AnnotationTagged], annotations[AttemptAnnotation]}, []string{"true", ""})
			}
		},
	})
}
