package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
)

// clusterChange is something that users or the cloud do to a cluster.
type clusterChange string

const (
	demandRises  clusterChange = "demand rises"
	demandFalls  clusterChange = "demand falls"
	teamScales   clusterChange = "the team scales"
	staticScales clusterChange = "the static pool scales"
	poolDrifts   clusterChange = "the pool's template changes"
	goodImage    clusterChange = "a good image"
	badImage     clusterChange = "a bad image"
	instanceLost clusterChange = "an instance is lost"
	interruption clusterChange = "an interruption notice"
	nodeDeleted  clusterChange = "a Node is deleted"
)

// serviceFault is how the cloud and the extension behave for a round.
type serviceFault string

const (
	noServiceFault serviceFault = "the cloud and hooks work"
	throttling     serviceFault = "the cloud throttles"
	lostReplies    serviceFault = "the cloud loses replies"
	lateLists      serviceFault = "the cloud lists late"
	noCapacity     serviceFault = "the cloud has no capacity"
	hooksBlock     serviceFault = "hooks block"
	hooksFail      serviceFault = "hooks fail"
)

// admission is how the cluster's admission webhooks behave for a round.
type admission string

const (
	admitsAll         admission = "admission works"
	refusesTaints     admission = "admission refuses Joiner's taints"
	refusesToleration admission = "admission refuses a hold's toleration"
	hangsOnEvictions  admission = "an eviction webhook hangs"
)

// hangSeconds is how long the API server waits for a webhook that hangs.
const hangSeconds = 6

// round is the time from one kill to the next.
type round struct {
	clusterChange clusterChange
	serviceFault  serviceFault
	admission     admission
	// fault is that of a bad image.
	fault joinerv1.SimFault
	// size, from 0 to 1, says how far to scale, or which instance is hit.
	size float64
	// outage begins at the round's milestone. The leader is then killed at the next.
	outage outage
	// The leader is left alone for the delay, and then killed at this milestone.
	delay     time.Duration
	milestone milestone
}

// drawScript uses every value of a kind before it repeats one, so that even a short script has every fault.
func drawScript(seed uint64, kills int) []round {
	random := rand.New(rand.NewPCG(seed, 0)) //nolint:gosec // It must be repeatable.
	changes := shuffledCycle(random, demandRises, demandFalls, teamScales, staticScales, poolDrifts, goodImage, badImage, instanceLost,
		interruption, nodeDeleted)
	serviceFaults := shuffledCycle(random, noServiceFault, noServiceFault, noServiceFault, noServiceFault, throttling, lostReplies,
		lateLists, noCapacity, hooksBlock, hooksFail)
	admissions := shuffledCycle(random, admitsAll, admitsAll, refusesTaints, refusesToleration, hangsOnEvictions)
	faults := shuffledCycle(random, joinerv1.NeverJoins, joinerv1.NeverReady, joinerv1.DiesAtBoot, joinerv1.PodsNeverReady)
	outages := shuffledCycle(random, append(make([]outage, 7), partition, etcdRestart, apiRestart)...)
	killPoints := shuffledCycle(random, milestones()...)
	script := make([]round, kills)
	for i := range script {
		script[i] = round{
			clusterChange: changes(), serviceFault: serviceFaults(), admission: admissions(), size: random.Float64(),
			outage: outages(),
			delay:  time.Duration(random.Int64N(int64(2 * time.Second))), milestone: killPoints(),
		}
		if script[i].clusterChange == badImage {
			script[i].fault = faults()
		}
	}
	return script
}

// shuffledCycle returns a function that gives the values in random order, again and again.
func shuffledCycle[T any](random *rand.Rand, values ...T) func() T {
	used := 0
	return func() T {
		if used%len(values) == 0 {
			random.Shuffle(len(values), func(i, j int) { values[i], values[j] = values[j], values[i] })
		}
		used++
		return values[(used-1)%len(values)]
	}
}

// between returns a number from least to most, by the round's size.
func (r round) between(least, most int) int32 {
	return int32(least + int(r.size*float64(most-least+1))) //nolint:gosec // They are small.
}

