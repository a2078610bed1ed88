package catalog_test

import (
	"reflect"
	"testing"

	"sigs.k8s.io/yaml"

	awsv1 "github.com/joiner-autoscaler/joiner/api/aws/v1"
	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/catalog"
)

func TestNodeClassesShareOnlyWhatIsEqual(t *testing.T) {
	const region = "ap-southeast-4"
	shared, err := catalog.OpenRegion(region)
	if err != nil {
		t.Fatal(err)
	}
	build := func(text string, tenancies ...string) []joinerv1.InstanceType {
		t.Helper()
		class := &awsv1.EC2NodeClass{}
		if err := yaml.UnmarshalStrict([]byte("{"+text+"}"), class); err != nil {
			t.Fatal(err)
		}
		got, err := shared.Types(class, tenancies...)
		alone, aloneErr := catalog.BuiltIn(class, region, tenancies...)
		if err != nil || aloneErr != nil || len(got) == 0 || !reflect.DeepEqual(got, alone) {
			t.Fatalf("%s has other types than it has alone (%v, %v)", text, err, aloneErr)
		}
		return got
	}
	const plain = `spec: {amiFamily: AL2023}`
	const reserved = plain + `, status: {capacityReservations: [{id: cr-1, instanceType: m5.large, availabilityZone: ap-southeast-4a}]}`
	build(reserved)
	first := build(plain)
	for _, text := range []string{
		reserved, `spec: {amiFamily: Windows2022}`, `spec: {amiFamily: AL2023, enclaveOptions: {enabled: true}}`,
		`spec: {amiFamily: AL2023, kubelet: {reservedSystemCPUs: "0"}}`, `spec: {amiFamily: AL2023, instanceStorePolicy: RAID0}`,
		plain + `, status: {subnets: [{id: a, zone: ap-southeast-4b, zoneID: apse4-az1}]}`,
		plain + `, status: {amis: [{id: a, requirements: [{key: kubernetes.io/arch, operator: In, values: [arm64]}]}]}`,
	} {
		build(text)
	}
	build(plain, awsv1.TenancyDedicated)
	build(plain, awsv1.TenancyDefault, awsv1.TenancyDedicated)

	if other := build(`spec: {amiSelectorTerms: [{alias: al2023@latest}], role: r, tags: {a: b}, userData: u}`); &other[0] != &first[0] {
		t.Error("NodeClasses with the same types do not share their list")
	}
	same := func(a, b any) bool { return reflect.ValueOf(a).Pointer() == reflect.ValueOf(b).Pointer() }
	a, b := first[0], build(`spec: {amiFamily: AL2023, kubelet: {kubeReserved: {cpu: 500m}}}`)[0]
	if !same(a.Labels, b.Labels) || !same(a.Offerings, b.Offerings) || !same(a.Capacity, b.Capacity) {
		t.Error("NodeClasses that differ only in allocatable do not share the rest")
	}
}
