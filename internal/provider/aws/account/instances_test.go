package account_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/joiner-autoscaler/joiner/internal/provider/aws/account"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/awstest"
)

func TestUnknownInstancesTakeNoCallsOfTheirOwn(t *testing.T) {
	for name, hidden := range map[string]func(int) bool{
		"one":  func(i int) bool { return i == 1 },
		"half": func(i int) bool { return i%2 == 1 },
		"all":  func(int) bool { return true },
	} {
		server := awstest.Start(t)
		var ids []string
		server.Do(func(s *awstest.State) {
			for i := range 40 {
				instance := &awstest.Instance{ID: fmt.Sprint("i-", i), Type: "m5.large", Zone: "us-east-1a", State: "running", Hidden: hidden(i)}
				s.Instances, ids = append(s.Instances, instance), append(ids, instance.ProviderID())
			}
		})
		var batches atomic.Int64
		acct := account.New(awstest.Config(server.URL), awstest.Cluster, func(string, int, time.Duration) { batches.Add(1) })
		var callers sync.WaitGroup
		for i, id := range ids {
			callers.Go(func() {
				if _, found, err := acct.Instance(t.Context(), id); err != nil || found == hidden(i) {
					t.Errorf("%s: for %s, found is %t and the error is %v", name, id, found, err)
				}
			})
		}
		callers.Wait()
		var firstPages int64
		for _, call := range server.Calls("DescribeInstances") {
			if !call.Has("InstanceId.1") {
				t.Errorf("%s: a call named no instance", name)
			}
			if !call.Has("NextToken") {
				firstPages++
			}
		}
		if firstPages > 2*batches.Load() {
			t.Errorf("%s: %d batches took %d calls", name, batches.Load(), firstPages)
		}
	}
}
