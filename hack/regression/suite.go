//go:build suite

package regression

// The suite has only test files, which cannot be imported. This keeps what they need through "go mod tidy".
import _ "sigs.k8s.io/karpenter/test/pkg/environment/common"
