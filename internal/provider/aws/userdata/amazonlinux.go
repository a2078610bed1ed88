package userdata

import (
	"errors"
	"strings"

	"sigs.k8s.io/yaml"

	awsv1 "github.com/joiner-autoscaler/joiner/api/aws/v1"
)

// nodeConfig is the part of nodeadm's configuration that Joiner sets.
type nodeConfig struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Spec       struct {
		Cluster struct {
			Name                 string `json:"name"`
			APIServerEndpoint    string `json:"apiServerEndpoint"`
			CertificateAuthority string `json:"certificateAuthority,omitempty"`
			CIDR                 string `json:"cidr"`
		} `json:"cluster"`
		Instance struct {
			LocalStorage struct {
				Strategy string `json:"strategy"`
			} `json:"localStorage"`
		} `json:"instance,omitzero"`
		Kubelet struct {
			Config awsv1.Kubelet `json:"config"`
			Flags  []string      `json:"flags"`
		} `json:"kubelet"`
	} `json:"spec"`
}

// al2023 puts the generated NodeConfig last, because nodeadm lets later ones win.
func (s *settings) al2023() (string, error) {
	if s.ServiceCIDR == "" {
		return "", errors.New("AL2023 needs the cluster's service CIDR, which is not known")
	}
	config := nodeConfig{APIVersion: nodeConfigVersion, Kind: nodeConfigKind}
	spec := &config.Spec
	spec.Cluster.Name, spec.Cluster.APIServerEndpoint = s.Name, s.Endpoint
	spec.Cluster.CertificateAuthority, spec.Cluster.CIDR = s.CABundle, s.ServiceCIDR
	spec.Instance.LocalStorage.Strategy = s.class.InstanceStorePolicy
	spec.Kubelet.Config = s.kubelet
	if err := spec.Kubelet.Config.SetOther(awsv1.RegisterWithTaints, s.Taints); err != nil {
		return "", err
	}
	spec.Kubelet.Flags = pairsFlag("node-labels", "=", s.Labels)
	text, err := yaml.Marshal(config)
	if err != nil {
		return "", err
	}
	bareType := shellType
	if isNodeConfig(s.own) {
		bareType = nodeConfigType
	}
	parts, err := ownParts(s.own, bareType)
	if err != nil {
		return "", err
	}
	if err := checkNodeConfigs(parts); err != nil {
		return "", err
	}
	return writeMIME(append(parts, newPart(nodeConfigType, string(text)))), nil
}

// isNodeConfig tells a NodeConfig from a script, some of which are valid YAML too.
func isNodeConfig(text string) bool {
	var document struct {
		Kind string
		Spec *struct{}
	}
	return !strings.HasPrefix(text, "#!") && yaml.Unmarshal([]byte(text), &document) == nil && (document.Kind != "" || document.Spec != nil)
}

func (s *settings) al2() (string, error) {
	command := []string{"/etc/eks/bootstrap.sh " + shellWord(s.Name), "--apiserver-endpoint " + shellWord(s.Endpoint)}
	if s.CABundle != "" {
		command = append(command, "--b64-cluster-ca "+shellWord(s.CABundle))
	}
	if dns := s.kubelet.ClusterDNS; len(dns) > 0 {
		if strings.Contains(dns[0], ":") {
			command = append(command, "--ip-family ipv6")
		}
		command = append(command, "--dns-cluster-ip "+shellWord(dns[0]))
	}
	command = append(command, "--use-max-pods false", "--kubelet-extra-args "+shellWord(s.kubeletFlags()))
	if s.raid0() {
		command = append(command, "--local-disks raid0")
	}
	script := "#!/bin/bash -xe\nexec &> >(tee /var/log/user-data.log)\n" + strings.Join(command, " \\\n  ") + "\n"
	parts, err := ownParts(s.own, shellType)
	if err != nil {
		return "", err
	}
	return writeMIME(append(parts, newPart(shellType, script))), nil
}

func shellWord(text string) string {
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
