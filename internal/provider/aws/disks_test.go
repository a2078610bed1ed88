package aws

import (
	"testing"

	awsv1 "github.com/joiner-autoscaler/joiner/api/aws/v1"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/awstest"
)

func TestRootVolume(t *testing.T) {
	growImages := func(r *rig) {
		r.fake.Do(func(s *awstest.State) {
			for i := range s.Images {
				s.Images[i].RootGiB = 6
			}
		})
	}
	runAll(t, map[string]func(*rig){
		"one smaller than the image makes the NodeClass not ready": func(r *rig) {
			growImages(r)
			r.edit(`blockDeviceMappings: [{deviceName: /dev/xvda, ebs: {volumeSize: 4Gi}}]`)
			r.wantCondition(awsv1.ConditionValidated, "False", "spec.blockDeviceMappings")
			r.wantCondition(awsv1.ConditionValidated, "False", "smaller than snapshot")
			r.edit(`blockDeviceMappings: [{deviceName: /dev/xvda, ebs: {volumeSize: 6Gi}}]`)
			r.wantCondition(awsv1.ConditionReady, "True", "")
		},
		"Bottlerocket's default holds its newer images": func(r *rig) {
			growImages(r)
			r.edit(`amiFamily: Bottlerocket, amiSelectorTerms: [{id: ami-x861}]`)
			r.wantCondition(awsv1.ConditionReady, "True", "")
			equal(r, "size", r.instanceOf(r.launch()).Template.Get("BlockDeviceMapping.1.Ebs.VolumeSize"), "6")
		},
	})
}
