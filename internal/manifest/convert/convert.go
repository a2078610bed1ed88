// Package convert converts objects of Karpenter's v1alpha5 and v1beta1 APIs to v1. It keeps
// behaviour: where v1 has another default than the old API, the old one is written out.
//
// It edits objects as trees, not as structs, so that users' spellings and comments survive.
package convert

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	awsv1 "github.com/joiner-autoscaler/joiner/api/aws/v1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/manifest/document"
)

// Result is a finished conversion.
type Result struct {
	// Outputs maps each object of the input to what it becomes: itself, nothing, or one or more others.
	Outputs map[*document.Object][]*document.Object
	// Kubelets are by pool name: the settings of pools whose NodeClass is not in the input.
	Kubelets map[string]*awsv1.Kubelet
	// Warnings name what has no equivalent, and what now behaves differently.
	Warnings []string
}

// role is what an object is to the conversion.
type role int

const (
	bystander role = iota
	provisioner
	nodeTemplate
	betaPool
	betaClass
	currentPool
	currentClass
	machineRecord
	settingsMap
	unknownVersion
)

func roleOf(object *document.Object) role {
	switch object.GetAPIVersion() + " " + object.GetKind() {
	case "karpenter.sh/v1alpha5 Provisioner":
		return provisioner
	case "karpenter.k8s.aws/v1alpha1 AWSNodeTemplate":
		return nodeTemplate
	case "karpenter.sh/v1beta1 NodePool":
		return betaPool
	case "karpenter.k8s.aws/v1beta1 EC2NodeClass":
		return betaClass
	case "karpenter.sh/v1 NodePool":
		return currentPool
	case "karpenter.k8s.aws/v1 EC2NodeClass":
		return currentClass
	case "karpenter.sh/v1alpha5 Machine", "karpenter.sh/v1beta1 NodeClaim":
		return machineRecord
	case "v1 ConfigMap":
		if object.GetName() == "karpenter-global-settings" {
			return settingsMap
		}
	}
	// Other projects' groups have a dot, and Kubernetes has no such kinds.
	if kind := object.GetKind(); (MeantForKarpenter(object) || !strings.Contains(object.GetAPIVersion(), ".")) &&
		(document.Resembles(kind, "Provisioner") || document.Resembles(kind, "AWSNodeTemplate")) {
		return unknownVersion
	}
	return bystander
}

// MeantForKarpenter reports whether the object's group is one of Karpenter's, or a misspelling of one.
func MeantForKarpenter(object *document.Object) bool {
	group, _, _ := strings.Cut(object.GetAPIVersion(), "/")
	return strings.HasPrefix(group, "karpenter") || document.Resembles(group, karpv1.Group) || document.Resembles(group, awsv1.Group)
}

// IsOutdated reports whether the object is a pool or a class that v1 would refuse or misread.
func IsOutdated(object *document.Object) bool {
	switch roleOf(object) {
	case provisioner, nodeTemplate, betaPool, betaClass, machineRecord, unknownVersion:
		return true
	case currentPool:
		return object.GetAnnotations()[kubeletAnnotation] != ""
	}
	return false
}

// IsIndependent reports whether Convert makes the same of the object, and of all others, if it is given them apart.
func IsIndependent(object *document.Object) bool { return roleOf(object) == bystander }

// Concerns reports whether Convert could read or change the object.
func Concerns(object *document.Object) bool {
	return !IsIndependent(object) || mentionsOldName(object.Object)
}

// conversion is the state of Convert.
type conversion struct {
	Result
	decoder  document.Decoder
	settings settings
	pools    []pool
	// classes are the EC2NodeClasses so far, by name. A name can be given more than once.
	classes map[string][]class
	// reserved are the names of the classes that the input has or refers to.
	reserved map[string]bool
	// inlineNames are by Provisioner: the name of the class made from its inline provider.
	inlineNames map[string]string
	warned      map[string]bool
}