func (c *chaos) setServiceFault(r round) {
	c.serviceFault.Store(r.serviceFault)
	c.editCloud(func(cloud *joinerv1.SimNodeClassSpec) {
		cloud.Throttled, cloud.LosesReplies, cloud.ListsLate, cloud.Shortages = r.serviceFault == throttling,
			r.serviceFault == lostReplies, r.serviceFault == lateLists, nil
		if r.serviceFault == noCapacity {
			cloud.Shortages = []joinerv1.SimShortage{{InstanceType: []string{"small", "medium", "large", ""}[r.between(0, 3)]}}
		}
	})
}

func (c *chaos) setAdmission(wanted admission) {
	if c.endAdmissionFault != nil {
		c.endAdmissionFault()
	}
	switch wanted {
	case admitsAll:
		c.endAdmissionFault = nil
	case refusesTaints:
		ours := "t.key.startsWith('" + joinerv1.Group + "/')"
		added := "!oldObject.spec.?taints.orValue([]).exists(old, old.key == t.key)"
		tainting := updates{"nodes", "object.spec.?taints.orValue([]).exists(t, " + ours + " && " + added + ")"}
		c.endAdmissionFault = c.refuse("taints", tainting).remove
	case refusesToleration:
		c.endAdmissionFault = c.refuse("tolerations", addingHoldToleration()).remove
	case hangsOnEvictions:
		hook := c.newHangingWebhook(hangSeconds, "")
		c.create(hook.Config)
		c.endAdmissionFault = func() { c.delete(hook.Config) }
	}
}

// applyChange makes the change of the round with this number.
func (c *chaos) applyChange(r round, number int) {
	switch r.clusterChange {
	case demandRises:
		c.scale(c.web, r.between(5, 8))
		c.scale(c.batch, r.between(8, 14))
	case demandFalls:
		c.scale(c.web, r.between(1, 3))
		c.scale(c.batch, r.between(0, 4))
	case teamScales:
		c.scale(c.index, r.between(1, chaosTeamNodes+3))
	case staticScales:
		c.update(c.static, func() { c.static.Spec.Replicas = new(3 - *c.static.Spec.Replicas) })
	case poolDrifts:
		c.update(c.general, func() {
			c.general.Spec.Template.Metadata.Labels = map[string]string{"example.com/round": fmt.Sprint(number)}
		})
	case goodImage:
		c.image = fmt.Sprint("good-", number)
		c.useImage(c.image, "")
	case badImage:
		prefix := badImagePrefix
		if r.fault == joinerv1.PodsNeverReady {
			// Its canary passes, so it may reach more than one instance.
			prefix = "unready-"
		}
		c.useImage(fmt.Sprint(prefix, number), r.fault)
	case instanceLost, interruption, nodeDeleted:
		c.hitNode(r)
	}
}

func (c *chaos) useImage(image string, fault joinerv1.SimFault) {
	c.editCloud(func(cloud *joinerv1.SimNodeClassSpec) { cloud.Image, cloud.Fault = image, fault })
}

// hitNode applies the round's change to a working node, if there is one.
func (c *chaos) hitNode(r round) {
	working := slices.DeleteFunc(c.claims(), func(claim karpv1.NodeClaim) bool {
		return claim.DeletionTimestamp != nil || !claim.Status.Conditions.IsTrue(karpv1.ConditionInitialized)
	})
	if len(working) == 0 {
		return
	}
	target := metav1.ObjectMeta{Name: working[r.between(0, len(working)-1)].Status.NodeName}
	c.journal.note("the target is %s", target.Name)
	c.checker.markRemoved(target.Name)
	instance := &joinerv1.SimInstance{ObjectMeta: target}
	switch r.clusterChange { //nolint:exhaustive // Only these hit a node.
	case instanceLost:
		c.checker.markLost(target.Name)
		c.delete(instance)
	case nodeDeleted:
		c.delete(&corev1.Node{ObjectMeta: target})
	case interruption:
		noticed := instance.DeepCopy()
		noticed.Spec.Notice = &joinerv1.SimNotice{Kind: joinerv1.Maintenance}
		c.must(client.IgnoreNotFound(c.Client.Patch(c.ctx, noticed, client.MergeFrom(instance))))
	}
}
