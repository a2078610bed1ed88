package catalog

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/cpuset"

	awsv1 "github.com/joiner-autoscaler/joiner/api/aws/v1"
	"github.com/joiner-autoscaler/joiner/internal/kube/quantity"
	"github.com/joiner-autoscaler/joiner/internal/planner"
)

const (
	mib = 1 << 20
	gib = 1 << 30

	// DefaultMemoryOverhead is the share of an instance's memory that its kernel never reports.
	DefaultMemoryOverhead = 0.075
)

// sizer predicts what the kubelet reports on the nodes of one NodeClass.
type sizer struct {
	class   *awsv1.EC2NodeClassSpec
	family  awsv1.AMIFamily
	kubelet awsv1.Kubelet
	options *Options
	podENIs map[string]int64

	disk                         int64
	kubeReserved, systemReserved corev1.ResourceList
	evictMemory, evictDisk       threshold
}

func newSizer(class *awsv1.EC2NodeClassSpec, options *Options) (*sizer, error) {
	s := &sizer{class: class, family: class.Family(), options: options}
	if class.Kubelet != nil {
		s.kubelet = *class.Kubelet
	}
	var err error
	if s.disk, err = kubeletDisk(class); err != nil {
		return nil, err
	}
	if s.kubeReserved, err = parseReserved("kubeReserved", s.kubelet.KubeReserved); err != nil {
		return nil, err
	}
	if s.systemReserved, err = parseReserved("systemReserved", s.kubelet.SystemReserved); err != nil {
		return nil, err
	}
	if err := s.reserveCPUSet(); err != nil {
		return nil, err
	}
	if s.evictMemory, err = parseThreshold(s.kubelet.EvictionHard, "memory.available", "100Mi"); err != nil {
		return nil, err
	}
	if s.evictDisk, err = parseThreshold(s.kubelet.EvictionHard, "nodefs.available", "10%"); err != nil {
		return nil, err
	}
	return s, nil
}

// cpuList bounds the numbers in a list of CPUs, since each CPU of a range is then held in memory.
var cpuList = regexp.MustCompile(`^\d{1,4}([-,]\d{1,4})*$`)

// reserveCPUSet applies reservedSystemCPUs, which the kubelet takes in place of both other amounts of CPU.
func (s *sizer) reserveCPUSet() error {
	setting, given := s.kubelet.Other["reservedSystemCPUs"]
	text := strings.Trim(string(setting.Raw), `"`)
	if !given || text == "" {
		return nil
	}
	invalid := fmt.Errorf("spec.kubelet.reservedSystemCPUs: %q is not a list of CPUs such as 0-1,4", text)
	if !cpuList.MatchString(text) {
		return invalid
	}
	cpus, err := cpuset.Parse(text)
	if err != nil {
		return invalid
	}
	s.kubeReserved[corev1.ResourceCPU] = resource.Quantity{}
	s.systemReserved[corev1.ResourceCPU] = *resource.NewQuantity(int64(cpus.Size()), resource.DecimalSI)
	return nil
}

// Check returns an error that names the field if the NodeClass holds an amount that cannot be read.
func Check(class *awsv1.EC2NodeClassSpec) error {
	_, err := newSizer(class, &Options{})
	return err
}

func parseReserved(field string, amounts map[string]awsv1.ReservedAmount) (corev1.ResourceList, error) {
	list := corev1.ResourceList{}
	for _, name := range slices.Sorted(maps.Keys(amounts)) {
		amount, err := quantity.Parse(string(amounts[name]))
		if err != nil {
			return nil, fmt.Errorf("spec.kubelet.%s.%s: %q is not a quantity", field, name, amounts[name])
		}
		list[corev1.ResourceName(name)] = amount
	}
	return list, nil
}

// threshold is an eviction level: a number of bytes, or a share of capacity.
type threshold struct {
	bytes   int64
	percent float64
}

func parseThreshold(levels map[string]awsv1.Threshold, signal, fallback string) (threshold, error) {
	text := cmp.Or(string(levels[signal]), fallback)
	if number, ok := strings.CutSuffix(text, "%"); ok {
		if percent, err := strconv.ParseFloat(number, 64); err == nil && percent >= 0 && percent <= 100 {
			return threshold{percent: math.Mod(percent, 100)}, nil // the kubelet takes 100% to mean "never"
		}
	} else if amount, err := quantity.Parse(text); err == nil && amount.Sign() >= 0 {
		return threshold{bytes: amount.Value()}, nil
	}
	return threshold{}, fmt.Errorf("spec.kubelet.evictionHard.%s: %q is neither a percentage nor a quantity of zero or more", signal, text)
}

