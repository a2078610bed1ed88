package v1

import "strings"

// AMIFamily is a kind of operating system image.
// +kubebuilder:validation:Enum=AL2;AL2023;Bottlerocket;Custom;Windows2019;Windows2022;Windows2025
type AMIFamily string

// The image families.
const (
	FamilyAL2          AMIFamily = "AL2"
	FamilyAL2023       AMIFamily = "AL2023"
	FamilyBottlerocket AMIFamily = "Bottlerocket"
	FamilyCustom       AMIFamily = "Custom"
	FamilyWindows2019  AMIFamily = "Windows2019"
	FamilyWindows2022  AMIFamily = "Windows2022"
	FamilyWindows2025  AMIFamily = "Windows2025"
)

// WindowsBuild returns the build number of a Windows family, and nothing for the others.
func (f AMIFamily) WindowsBuild() string {
	switch f {
	case FamilyWindows2019:
		return "10.0.17763"
	case FamilyWindows2022:
		return "10.0.20348"
	case FamilyWindows2025:
		return "10.0.26100"
	default:
		return ""
	}
}

// IsWindows reports whether the family is one of Windows Server's.
func (f AMIFamily) IsWindows() bool { return f.WindowsBuild() != "" }

// Alias splits the NodeClass's image alias, as in al2023@v20240807. Without one, ok is false.
func (s *EC2NodeClassSpec) Alias() (family AMIFamily, version string, ok bool) {
	for _, term := range s.AMISelectorTerms {
		name, version, _ := strings.Cut(term.Alias, "@")
		for _, family := range []AMIFamily{FamilyAL2, FamilyAL2023, FamilyBottlerocket, FamilyWindows2019, FamilyWindows2022, FamilyWindows2025} {
			if strings.EqualFold(name, string(family)) {
				return family, version, true
			}
		}
	}
	return "", "", false
}

// Family returns the family in effect: the stated one, or else the alias's, or else Custom.
func (s *EC2NodeClassSpec) Family() AMIFamily {
	if s.AMIFamily != "" {
		return s.AMIFamily
	}
	if family, _, ok := s.Alias(); ok {
		return family
	}
	return FamilyCustom
}

// Disks returns the NodeClass's block devices, or else those that its family gets by default.
func (s *EC2NodeClassSpec) Disks() []BlockDeviceMapping {
	if len(s.BlockDeviceMappings) > 0 {
		return s.BlockDeviceMappings
	}
	disk := func(device, size string) BlockDeviceMapping {
		return BlockDeviceMapping{DeviceName: device, EBS: &BlockDevice{VolumeSize: size, VolumeType: "gp3", Encrypted: new(true)}}
	}
	family := s.Family()
	switch {
	case family == FamilyCustom:
		return nil
	case family == FamilyBottlerocket:
		return []BlockDeviceMapping{disk("/dev/xvda", "6Gi"), disk("/dev/xvdb", "20Gi")}
	case family.IsWindows():
		return []BlockDeviceMapping{disk("/dev/sda1", "50Gi")}
	default:
		return []BlockDeviceMapping{disk("/dev/xvda", "20Gi")}
	}
}
