package e2e

import (
	"time"

	"github.com/joiner-autoscaler/joiner/internal/sandbox"
)

// outage is a time in which the leader cannot use the API server.
type outage string

const (
	noOutage    outage = ""
	apiRestart  outage = "API restarts"
	etcdRestart outage = "etcd restarts"
	partition   outage = "partitions"
)

// longestEtcdOutage is longer than a Lease lasts, so that some leaders keep theirs and some lose it.
const longestEtcdOutage = 18 * time.Second

// causeOutage begins the round's outage at its milestone, and returns once that is over.
func (c *chaos) causeOutage(r round) {
	leader := c.awaitLeader()
	holder := *c.lease().Spec.HolderIdentity
	at := c.awaitMilestone(r.milestone)
	c.journal.count(string(r.outage))
	switch r.outage { //nolint:exhaustive // There is an outage.
	case apiRestart:
		c.restartAPI(at)
	case etcdRestart:
		c.restartEtcd(at, time.Duration(r.size*float64(longestEtcdOutage)))
	case partition:
		c.cutOff(leader, holder, at)
	}
}

// restartAPI tries several times, since an API server that is short of CPU gives up its start after a minute.
func (c *chaos) restartAPI(at milestone) {
	var err error
	for range 5 {
		c.Kill(sandbox.APIServer)
		c.journal.note("KILLED the API server at: %s", at)
		if err = c.Resume(c.ctx, sandbox.APIServer); err == nil {
			break
		}
	}
	c.must(err)
	c.journal.note("the API server is back")
}

// restartEtcd leaves the API server running. Its watches stay open and silent, and writes hang and may yet be stored.
func (c *chaos) restartEtcd(at milestone, down time.Duration) {
	c.Kill(sandbox.Etcd)
	c.journal.note("KILLED etcd for %s at: %s", down.Round(time.Second), at)
	time.Sleep(down)
	c.must(c.Resume(c.ctx, sandbox.Etcd))
	c.must(c.Resume(c.ctx, sandbox.APIServer))
	c.journal.note("etcd is back")
}

// cutOff keeps the leader from the API server until the other replica has the Lease.
// By then nothing of the old leader may be left to act: neither its process, nor a request on its way.
func (c *chaos) cutOff(leader *replica, holder string, at milestone) {
	leader.network.cut()
	c.journal.note("CUT OFF %s at: %s", leader.Name, at)
	c.until("the other replica has the Lease", func() bool {
		c.restartExited(leader)
		now := *c.lease().Spec.HolderIdentity
		return now != holder && now != ""
	})
	if leader.Running() {
		c.t.Errorf("%s still runs, and the other replica has the Lease", leader.Name)
		leader.Kill()
	}
	c.eventually("the old leader's connections are closed", func() error {
		open, orphaned := leader.network.count(0, 0)
		if open == 0 && orphaned > 0 {
			c.t.Errorf("%s has left %d bytes of requests, which reach the API server when the network heals", leader.Name, orphaned)
		}
		return expect(open == 0, "%d are open", open)
	})
	leader.network.heal()
	c.journal.note("the network has healed")
}