func (t threshold) of(capacity int64) int64 {
	return t.bytes + int64(math.Ceil(float64(capacity)*t.percent/100))
}

// VolumeBytes returns the size that a mapping asks for, or zero if it leaves that to a snapshot.
func VolumeBytes(mapping awsv1.BlockDeviceMapping) (int64, error) {
	if mapping.EBS == nil || mapping.EBS.VolumeSize == "" {
		return 0, nil
	}
	size, err := quantity.Parse(mapping.EBS.VolumeSize)
	if err != nil || size.Sign() <= 0 {
		return 0, fmt.Errorf("spec.blockDeviceMappings: the volumeSize of %s, %q, is not a size such as 100Gi",
			mapping.DeviceName, mapping.EBS.VolumeSize)
	}
	return size.Value(), nil
}

// kubeletDisk returns the size of the volume that holds the kubelet's data.
func kubeletDisk(class *awsv1.EC2NodeClassSpec) (int64, error) {
	family := class.Family()
	device, fallback := "/dev/xvda", int64(20*gib)
	switch {
	case family == awsv1.FamilyBottlerocket:
		device = "/dev/xvdb"
	case family.IsWindows():
		device, fallback = "/dev/sda1", 50*gib
	}
	var marked, usual int64
	for _, mapping := range class.BlockDeviceMappings {
		size, err := VolumeBytes(mapping)
		if err != nil {
			return 0, err
		}
		if mapping.RootVolume {
			marked = size
		}
		if mapping.DeviceName == device || family == awsv1.FamilyCustom {
			usual = size
		}
	}
	return cmp.Or(marked, usual, fallback), nil
}

// efaOnly counts the NodeClass's efa-only interfaces, in all and on the first card.
func (s *sizer) efaOnly() (all, firstCard int64) {
	for _, nic := range s.class.NetworkInterfaces {
		if nic.InterfaceType == awsv1.InterfaceEFAOnly {
			all++
			if nic.NetworkCardIndex == 0 {
				firstCard++
			}
		}
	}
	return all, firstCard
}

// addressedPods is how many pods the VPC CNI can serve, with two on the host's network.
func (s *sizer) addressedPods(h *Hardware, reservedENIs int64) int64 {
	_, efas := s.efaOnly()
	enis := h.Cards[h.DefaultCard] - reservedENIs - efas
	if enis <= 0 {
		return 0
	}
	return enis*(h.AddressesPerENI-1) + 2
}

func (s *sizer) pods(h *Hardware) int64 {
	pods := s.addressedPods(h, s.options.ReservedENIs)
	switch {
	case s.kubelet.MaxPods != nil:
		pods = int64(*s.kubelet.MaxPods)
	case s.family.IsWindows():
		pods = 110
	}
	if perCore := s.kubelet.PodsPerCore; perCore != nil && *perCore > 0 && s.family != awsv1.FamilyBottlerocket {
		pods = min(pods, int64(*perCore)*h.VCPUs)
	}
	return pods
}

func (s *sizer) capacity(h *Hardware) corev1.ResourceList {
	memory := h.MemoryMiB
	if h.Arch == "arm64" {
		memory -= 64 // Graviton kernels set this aside for contiguous allocations
	}
	memory -= int64(math.Ceil(float64(memory) * s.options.MemoryOverhead))
	disk := resource.NewQuantity(s.disk, resource.BinarySI)
	if s.class.InstanceStorePolicy == awsv1.InstanceStoreRAID0 && h.LocalDiskGB > 0 {
		disk = resource.NewScaledQuantity(h.LocalDiskGB, resource.Giga)
	}
	capacity := corev1.ResourceList{
		corev1.ResourceCPU:              *resource.NewQuantity(h.VCPUs, resource.DecimalSI),
		corev1.ResourceMemory:           *resource.NewQuantity(memory*mib, resource.BinarySI),
		corev1.ResourceEphemeralStorage: *disk,
		corev1.ResourcePods:             *resource.NewQuantity(s.pods(h), resource.DecimalSI),
	}
	for name, count := range s.extended(h) {
		if count > 0 {
			capacity[name] = *resource.NewQuantity(count, resource.DecimalSI)
		}
	}
	return capacity
}

