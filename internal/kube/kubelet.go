package kube

import "strings"

// KubeletLabels returns the labels that a kubelet may set on its own Node. Kubernetes keeps its own domains from it.
func KubeletLabels(labels map[string]string) map[string]string {
	allowed := map[string]string{}
	for key, value := range labels {
		domain, _, qualified := strings.Cut("."+key, "/")
		if !qualified || !strings.HasSuffix(domain, ".kubernetes.io") && !strings.HasSuffix(domain, ".k8s.io") {
			allowed[key] = value
		}
	}
	return allowed
}
