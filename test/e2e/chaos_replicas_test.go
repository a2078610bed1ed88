package e2e

import (
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const chaosLease = "joiner-leader-election"

// replica is a controller that is started again whenever it exits, as by a kubelet.
type replica struct {
	*controller
	network *relay
	// earlier is how much of the log its earlier runs wrote.
	earlier int
}

func (c *chaos) startReplicas() {
	// A starting API server refuses everyone for a moment, so the identity is not given as the chart's, for which a refusal fails the test.
	identity := c.chartIdentity("sim", chaosLease)
	for range 2 {
		network := c.startRelay(identity)
		c.replicas = append(c.replicas, &replica{network: network, controller: c.startEager("--kubeconfig="+network.kubeconfig,
			"--disable-leader-election=false", "--leader-election-name="+chaosLease, "--leader-election-namespace=default")})
	}
}

func (r *replica) killAndRestart() {
	r.Kill()
	r.earlier = len(r.Log())
	r.restart()
}

// restartExited starts the replicas that have exited, which they do when they lose the Lease or cannot reach the API server.
func (c *chaos) restartExited(except ...*replica) {
	for _, r := range c.replicas {
		if !r.Running() && !slices.Contains(except, r) {
			c.journal.note("%s has exited by itself: %s", r.Name, r.Tail(1))
			r.killAndRestart()
			c.checker.restartPeriod()
		}
	}
}

// awaitLeader returns the one replica that has taken the Lease.
func (c *chaos) awaitLeader() *replica {
	var leaders []*replica
	c.await("one replica leads", func() error {
		leaders = slices.DeleteFunc(slices.Clone(c.replicas), func(r *replica) bool {
			return !strings.Contains(r.Log()[r.earlier:], "acquired lease")
		})
		return expect(len(leaders) == 1, "%d do", len(leaders))
	})
	return leaders[0]
}

func (c *chaos) lease() *coordinationv1.Lease {
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: chaosLease}}
	c.refresh(lease)
	return lease
}

// freeLease saves the standby the fifteen seconds that a dead holder's Lease takes to expire.
func (c *chaos) freeLease(dead string) {
	c.await("the dead leader's Lease is free", func() error {
		lease := c.lease()
		if *lease.Spec.HolderIdentity != dead {
			return nil
		}
		lease.Spec.HolderIdentity = new("")
		return client.IgnoreNotFound(c.Client.Update(c.ctx, lease))
	})
}

func (c *chaos) expectNoCrash() {
	for _, r := range c.replicas {
		for line := range strings.Lines(r.Log()) {
			if strings.Contains(line, "panic") || strings.HasPrefix(line, "fatal error") {
				c.t.Errorf("%s: %s", r.Name, line)
			}
		}
	}
}
