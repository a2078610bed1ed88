// Package described reads EC2's description of an instance type. The controller
// and the generator of the built-in data share it, so the two cannot disagree.
package described

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/catalog"
)

// Arch returns Kubernetes's name for an EC2 architecture, or nothing if nodes cannot have it.
func Arch[Name ~string](name Name) string {
	switch name {
	case "x86_64":
		return "amd64"
	case "arm64":
		return "arm64"
	default:
		return ""
	}
}

// Hardware returns the facts that Joiner uses. It is not ok for a type that cannot be a node.
func Hardware(info *types.InstanceTypeInfo) (_ catalog.Hardware, ok bool) {
	processor := value(info.ProcessorInfo)
	h := catalog.Hardware{
		Name:                 string(info.InstanceType),
		VCPUs:                count(value(info.VCpuInfo).DefaultVCpus),
		MemoryMiB:            value(value(info.MemoryInfo).SizeInMiB),
		CPUManufacturer:      value(processor.Manufacturer),
		ClockMHz:             thousandths(value(processor.SustainedClockSpeedInGhz)),
		Hypervisor:           string(info.Hypervisor),
		NestedVirtualization: slices.Contains(processor.SupportedFeatures, "nested-virtualization"),
		Enclaves:             info.NitroEnclavesSupport == types.NitroEnclavesSupportSupported,
	}
	for _, name := range processor.SupportedArchitectures {
		if h.Arch == "" {
			h.Arch = Arch(name)
		}
	}
	for _, capacityType := range []string{karpv1.CapacityTypeOnDemand, karpv1.CapacityTypeSpot} {
		if slices.Contains(info.SupportedUsageClasses, types.UsageClassType(capacityType)) {
			h.CapacityTypes = append(h.CapacityTypes, capacityType)
		}
	}
	for _, strategy := range value(info.PlacementGroupInfo).SupportedStrategies {
		h.PlacementStrategies = append(h.PlacementStrategies, string(strategy))
	}
	addStorage(&h, info)
	addNetwork(&h, value(info.NetworkInfo))
	addDevices(&h, info)
	return h, h.Arch != "" && h.DefaultCard < len(h.Cards) && slices.Contains(info.SupportedVirtualizationTypes, types.VirtualizationTypeHvm)
}

func addStorage(h *catalog.Hardware, info *types.InstanceTypeInfo) {
	if local := info.InstanceStorageInfo; local != nil {
		h.LocalDiskGB = value(local.TotalSizeInGB)
		h.LocalNVMe = local.NvmeSupport != types.EphemeralNvmeSupportUnsupported
	}
	ebs := value(info.EbsInfo)
	h.EBSVolumes, h.DedicatedEBSLimit = count(ebs.MaximumEbsAttachments), ebs.AttachmentLimitType == types.AttachmentLimitTypeDedicated
	if ebs.EbsOptimizedSupport == types.EbsOptimizedSupportDefault {
		h.EBSMbps = count(value(ebs.EbsOptimizedInfo).MaximumBandwidthInMbps)
	}
}

// sustainedBandwidth matches "25 Gigabit" and "4x 100 Gigabit", but not a burst rate such as "Up to 10 Gigabit".
var sustainedBandwidth = regexp.MustCompile(`^(?:(\d+)x )?(\d+(?:\.\d+)?) Gigabit$`)

func addNetwork(h *catalog.Hardware, network types.NetworkInfo) {
	cards := slices.SortedFunc(slices.Values(network.NetworkCards), func(a, b types.NetworkCardInfo) int {
		return int(value(a.NetworkCardIndex) - value(b.NetworkCardIndex))
	})
	var gbps float64
	for _, card := range cards {
		h.Cards = append(h.Cards, count(card.MaximumNetworkInterfaces))
		gbps += value(card.BaselineBandwidthInGbps)
	}
	// The cards of some types cannot all run at their baseline at once, so the figure for the whole instance comes first.
	if sustained := sustainedBandwidth.FindStringSubmatch(value(network.NetworkPerformance)); sustained != nil {
		count, _ := strconv.ParseFloat(cmp.Or(sustained[1], "1"), 64) // the pattern admits only numbers
		each, _ := strconv.ParseFloat(sustained[2], 64)
		gbps = count * each
	}
	h.NetworkMbps = thousandths(gbps)
	h.DefaultCard = int(value(network.DefaultNetworkCardIndex))
	h.AddressesPerENI = count(network.Ipv4AddressesPerInterface)
	h.ENA = network.EnaSupport != types.EnaSupportUnsupported
	h.EFAs = count(value(network.EfaInfo).MaximumEfaInterfaces)
	h.EncryptionInTransit = value(network.EncryptionInTransitSupported)
}

func addDevices(h *catalog.Hardware, info *types.InstanceTypeInfo) {
	for _, gpu := range value(info.GpuInfo).Gpus {
		h.GPUs = append(h.GPUs, catalog.Device{
			Name: value(gpu.Name), Manufacturer: value(gpu.Manufacturer), Count: count(gpu.Count), MemoryMiB: count(value(gpu.MemoryInfo).SizeInMiB),
		})
	}
	for _, device := range value(info.NeuronInfo).NeuronDevices {
		h.Accelerators = append(h.Accelerators, catalog.Device{
			Name: value(device.Name), Manufacturer: "AWS", Count: count(device.Count), Cores: count(value(device.CoreInfo).Count),
		})
	}
	if info.NeuronInfo == nil {
		for _, device := range value(info.InferenceAcceleratorInfo).Accelerators {
			h.Accelerators = append(h.Accelerators,
				catalog.Device{Name: value(device.Name), Manufacturer: value(device.Manufacturer), Count: count(device.Count)})
		}
	}
}

// value reads a field that EC2 may leave out.
func value[T any](field *T) (v T) {
	if field != nil {
		v = *field
	}
	return v
}

func count(field *int32) int64 { return int64(value(field)) }

func thousandths(x float64) int64 { return int64(math.Round(x * 1000)) }