// Convert converts the objects together, since settings move between them. It changes none of them.
func Convert(objects []*document.Object) (*Result, error) {
	c := &conversion{
		Result:  Result{Outputs: map[*document.Object][]*document.Object{}, Kubelets: map[string]*awsv1.Kubelet{}},
		classes: map[string][]class{}, reserved: map[string]bool{}, inlineNames: map[string]string{}, warned: map[string]bool{},
	}
	for _, object := range objects {
		switch roleOf(object) {
		case settingsMap:
			if err := c.readSettings(object); err != nil {
				return nil, object.WrapError(err)
			}
		case nodeTemplate, betaClass, currentClass:
			c.reserved[object.GetName()] = true
		case provisioner:
			c.reserved[text(object.Object, "spec", "providerRef", "name")] = true
		case betaPool, currentPool:
			c.reserved[text(object.Object, "spec", "template", "spec", "nodeClassRef", "name")] = true
		}
	}
	for _, object := range objects {
		if err := c.convert(object); err != nil {
			return nil, err
		}
	}
	if err := c.moveKubelets(); err != nil {
		return nil, err
	}
	return &c.Result, nil
}

func (c *conversion) convert(object *document.Object) error {
	if role := roleOf(object); role == currentPool || role == currentClass {
		moved, err := DropMovedFields(object.Derive())
		if err != nil {
			return object.WrapError(err)
		}
		for _, warning := range moved {
			c.warn(object, "%s", warning)
		}
	}
	switch roleOf(object) {
	case provisioner:
		return c.convertProvisioner(object)
	case nodeTemplate:
		return c.convertNodeTemplate(object)
	case betaPool:
		return c.convertBetaPool(object)
	case betaClass:
		return c.convertBetaClass(object)
	case currentPool:
		return c.keepPool(object)
	case currentClass:
		c.addClass(object, object)
	case machineRecord:
		c.warnOnce(object, object.GetKind()+" objects record running instances, and are left out")
	case unknownVersion:
		return object.WrapError(errors.New("apiVersion and kind: need karpenter.sh/v1alpha5 Provisioner or " +
			"karpenter.k8s.aws/v1alpha1 AWSNodeTemplate"))
	case bystander:
		c.emit(object, c.renamed(object))
	}
	return nil
}

func (c *conversion) emit(source, object *document.Object) {
	c.Outputs[source] = append(c.Outputs[source], object)
}

func (c *conversion) warn(object *document.Object, format string, args ...any) {
	if warning := object.String() + ": " + fmt.Sprintf(format, args...); !c.warned[warning] {
		c.warned[warning] = true
		c.Warnings = append(c.Warnings, warning)
	}
}

// warnOnce is for what is equally true of many objects.
func (c *conversion) warnOnce(object *document.Object, warning string) {
	if !c.warned[warning] {
		c.warned[warning] = true
		c.warn(object, "%s", warning)
	}
}

// decode checks the object's shape, as well as filling the struct.
func (c *conversion) decode(object *document.Object, into any) error {
	warnings, err := c.decoder.Decode(object, into)
	for _, warning := range warnings {
		c.warn(object, "%s", warning)
	}
	if err != nil {
		return explainMove(object, err)
	}
	return nil
}

// successor returns a copy of the source with a v1 type, and only the metadata that a user wrote.
func successor(source *document.Object, apiVersion, kind string) *document.Object {
	object := source.Derive()
	object.Origin = source.String() + ", as v1"
	metadata := tree{}
	copyFields(metadata, child(object.Object, "metadata"), "name", "labels", "annotations")
	for key := range child(metadata, "annotations") {
		if isControllerAnnotation(key) {
			delete(child(metadata, "annotations"), key)
		}
	}
	dropEmpty(metadata, "annotations")
	object.Object = tree{"apiVersion": apiVersion, "kind": kind, "metadata": metadata, "spec": ensure(object.Object, "spec")}
	return object
}

func isControllerAnnotation(key string) bool {
	return slices.Contains([]string{
		"kubectl.kubernetes.io/last-applied-configuration",
		"karpenter.sh/provisioner-hash", karpv1.AnnotationNodePoolHash, karpv1.AnnotationNodePoolHashVersion,
		"karpenter.k8s.aws/nodetemplate-hash", "karpenter.k8s.aws/ec2nodeclass-hash", "karpenter.k8s.aws/ec2nodeclass-hash-version",
		kubeletAnnotation, classReferenceAnnotation,
	}, key)
}