func (s *sizer) extended(h *Hardware) map[corev1.ResourceName]int64 {
	counts := map[corev1.ResourceName]int64{awsv1.ResourceEFA: h.EFAs, awsv1.ResourcePodENI: s.podENIs[h.Name]}
	if len(s.class.NetworkInterfaces) > 0 {
		counts[awsv1.ResourceEFA], _ = s.efaOnly()
	}
	if s.family.IsWindows() {
		counts[awsv1.ResourcePrivateIPv4] = h.AddressesPerENI - 1
	}
	for _, gpu := range h.GPUs {
		switch slug(gpu.Manufacturer) {
		case "nvidia":
			counts[awsv1.ResourceNVIDIAGPU] += gpu.Count
		case "amd":
			counts[awsv1.ResourceAMDGPU] += gpu.Count
		case "habana":
			counts[awsv1.ResourceGaudi] += gpu.Count
		}
	}
	for _, device := range h.Accelerators {
		if device.Cores > 0 {
			counts[awsv1.ResourceNeuron] += device.Count
			counts[awsv1.ResourceNeuronCore] += device.Count * device.Cores
		}
	}
	return counts
}

// reservedMilliCPU is what the EKS images keep: 6% of the first core, 1% of the
// second, 0.5% of the next two and 0.25% of the rest.
func reservedMilliCPU(vcpus int64) int64 {
	cores := func(after, upTo int64) int64 { return max(0, min(vcpus, upTo)-after) }
	return 60*cores(0, 1) + 10*cores(1, 2) + 5*cores(2, 4) + 5*cores(4, vcpus)/2
}

func (s *sizer) allocatable(h *Hardware, capacity corev1.ResourceList) corev1.ResourceList {
	// Amazon Linux sizes its reserve by the type's addresses, whatever maxPods says.
	pods := s.addressedPods(h, 0)
	if s.family == awsv1.FamilyBottlerocket || s.family.IsWindows() {
		pods = capacity.Pods().Value()
	}
	kubeReserved := corev1.ResourceList{
		corev1.ResourceCPU:              *resource.NewMilliQuantity(reservedMilliCPU(h.VCPUs), resource.DecimalSI),
		corev1.ResourceMemory:           *resource.NewQuantity((255+11*pods)*mib, resource.BinarySI),
		corev1.ResourceEphemeralStorage: *resource.NewQuantity(gib, resource.BinarySI),
	}
	maps.Copy(kubeReserved, s.kubeReserved)
	eviction := corev1.ResourceList{
		corev1.ResourceMemory:           *resource.NewQuantity(s.evictMemory.of(capacity.Memory().Value()), resource.BinarySI),
		corev1.ResourceEphemeralStorage: *resource.NewQuantity(s.evictDisk.of(capacity.StorageEphemeral().Value()), resource.BinarySI),
	}
	allocatable := maps.Clone(capacity)
	for name := range kubeReserved {
		amount, ok := capacity[name]
		if !ok {
			continue
		}
		left := amount.DeepCopy()
		left.Sub(kubeReserved[name])
		left.Sub(s.systemReserved[name])
		left.Sub(eviction[name])
		if left.Sign() < 0 {
			left.Set(0)
		}
		allocatable[name] = left
	}
	allocatable[planner.VolumeResource(awsv1.DriverEBS)] = *resource.NewQuantity(s.attachableVolumes(h), resource.DecimalSI)
	return allocatable
}

// attachableVolumes is how many EBS volumes are left for pods, counted as the EBS CSI driver does.
func (s *sizer) attachableVolumes(h *Hardware) int64 {
	const usualLimit, xenLimit, xenWindowsLimit = 27, 39, 26
	limit := cmp.Or(h.EBSVolumes, usualLimit)
	switch {
	case h.Hypervisor == "xen" && s.family.IsWindows():
		limit = min(limit, xenWindowsLimit)
	case h.Hypervisor == "xen":
		limit = min(limit, xenLimit)
	case !h.DedicatedEBSLimit:
		interfaces := max(1, len(s.class.NetworkInterfaces))
		if !s.family.IsWindows() {
			interfaces++ // the VPC CNI keeps a spare one attached
		}
		limit -= int64(interfaces - 1)
	}
	return max(1, limit-s.bootVolumes())
}

// bootVolumes counts the EBS volumes that a node is launched with: those of its image, and any others that the NodeClass maps.
func (s *sizer) bootVolumes() int64 {
	devices := sets.New[string]()
	switch {
	case s.family == awsv1.FamilyBottlerocket:
		devices.Insert("/dev/xvda", "/dev/xvdb")
	case s.family.IsWindows():
		devices.Insert("/dev/sda1")
	case s.family != awsv1.FamilyCustom:
		devices.Insert("/dev/xvda")
	}
	for _, mapping := range s.class.BlockDeviceMappings {
		devices.Insert(mapping.DeviceName)
	}
	return int64(max(1, devices.Len()))
}
