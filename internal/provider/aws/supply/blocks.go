package supply

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	awsv1 "github.com/joiner-autoscaler/joiner/api/aws/v1"
	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/account"
)

// BlockTime is how long something that failed stays unavailable.
const BlockTime = 3 * time.Minute

// NoAddresses is the cause of a subnet's block.
const NoAddresses = "the subnets have no free address"

// Block names what is unavailable for now. It is one of: an offering, perhaps only
// within a placement group or for one NodeClass; a capacity type alone; a zone within a group; a subnet.
type Block struct {
	Type, Zone, CapacityType string
	Group, Partition         string
	Subnet                   string
	Class                    types.UID
}

type blockage struct {
	until time.Time
	cause string
}

// Block makes offerings unavailable for BlockTime from now. The cause becomes their Shortage.
func (s *Supply) Block(block Block, cause string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.blocks[block] = blockage{s.clock.Now().Add(BlockTime), cause}
	clear(s.views)
}

// BlockLost blocks the offering of an instance that EC2 has terminated for lack of capacity.
func (s *Supply) BlockLost(instance account.Instance) {
	block := Block{Type: instance.Type, Zone: instance.Zone, CapacityType: karpv1.CapacityTypeOnDemand}
	if instance.Spot {
		block.CapacityType = karpv1.CapacityTypeSpot
	}
	if instance.LostCapacity() {
		s.Block(block, joinerv1.OutOfCapacity)
	}
}

func (s *Supply) blocked(block Block, now time.Time) bool { return now.Before(s.blocks[block].until) }

// withBlocks returns the types with their blocked offerings marked, and when that will next change. It copies what it changes.
func (s *Supply) withBlocks(built []joinerv1.InstanceType, class *awsv1.EC2NodeClass, now time.Time) ([]joinerv1.InstanceType, time.Time) {
	maps.DeleteFunc(s.blocks, func(_ Block, b blockage) bool { return !now.Before(b.until) })
	next := now.Add(marketTTL)
	if len(s.blocks) == 0 {
		return built, next
	}
	for _, b := range s.blocks {
		if b.until.Before(next) {
			next = b.until
		}
	}
	hasAddresses := map[string]bool{}
	for _, subnet := range class.Status.Subnets {
		hasAddresses[subnet.Zone] = hasAddresses[subnet.Zone] || !s.blocked(Block{Subnet: subnet.ID}, now)
	}
	built = slices.Clone(built)
	for at, it := range built {
		group := it.Labels[awsv1.LabelPlacementGroupID]
		copied := false
		for i, o := range it.Offerings {
			anywhere := Block{Type: it.Name, Zone: o.Zone, CapacityType: o.CapacityType}
			inGroup, forClass := anywhere, anywhere
			forClass.Class = class.UID
			inGroup.Group, inGroup.Partition = group, o.Labels[awsv1.LabelPlacementGroupPartition]
			cause := cmp.Or(s.blocks[forClass].cause, s.blocks[Block{CapacityType: o.CapacityType}].cause,
				s.blocks[Block{Zone: o.Zone, Group: group}].cause)
			// A reservation has its own capacity, which Room accounts for.
			if o.CapacityType != karpv1.CapacityTypeReserved {
				cause = cmp.Or(cause, s.blocks[anywhere].cause, s.blocks[inGroup].cause)
			}
			switch free, hasSubnet := hasAddresses[o.Zone]; {
			case !hasSubnet:
				o.Unavailable = true
			case !free:
				o.MarkShort(NoAddresses)
			case cause != "":
				o.MarkShort(cause)
			default:
				continue
			}
			if !copied {
				built[at].Offerings, copied = slices.Clone(it.Offerings), true
			}
			built[at].Offerings[i] = o
		}
	}
	return built, next
}
