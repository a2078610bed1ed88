package userdata

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/quotedprintable"
	"reflect"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"
)

const (
	nodeConfigVersion = "node.eks.aws/v1alpha1"
	nodeConfigKind    = "NodeConfig"
	// maxUnpacked bounds what is read of a compressed part.
	maxUnpacked = 1 << 20
)

// nodeConfigSchema has the types of nodeadm's fields. Like nodeadm, it ignores other fields.
type nodeConfigSchema struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Cluster struct {
			Name                 string `json:"name"`
			ID                   string `json:"id"`
			APIServerEndpoint    string `json:"apiServerEndpoint"`
			CertificateAuthority []byte `json:"certificateAuthority"`
			CIDR                 string `json:"cidr"`
			EnableOutpost        bool   `json:"enableOutpost"`
		} `json:"cluster"`
		Containerd struct {
			Config          string         `json:"config"`
			BaseRuntimeSpec map[string]any `json:"baseRuntimeSpec"`
		} `json:"containerd"`
		Instance struct {
			Environment  map[string]map[string]string `json:"environment"`
			LocalStorage struct {
				Strategy       string   `json:"strategy"`
				MountPath      string   `json:"mountPath"`
				DisabledMounts []string `json:"disabledMounts"`
			} `json:"localStorage"`
			Network struct {
				Nameservers []string `json:"nameservers"`
				Domains     []string `json:"domains"`
			} `json:"network"`
		} `json:"instance"`
		Kubelet struct {
			Config            map[string]any `json:"config"`
			Flags             []string       `json:"flags"`
			MaxPodsExpression string         `json:"maxPodsExpression"`
		} `json:"kubelet"`
		FeatureGates map[string]bool `json:"featureGates"`
	} `json:"spec"`
}

// checkNodeConfigs finds a NodeConfig that nodeadm cannot decode. It would then reject all the user data, and the node would not join.
func checkNodeConfigs(parts []part) error {
	for i, p := range parts {
		if mediaType, _, _ := mime.ParseMediaType(p.header.Get("Content-Type")); mediaType != nodeConfigType {
			continue
		}
		if problem := nodeConfigProblem(p.decoded()); problem != "" && len(parts) == 1 {
			return errors.New("the NodeConfig in spec.userData " + problem)
		} else if problem != "" {
			return fmt.Errorf("the NodeConfig in part %d of spec.userData %s", i+1, problem)
		}
	}
	return nil
}

// decoded undoes each of the encodings that nodeadm takes, where the body has it.
func (p part) decoded() []byte {
	body := []byte(p.body)
	if strings.EqualFold(p.header.Get("Content-Transfer-Encoding"), "quoted-printable") {
		body, _ = io.ReadAll(quotedprintable.NewReader(bytes.NewReader(body))) // what could be read is checked
	}
	if plain, err := base64.StdEncoding.AppendDecode(nil, body); err == nil {
		body = plain
	}
	if packed, err := gzip.NewReader(bytes.NewReader(body)); err == nil {
		body, _ = io.ReadAll(io.LimitReader(packed, maxUnpacked)) // the same
	}
	return body
}

// nodeConfigProblem quotes no value, since one may be a secret.
func nodeConfigProblem(text []byte) string {
	text, err := yaml.YAMLToJSON(text)
	if err != nil {
		return "is not valid YAML"
	}
	var config nodeConfigSchema
	err = kjson.UnmarshalCaseSensitivePreserveInts(text, &config)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && mismatch.Field != "" {
		return fmt.Sprintf("has a value of the wrong type: %s must be %s", mismatch.Field, yamlType(mismatch.Type.Kind()))
	}
	// Kubernetes' decoder ignores the case of these two keys, and of no others.
	var meta metav1.TypeMeta
	switch _, corrupt := errors.AsType[base64.CorruptInputError](err); {
	case corrupt:
		return "needs spec.cluster.certificateAuthority in base64"
	case json.Unmarshal(text, &meta) != nil || meta.APIVersion != nodeConfigVersion || meta.Kind != nodeConfigKind:
		return fmt.Sprintf("needs \"apiVersion: %s\" and \"kind: %s\"", nodeConfigVersion, nodeConfigKind)
	case err != nil:
		return "has invalid metadata"
	default:
		return ""
	}
}

func yamlType(kind reflect.Kind) string {
	switch kind {
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "a list"
	case reflect.Map, reflect.Struct:
		return "a map"
	default:
		return "a number"
	}
}
